"""Same/different judgements, format 1: `participant, reference, image, different`."""

from pathlib import Path

import pandas as pd

from ..responses import cells
from ..responses.tables import ColumnMapping, Source, columns_first, read_table, trial_rows

PAIR = ["reference", "image"]
COLUMNS = ["participant", *PAIR, "different"]


def read_pairs(source: Source, columns: ColumnMapping = None) -> pd.DataFrame:
    """Read same/different judgements of pairs of pictures, one row for each judgement.

    Parameters
    ----------
    source : path or DataFrame
        A file, folder or table, as for `read_responses`. `reference` and `image` name the two
        pictures. `different` is true or false, or the word "different" or "same".
    columns : dict, optional
        What the file calls jndkit's columns, such as `{"different": "answer"}`.

    Returns
    -------
    DataFrame
        `participant`, `reference` and `image` as text, `different` as booleans, and then the
        file's other columns. `attrs["folder"]` is where the pictures' files are looked for, which
        is beside the table.

    Examples
    --------
    >>> judged = pd.DataFrame({"image": ["a.png", "b.png"], "answer": ["same", "Different"]})
    >>> read_pairs(judged.assign(participant="p1", reference="a.png"), {"different": "answer"})
      participant reference  image  different
    0          p1     a.png  a.png      False
    1          p1     a.png  b.png       True
    """
    table = read_table(source, required=COLUMNS, columns=columns)
    table = trial_rows(table, names=PAIR, answer=["different"])
    tidy = table.assign(
        participant=cells.names(table, "participant"),
        reference=cells.names(table, "reference"),
        image=cells.names(table, "image"),
        different=cells.flags(table, "different", different=True, same=False),
    )
    tidy = columns_first(tidy, COLUMNS)
    tidy.attrs["folder"] = _folder_of(source)
    return tidy


def _folder_of(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return source.attrs.get("folder", ".")
    path = Path(source).expanduser().resolve()
    return str(path if path.is_dir() else path.parent)
