"""Same/different judgements, format 1: `participant, reference, image, different`."""

from pathlib import Path

import pandas as pd

from ..core import warn
from ..responses import cells
from ..responses.tables import (
    ColumnMapping,
    Source,
    columns_first,
    ours_to_theirs,
    read_table,
    trial_rows,
)
from .exports import refuse_button_places

PAIR = ["reference", "image"]
COLUMNS = ["participant", *PAIR, "different"]

_ENOUGH_TO_COMPARE = 20  # judgements of each kind
_MOSTLY = 0.65  # beyond what people who guess would say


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
    their_answer = ours_to_theirs(columns, COLUMNS).get("different", "different")
    refuse_button_places(table, "different", their_answer)
    tidy = table.assign(
        participant=cells.participants(table),
        reference=cells.names(table, "reference"),
        image=cells.names(table, "image"),
        different=cells.flags(table, "different", different=True, same=False),
    )
    _warn_if_upside_down(tidy)
    tidy = columns_first(tidy, COLUMNS)
    tidy.attrs["folder"] = _folder_of(source)
    return tidy


def _warn_if_upside_down(table: pd.DataFrame) -> None:
    with_itself = table["reference"] == table["image"]
    identical = table.loc[with_itself, "different"]
    others = table.loc[~with_itself, "different"]
    if min(len(identical), len(others)) < _ENOUGH_TO_COMPARE:
        return
    if identical.mean() > _MOSTLY and identical.mean() > others.mean():
        warn(
            f"A picture was called different from itself in {identical.mean():.0%} of trials, and "
            f"from another in {others.mean():.0%}. Check that the column different is not one that "
            "means 'same'."
        )


def _folder_of(source: Source) -> str:
    if isinstance(source, pd.DataFrame):
        return source.attrs.get("folder", ".")
    path = Path(source).expanduser().resolve()
    return str(path if path.is_dir() else path.parent)
