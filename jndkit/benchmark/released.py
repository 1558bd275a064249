"""`jndkit.analysis.leaderboard`, which ranks on what it was released to rank on."""

from typing import TYPE_CHECKING

import pandas as pd

from ..measures.requests import Requests
from ..scoring.sweeping import ClientLike
from . import _leaderboard
from ._board import Leaderboard

if TYPE_CHECKING:
    from ..networks import NetworkLike


def leaderboard(
    own: Requests = (),
    pairs: pd.DataFrame | None = None,
    *,
    entrants: Requests = _leaderboard.ENTRANTS,
    network: "NetworkLike" = "auto",
    download: bool = False,
    device: str = "auto",
    client: ClientLike = None,
    progress: bool = False,
) -> Leaderboard:
    """Rank measures on ModelFest alone and, if given, on `pairs`.

    Parameters
    ----------
    own, pairs, entrants, network, download, device, client, progress
        As for `jndkit.leaderboard`.

    Returns
    -------
    Leaderboard
    """
    return _leaderboard.leaderboard(
        own,
        pairs,
        datasets="modelfest",
        entrants=entrants,
        network=network,
        download=download,
        device=device,
        client=client,
        progress=progress,
    )
