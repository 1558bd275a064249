"""What a notebook works with, and what it writes: tables, figures, a report and its provenance."""

from ..core import number
from ._earlier import EarlierStages
from ._run import Run
from ._setup import Setup
from ._tables import direction_table, kappa_table, paper_layout
from .parameters import NotebookParameters, amount, flag, names

__all__ = [
    "EarlierStages",
    "NotebookParameters",
    "Run",
    "Setup",
    "amount",
    "direction_table",
    "flag",
    "kappa_table",
    "names",
    "number",
    "paper_layout",
]
