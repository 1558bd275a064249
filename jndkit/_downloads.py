"""Data that has no licence, so jndkit never ships it: read from a mirror, or fetched on request."""

import os
from pathlib import Path

import numpy as np
import platformdirs
from PIL import Image

from ._errors import InputError, first_line
from ._files import sha256
from .images import read_image

GITHUB = "https://raw.githubusercontent.com"

_ORIGINALS = {
    "panda.png": (
        "locuslab/smoothing/78a4d949e4f627d000a78908e001f8ca66c92943/figures/panda_577.png",
        "8bee6e6bbc96ac8e467a882bc16f5a7255d8f1f801173ad1a55759544ddb419b",
    ),
    "macaw.jpg": (
        "LTS4/DeepFool/575f3d847ee65d78c0e3b0306657e3e6d575ba7b/Python/test_im1.jpg",
        "695fc9e0357c3a8ddd7696436b3f578eefde2a7f831769d3d8dae12c1eccae46",
    ),
    "cat.jpg": (
        "phultquist/adversarial-synthesis/32238fa26c8c11a161f57f7090b3d858e5980845/cat.jpg",
        "56898c8b33100fc12a6ab8770b31de7fabae30ead1a0f1aab240407981caf7f4",
    ),
}


def mirrored(name: str) -> Path | None:
    mirror = os.environ.get("JNDKIT_MIRROR")
    return folder if mirror and (folder := Path(mirror).expanduser() / name).is_dir() else None


def downloads(name: str) -> Path:
    return Path(platformdirs.user_cache_dir("jndkit")) / "downloads" / name


def fetch(path: str, target: Path, known_hash: str | None) -> None:
    """Download one file of a pinned commit, unless it is already here."""
    import pooch

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(f"{GITHUB}/{path}", known_hash, target.name, target.parent)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not download {target.name} ({first_line(error)}). Check the connection, or "
            "set JNDKIT_MIRROR to a folder that holds it."
        ) from None


def original_photographs(download: bool = False) -> dict[str, np.ndarray] | None:
    """The photographs that Sen et al. used, at 299 x 299; None if they are not on this machine."""
    mirror = mirrored("original-photos")
    folder = mirror or downloads("original-photos")
    pictures = {}
    for name, (path, known_hash) in _ORIGINALS.items():
        file = folder / name
        if download and not mirror:
            fetch(path, file, known_hash)
        if not file.exists():
            return None
        if sha256(file) != known_hash:
            raise InputError(f"{file} is not the paper's photograph: its hash differs. Replace it.")
        resized = Image.fromarray(read_image(file)).resize((299, 299), Image.Resampling.BILINEAR)
        pictures[file.stem] = np.array(resized)
    return pictures
