"""Same/different judgements, format 1: `participant, reference, image, different`."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from ..core import PathLike
from ..responses import cells
from ..responses.tables import read_table, trial_rows

COLUMNS = ["participant", "reference", "image", "different"]


def read_pairs(
    source: PathLike | pd.DataFrame, columns: Mapping[str, str] | None = None
) -> pd.DataFrame:
    """Read judgements: `participant, reference, image, different`, one row a trial.

    It takes the same files as `read_responses`. `reference` and `image` name pictures; files are
    looked for beside the table. `different` is true or false, or the word "different" or "same".
    """
    table = trial_rows(read_table(source, COLUMNS, (), columns), COLUMNS[1:3], COLUMNS[3:])
    tidy = table.assign(
        **{name: cells.names(table, name) for name in COLUMNS[:3]},
        different=cells.flags(table, "different", False, different=True, same=False),
    )
    tidy = tidy[COLUMNS + [name for name in tidy.columns if name not in COLUMNS]]
    if isinstance(source, pd.DataFrame):
        tidy.attrs["folder"] = source.attrs.get("folder", ".")
    else:
        path = Path(source).expanduser().resolve()
        tidy.attrs["folder"] = str(path if path.is_dir() else path.parent)
    return tidy
