"""Participants' answers: reading, cleaning and simulating them."""

from ._cleaning import Cohort, clean
from ._pairs import goepfert_pairs, read_pairs
from ._simulate import cohort_parameters
from ._table import read_responses

__all__ = ["Cohort", "clean", "cohort_parameters", "goepfert_pairs", "read_pairs", "read_responses"]
