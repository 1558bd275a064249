from ._standalone import write_standalone as write_standalone
from ._widget import Experiment as Experiment
from .new import new_study as new_study
from .planning import plan as plan
from .server import create_app as create_app
