"""Studies: rays, a trial protocol, a guard rule and viewing conditions."""

from ._folder import load_study
from ._new import new_study
from ._settings import Guard, Viewing
from ._study import Study

__all__ = ["Guard", "Study", "Viewing", "load_study", "new_study"]
