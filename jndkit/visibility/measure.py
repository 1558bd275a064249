"""`visibility` in the form that the table of measures calls."""

import numpy as np

from ..core import Viewing
from ._parameters import Parameters
from .model import Visibility


def visibility(
    reference: np.ndarray,
    image: np.ndarray,
    viewing: Viewing,
    parameters: Parameters,
) -> float:
    return Visibility.under(viewing, parameters).score(reference, image)
