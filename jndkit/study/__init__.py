"""Studies: rays, a protocol and viewing conditions; and the cleaning of their answers."""

from typing import TYPE_CHECKING

from .._compat import forwarded
from ..core import Viewing
from ._study import Study
from .cleaning import Cohort, clean
from .folder import load_study
from .settings import Guard
from .simulation import cohort_parameters

if TYPE_CHECKING:
    from .._compat.study import *  # noqa: F403

__getattr__, _moved = forwarded(__name__)
__all__ = ["Cohort", "Guard", "Study", "Viewing", "clean", "cohort_parameters", "load_study"]
__all__ += _moved
