"""Telling whether a distance in notebook 03 is still as jndkit ships it.

Only then may the built-in measure of the same meaning, which is fast and cached, stand in for it.
The test is of the code and not of sample values, since an edit may show on a few images only.
"""

import ast
import inspect
import types

from ..core.cache import digest

# The hash of each `definition` in the notebook. A test holds each of those functions equal to its
# built-in measure, and prints the new hash if the notebook is changed.
_SHIPPED = {
    "96dabafb332c": "l1",
    "532141a850e7": "l2",
    "ce871b184be1": "l3",
    "8b6d17dc25d1": "linf",
    "cc8da7d07744": "emd",
    "c74d13faebdb": "ssim",
    "59a103885f3c": "dnn_l1",
    "ae85f7135b62": "dnn_l2",
    "3f2fc59a3fdb": "dnn_linf",
}


def built_in_name(function: object) -> str | None:
    """The built-in measure that may stand in for `function`, or None if it must run itself."""
    return _SHIPPED.get(definition_hash(function))


def definition_hash(function: object) -> str:
    return digest(definition(function))[:12]


def definition(value: object, inside: tuple[types.FunctionType, ...] = ()) -> str:
    """A function's code without comments or layout, and what each global name in it stands for.

    Functions from the same notebook are followed. Any other object is given by its name or type.
    `inside` holds the functions through which this one was reached.
    """
    if isinstance(value, types.ModuleType):
        return value.__name__
    if not isinstance(value, types.FunctionType):
        return f"a {type(value).__name__}"
    from_elsewhere = bool(inside) and value.__globals__ is not inside[0].__globals__
    if from_elsewhere or value in inside:  # a library's function, or one that calls itself
        package = value.__module__.partition(".")[0]
        return f"{package}.{value.__qualname__}"
    try:
        # By its code object: for the function itself, inspect would look past any decorator.
        tree = ast.parse(inspect.getsource(value.__code__))
    except (OSError, SyntaxError):  # it has no source, or is part of a longer statement
        return "unknown"
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    global_names = (names - set(value.__code__.co_varnames)) & value.__globals__.keys()
    lines = [ast.unparse(tree)]
    for name in sorted(global_names):
        meaning = definition(value.__globals__[name], inside=(*inside, value))
        lines.append(f"{name}: {meaning}")
    return "\n".join(lines)
