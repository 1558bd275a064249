"""The paper's experiment, for people in a browser: served, as one file, or as a widget."""

from ._server import create_app
from ._standalone import write_standalone
from ._widget import Experiment

__all__ = ["Experiment", "create_app", "write_standalone"]
