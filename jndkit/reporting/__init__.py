"""What a notebook writes: tables, figures, a report and its provenance."""

from ..core import number
from ._run import Run
from ._tables import direction_table, kappa_table, paper_layout
from .parameters import amount, flag, names

__all__ = [
    "Run",
    "amount",
    "direction_table",
    "flag",
    "kappa_table",
    "names",
    "number",
    "paper_layout",
]
