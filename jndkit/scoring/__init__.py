"""Distances: of one pair, along one ray, and of every answer in a study."""

import lazy_loader

# `__init__.pyi` lists the names. Each is imported when it is first used.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "searched_labels"]  # that one is not promised
