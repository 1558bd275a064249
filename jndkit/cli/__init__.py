"""The `jndkit` command. Results go to standard output; warnings and errors to standard error."""

import io
import sys
import warnings
from typing import Annotated

import typer

import jndkit as jk

from ..audit.commands import audit, compare
from ..benchmark.commands import leaderboard
from ..experiment.commands import erase, export, freeze, new, serve, set_aside, standalone
from .commands import distance, fetch, kappa, reproduce

__all__ = ["main"]

app = typer.Typer(
    help="Does an image distance agree with what people can see?",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

# `reproduce` reads each further `-p NAME VALUE` itself.
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(reproduce)
for _command in (kappa, distance, leaderboard, compare, audit, fetch):
    app.command()(_command)
for _for_studies in (new, freeze, serve, standalone, export, set_aside, erase):
    app.command()(_for_studies)


def _version(asked: bool) -> None:
    if asked:
        print(f"jndkit {jk.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Declares the options that come before a command."""


def _show_warning(
    message: Warning | str, category: type[Warning], *_: object, **__: object
) -> None:
    """One line, without the file and the source line that Python would show."""
    kind = "Warning" if issubclass(category, jk.JndkitWarning) else category.__name__
    print(f"{kind}: {message}", file=sys.stderr)


def main() -> None:
    """Run the `jndkit` command on `sys.argv`. Bad input ends it with one line and status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # names may be in any script, whatever the locale
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name="jndkit")
    except (jk.InputError, OSError) as error:
        sys.exit(f"Error: {' '.join(str(error).splitlines())}")
