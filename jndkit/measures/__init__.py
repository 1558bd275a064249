"""Image distances. A measure is any `f(reference, image) -> float` that is 0 on equal images.

`table.py` lists the built-in ones, and `requests.py` turns what a user asks for into a `Measure`.
"""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
