"""Arrays and tensors, in memory or as NumPy and PyTorch save them. No code in a file is run."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core import InputError, first_line, listing

ARRAY_SUFFIXES = frozenset({".npy", ".npz", ".pt", ".pth"})


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES and not path.is_dir()


def without_torch(value: Any) -> Any:
    """A tensor as a NumPy array. Anything else comes back as it is."""
    if not hasattr(value, "detach"):
        return value
    tensor = value.detach().cpu()
    if tensor.is_floating_point() and tensor.element_size() == 2:
        tensor = tensor.float()  # NumPy has no bfloat16
    return tensor.numpy()


def read_array(file: Path, what: str, dimensions: Collection[int]) -> np.ndarray:
    """The one array in a file that has so many dimensions. So pictures and labels may share one."""
    if not file.exists():
        raise InputError(f"{file} does not exist. Check the path.")
    try:
        arrays = _arrays_in(file)
    except Exception as error:  # the readers let zip, pickle and format errors through
        cause = first_line(error).partition(". ")[0]  # what follows advises unsafe loading
        raise InputError(
            f"{file} cannot be read as plain arrays ({cause}). Save one array or tensor of "
            "numbers, with numpy.save or torch.save."
        ) from None
    fitting = [array for array in arrays.values() if array.ndim in dimensions]
    if len(fitting) != 1:
        held = listing(f"{name} of shape {array.shape}" for name, array in arrays.items())
        raise InputError(
            f"{file} holds {held or 'no array'}. Expected just one array that could be {what}: "
            "save it in a file of its own."
        )
    return fitting[0]


def _arrays_in(file: Path) -> dict[str, np.ndarray]:
    suffix = file.suffix.lower()
    if suffix == ".npy":
        return {"an array": np.load(file, mmap_mode="r")}
    if suffix == ".npz":
        with np.load(file) as archive:
            return dict(archive)

    import torch

    saved = torch.load(file, map_location="cpu", weights_only=True)
    if isinstance(saved, Mapping):
        return {str(name): np.asarray(without_torch(part)) for name, part in saved.items()}
    if not isinstance(saved, list | tuple):
        return {"a tensor": np.asarray(without_torch(saved))}
    parts = [np.asarray(without_torch(part)) for part in saved]
    if all(part.ndim == 4 for part in parts) and len({part.shape[1:] for part in parts}) == 1:
        return {"a list of batches": np.concatenate(parts)}
    if len({part.shape for part in parts}) == 1:  # one for each picture
        return {"a list": np.stack(parts)}
    return {f"item {index}": part for index, part in enumerate(parts)}
