"""A network's name may state its settings, as `mine.py:model?mean=0.5&std=0.25&size=32`.

So one string says it all: in a notebook's parameter, in study.toml, to a worker, and in a table.
"""

import re
from typing import Any

import numpy as np

_KEYS = "mean|std|size|features"
# What "auto" stands for: the networks of Sen et al. and of Kamberov, from the Hugging Face hub.
_PAPER_NETWORKS = {
    "inception_v3": "timm/inception_v3.tv_in1k",
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
}


def split_name(name: str) -> tuple[str, dict[str, str]]:
    source, *parts = re.split(rf"[?&]({_KEYS})=", name)
    return source, dict(zip(parts[::2], parts[1::2], strict=True))


def joined_name(name: str, **settings: Any) -> str:
    source, stated = split_name(name)
    for key, value in settings.items():
        if value is not None:
            stated[key] = ",".join(v if isinstance(v, str) else f"{v:g}" for v in np.ravel(value))
    return source + "?" * bool(stated) + "&".join(f"{key}={v}" for key, v in stated.items())


def without_auto(name: str, prefer: str = "inception_v3") -> str:
    """The name of the weights that `"auto"` stands for. Any other name stays as it is."""
    source, stated = split_name(name)
    if source != "auto":
        return name
    return joined_name(_PAPER_NETWORKS.get(prefer, prefer), **stated)
