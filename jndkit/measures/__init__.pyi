from ._torch import torch_measure as torch_measure
from .table import CLASSICAL as CLASSICAL
from .table import PAPER_MEASURES as PAPER_MEASURES
