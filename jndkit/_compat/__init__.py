"""Released names that have moved, forwarded from where they were released.

Each stub file in this folder is named after a package, and imports the names that this package has
lost. An editor follows those imports to the definition. At run time the file is only read, and a
name is imported when somebody asks for it. jndkit's own code never comes this way.
"""

import ast
import pkgutil
from collections.abc import Callable
from pathlib import Path


def forwarded(package: str) -> tuple[Callable[[str], object], list[str]]:
    """A `__getattr__` for a package such as `"jndkit.analysis"`, and the names that it finds."""
    stub = Path(__file__).with_name(package.removeprefix("jndkit.") + ".pyi")
    homes = {}
    for statement in ast.parse(stub.read_text(encoding="utf-8")).body:
        if isinstance(statement, ast.ImportFrom):
            for imported in statement.names:
                homes[imported.name] = statement.module

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return pkgutil.resolve_name(f"{homes[name]}:{name}")

    return find, list(homes)
