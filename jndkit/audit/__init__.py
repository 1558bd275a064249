"""Finding a classifier's candidate Doppelgangers. Importing this loads torch."""

from ._audit import audit, candidate_study
from ._search import least_visible, visible_fgsm

__all__ = ["audit", "candidate_study", "least_visible", "visible_fgsm"]
