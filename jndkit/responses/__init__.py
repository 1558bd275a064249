"""The table that people's thresholds come in, and its reader."""

from typing import TYPE_CHECKING

from .._compat import forwarded
from .answers import read_responses

if TYPE_CHECKING:
    from .._compat.responses import *  # noqa: F403

__getattr__, _moved = forwarded(__name__)
__all__ = ["read_responses"]
__all__ += _moved
