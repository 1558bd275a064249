"""What a notebook writes: tables, figures, a report and its provenance."""

from ._parameters import amount, names
from ._run import Run
from ._tables import direction_table, kappa_table, number

__all__ = ["Run", "amount", "direction_table", "kappa_table", "names", "number"]
