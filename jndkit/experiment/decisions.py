"""The researcher's decisions about participants, as `set_aside.csv` in the study's folder.

Its columns, in format 1, are `participant, decision, reason, date`.
"""

import datetime
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..core import read_text, to_csv, write_atomic
from ..responses import cells
from ..responses.tables import read_table
from ..study.cleaning import SET_ASIDE_FILE

SET_ASIDE = "set aside"
KEPT = "kept"  # though a try-out, or unfinished
ERASED = "erased"  # such a row only counts them: it has no id


class Decision(NamedTuple):
    participant: str
    decision: str
    reason: str
    date: str


def made_today(participant: str, decision: str, reason: str = "") -> Decision:
    return Decision(participant, decision, reason, datetime.date.today().isoformat())


def read_decisions(folder: Path | None) -> list[Decision]:
    if folder is None or not (folder / SET_ASIDE_FILE).exists():
        return []
    file = folder / SET_ASIDE_FILE
    if len(read_text(file).strip().splitlines()) < 2:  # the last row was deleted by hand
        return []
    table = read_table(file, required=["participant", "decision"], optional=["reason", "date"])
    table["decision"] = table["decision"].str.casefold()
    unknown = ~table["decision"].isin([SET_ASIDE, KEPT, ERASED])
    cells.check(table, unknown, "decision", f"Expected {SET_ASIDE}, {KEPT} or {ERASED}.")
    rows = table.reindex(columns=Decision._fields, fill_value="").itertuples(index=False)
    return [Decision(*row) for row in rows]


def write_decisions(folder: Path, decisions: list[Decision]) -> None:
    file = folder / SET_ASIDE_FILE
    if decisions:
        write_atomic(file, to_csv(pd.DataFrame(decisions)))
    else:
        file.unlink(missing_ok=True)
