"""A network's name may state its settings, as `mine.py:model?mean=0.5&std=0.25&size=32`.

So one string says it all: in a notebook's parameter, in study.toml, to a worker, and in a table.
"""

import re

import numpy as np
from numpy.typing import ArrayLike

_SETTING = re.compile(r"[?&](mean|std|size|features)=")
# What "auto" stands for: the networks of Sen et al. and of Kamberov, from the Hugging Face hub.
_PAPER_NETWORKS = {
    "inception_v3": "timm/inception_v3.tv_in1k",
    "mobilenet_v2": "timm/mobilenetv2_100.ra_in1k",
}


def split_name(name: str) -> tuple[str, dict[str, str]]:
    """Where the network comes from, and the settings that its name states.

    >>> split_name("mine.py:model?mean=0.5&size=32")
    ('mine.py:model', {'mean': '0.5', 'size': '32'})
    """
    source, *parts = _SETTING.split(name)
    keys = parts[0::2]
    values = parts[1::2]
    return source, dict(zip(keys, values, strict=True))


def joined_name(name: str, **settings: ArrayLike | None) -> str:
    """The name with these settings stated in it too. One that is None is left as it was.

    >>> joined_name("mine.py:model?size=32", mean=(0.5, 0.4, 0.3), std=None)
    'mine.py:model?size=32&mean=0.5,0.4,0.3'
    """
    source, stated = split_name(name)
    for key, value in settings.items():
        if value is not None:
            stated[key] = _as_text(value)
    if not stated:
        return source
    return source + "?" + "&".join(f"{key}={text}" for key, text in stated.items())


def _as_text(value: ArrayLike) -> str:
    return ",".join(part if isinstance(part, str) else f"{part:g}" for part in np.ravel(value))


def without_auto(name: str, prefer: str = "inception_v3") -> str:
    """The name of the weights that `"auto"` stands for. Any other name stays as it is."""
    source, stated = split_name(name)
    if source != "auto":
        return name
    return joined_name(_PAPER_NETWORKS.get(prefer, prefer), **stated)
