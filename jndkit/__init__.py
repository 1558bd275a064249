"""Does an image distance agree with what people can see?

docs/api.md lists the names that are promised to users.
"""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported when it is first used.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `jndkit.study` needs no import of its own, but `from jndkit import *` must not bind `study`.
_FOLDERS = {"analysis", "benchmark", "core", "measures", "responses", "scoring", "stimuli", "study"}
__all__ = [name for name in _names if name not in _FOLDERS]
