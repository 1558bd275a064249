"""Finding a user's own function or model by its name."""

import pkgutil
import runpy
import sys
from pathlib import Path
from typing import Any

from .errors import InputError, first_line


def import_object(name: str) -> Any:  # it may name anything
    """`package.module:object` or `file.py:object`. The current folder is searched last."""
    where, _, attribute = name.rpartition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        if where.endswith(".py"):
            return runpy.run_path(where)[attribute]
        return pkgutil.resolve_name(name)
    except Exception as error:  # importing runs the user's code, which may raise anything
        raise InputError(
            f"Cannot load {name!r} ({type(error).__name__}: {first_line(error)}). Expected "
            "package.module:name or file.py:name."
        ) from error
