"""The command that ranks measures."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ..datasets import TABLE, named
from ..reporting.options import (
    Csv,
    Device,
    Download,
    Features,
    Mean,
    Network,
    Quick,
    Scheduler,
    Size,
    show,
    stated,
)
from ..reporting.parameters import QUICK_NETWORK
from . import _leaderboard


def leaderboard(
    measures: Annotated[str, typer.Option(help="Your own, as package.module:function.")] = "",
    network: Network = None,
    mean: Mean = None,
    std: Mean = None,
    size: Size = None,
    features: Features = None,
    quick: Quick = False,
    download: Download = False,
    device: Device = "auto",
    scheduler: Scheduler = None,
    csv: Csv = False,
    datasets: Annotated[str, typer.Option(help="With commas; by default all that are here.")] = "",
    study: Annotated[list[Path] | None, typer.Option(help="Rank on your own study too.")] = None,
) -> None:
    """Rank measures on real human data, without the notebook."""
    network = stated(network, mean=mean, std=std, size=size, features=features)
    board = _leaderboard.leaderboard(
        measures,
        datasets=datasets or None,
        studies=study or (),
        entrants=_leaderboard.QUICK_ENTRANTS if quick else _leaderboard.ENTRANTS,
        network=network or (QUICK_NETWORK if quick else "auto"),
        download=download,
        device=device,
        client=scheduler,
        progress=sys.stderr.isatty(),
    )
    if csv:
        show(board.table, csv)
        return
    print(board)
    ranked_on = set(board.sets["data"])
    left_out = [name for name in TABLE if not named(name).licence and name not in ranked_on]
    if left_out and not datasets:
        print(f"--download adds the sets that have no licence: {', '.join(left_out)}.")
