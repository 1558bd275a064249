"""Programs written against a release keep working.

Each `stored/interface-*.json` is what `python tests/test_interface.py` printed for that release.
Never regenerate one. Names, arguments with defaults, flags and routes may be added, and none lost.
"""

import dataclasses
import importlib
import inspect
import json
import re
import shutil
import tempfile
from pathlib import Path

import papermill
import pytest
import typer

import jndkit as jk
from jndkit.cli import app
from jndkit.experiment import create_app

STORED = Path(__file__).parent / "stored"
MODULES = """topology visibility audit experiment networks pipeline study stimuli responses measures
    scoring analysis analysis.paper plots reporting images cli datasets"""


def arguments(function):
    """[name, kind, default] of each. A path or an address in memory depends on the machine."""

    def default(value):
        if value is inspect.Parameter.empty:
            return None
        if " at 0x" in repr(value):
            return "an object"
        return "a path" if isinstance(value, Path) else repr(value)

    found = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, default(p.default)] for p in found if p.name[0] != "_"]


def members(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("jndkit")]
    names = {name for base in ours for name in [*vars(base), *inspect.get_annotations(base)]}
    for base in ours:
        # An attribute that the constructor sets is as good as a property.
        names.update(re.findall(r"self\.(\w+) = ", inspect.getsource(base)))
    for name in sorted(names):
        if not name.startswith(("_", "model_")):
            value = getattr(cls, name, None)
            yield (
                name,
                arguments(value) if inspect.isfunction(value) or inspect.ismethod(value) else [],
            )
    if dataclasses.is_dataclass(cls) or any("__init__" in vars(base) for base in ours):
        yield "__init__", arguments(cls.__init__)


def python_names():
    found = {}
    for module in ["jndkit", *(f"jndkit.{name}" for name in MODULES.split())]:
        loaded = importlib.import_module(module)
        for name in loaded.__all__:
            value = getattr(loaded, name)
            found[f"{module}.{name}"] = arguments(value) if inspect.isfunction(value) else []
            if inspect.isclass(value):
                found |= {f"{module}.{name}.{key}": args for key, args in members(value)}
    from jndkit.reporting import Run

    for value in (jk.load_study("modelfest"), Run("00_test", "modelfest")):
        kind = "Study" if isinstance(value, jk.Study) else "Run"
        found |= {f"{kind}().{name}": [] for name in dir(value) if name[0] != "_"}
    return found


def commands():
    group = typer.main.get_command(app)
    return {
        name: [f"{flag} = {p.default}" for p in command.params for flag in p.opts]
        for name, command in {"": group, **group.commands}.items()
    }


def notebooks():
    files = sorted((Path(jk.__file__).parent.parent / "notebooks").glob("*.ipynb"))
    return {
        file.stem: [f"{n} = {p['default']}" for n, p in papermill.inspect_notebook(file).items()]
        for file in files
    }


def routes():
    with tempfile.TemporaryDirectory() as scratch:
        served = create_app(shutil.copytree(STORED / "format1", Path(scratch) / "study"))
    found = {}
    for route in served.routes:
        found.setdefault(route.path, []).extend(sorted(getattr(route, "methods", [])))
    return found


PARTS = {part.__name__: part for part in (python_names, commands, notebooks, routes)}


@pytest.fixture(params=["0.1.0", "0.2.0"])
def released(request):
    return json.loads((STORED / f"interface-{request.param}.json").read_text())


def test_every_released_name_takes_its_released_arguments(released):
    now = python_names()
    for name, before in released["python_names"].items():
        assert name in now, name
        # An argument that was required may have gained a default.
        required = {argument for argument, _, default in before if default is None}
        taken = [
            [argument, kind, None if argument in required else default]
            for argument, kind, default in now[name]
        ]
        by_position = [argument for argument in before if argument[1].startswith("POSITIONAL")]
        assert taken[: len(by_position)] == by_position, name
        assert all(argument in taken for argument in before), name
        added = [argument for argument in taken if argument not in before]
        if name == "jndkit.scoring.Distances.__init__":
            added = added[1:]  # `curves` was there all along, under a private name
        assert all(default or kind.startswith("VAR") for _, kind, default in added), name


@pytest.mark.parametrize("part", ["commands", "notebooks", "routes"])
def test_every_released_flag_parameter_and_route_remains(part, released):
    now = PARTS[part]()
    for name, before in released[part].items():
        assert set(before) <= set(now[name]), name


if __name__ == "__main__":
    parts = [
        f'"{name}": {{\n' + ",\n".join(json.dumps({k: v})[1:-1] for k, v in part().items()) + "\n}"
        for name, part in PARTS.items()
    ]
    print("{\n" + ",\n".join(parts) + "\n}")
