"""Labelled pictures, however they are held, as batches of bytes."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sized
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import numpy as np
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ..core import InputError, as_rgb, listing, warn
from ..responses import cells
from ..responses.tables import read_table
from ..stimuli import project
from .picture_sets import PictureSet, as_picture


class Batch(NamedTuple):
    names: list[Any]
    pictures: np.ndarray  # N x C x H x W bytes
    labels: np.ndarray | None
    given: list[np.ndarray]  # the user's own attacks, each like `pictures`


def batches(
    images: Any, labels: Any, adversarial: Any, size: int
) -> tuple[int | None, Iterator[Batch]]:
    """How many pictures there are, if that is known, and batches of pictures of one shape."""
    named = (
        adversarial
        if isinstance(adversarial, Mapping)
        else {}
        if adversarial is None
        else {"given": adversarial}
    )
    attacks = [PictureSet(source, f"The attack {name}") for name, source in named.items()]
    if isinstance(images, Dataset | DataLoader):
        inner = getattr(images, "dataset", None) if isinstance(images, DataLoader) else images
        count, items = len(inner) if isinstance(inner, Sized) else None, _loaded(images)
        places = [list(range(len(attack))) for attack in attacks]
    else:
        clean = PictureSet(images, "The pictures")
        labels, count = _of_folder(clean, labels) if clean.folder else labels, len(clean)
        items = ((name, clean[index], None) for index, name in enumerate(clean.names))
        places = [attack.partners(clean) for attack in attacks]
    labels = None if labels is None else _numbers(labels)
    for what, other in [
        ("labels", labels),
        *((f"pictures in {a.what.lower()}", a) for a in attacks),
    ]:
        if other is not None and count not in (None, len(other)):
            raise InputError(f"There are {len(other)} {what}, for {count} pictures.")

    def rows() -> Iterator[Any]:
        warned = False
        for index, (name, image, own) in enumerate(items):
            others = [attack[place[index]] for attack, place in zip(attacks, places, strict=True)]
            if any(other.shape[:2] != image.shape[:2] for other in others):
                raise InputError(f"An attack on the picture {name} has another size than it.")
            if not warned and (warned := bool((image % 1).any())):
                warn("The pictures lie between 8-bit levels, and are rounded to them.")
            shown = [_planes(as_rgb(x) if image.ndim == 3 else x) for x in (image, *others)]
            yield name, own if labels is None else labels[index], *shown

    def stream() -> Iterator[Batch]:
        empty = True
        for _, alike in itertools.groupby(rows(), lambda row: row[2].shape):
            while chunk := list(itertools.islice(alike, size)):
                names, truth, pictures, *given = zip(*chunk, strict=True)
                classes, empty = None if truth[0] is None else _numbers(truth), False
                yield Batch(list(names), np.stack(pictures), classes, [np.stack(x) for x in given])
        if empty:
            raise InputError("There is no picture to attack.")

    return count, stream()


def _planes(image: np.ndarray) -> np.ndarray:
    return np.atleast_3d(project(image.astype(float))).transpose(2, 0, 1)


def _loaded(source: Any) -> Iterator[tuple[int, np.ndarray, Any]]:
    """Items are a picture, or (picture, label, ...), or a dict with `image` and `label`."""

    def parts(item: Any) -> Any:
        if isinstance(item, Mapping):
            item = [item.get(key) for key in ("image", "img", "pixel_values", "label", "labels")]
            item = [part for part in item if part is not None]
        return (*item, None)[:2] if isinstance(item, tuple | list) else (item, None)

    if isinstance(source, DataLoader):
        items: Any = (
            (picture, None if truth is None else truth[place])
            for pictures, truth in map(parts, source)
            for place, picture in enumerate(pictures)
        )
    else:
        whole = (
            source
            if isinstance(source, IterableDataset)
            else map(source.__getitem__, range(len(source)))
        )
        items = map(parts, whole)
    for index, (picture, truth) in enumerate(items):
        yield index, as_picture(picture, f"Picture {index}"), truth


def _numbers(labels: Any) -> np.ndarray:
    values = np.array([x.tolist() if hasattr(x, "tolist") else x for x in labels])
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or values.dtype.kind not in "biuf" or (values % 1).any():
        raise InputError("Expected the labels as whole class numbers, one for each picture.")
    return values.astype(np.int64)


def _of_folder(clean: PictureSet, labels: Any) -> Any:
    """From a file or a dict; or from subfolders, by their numbers or else as torchvision does."""
    if labels is None:
        assert clean.folder is not None
        classes = sorted(f.name for f in clean.folder.iterdir() if f.is_dir() and f.name[0] != ".")
        if not all("/" in name for name in clean.names):
            return None
        if all(name.isdecimal() for name in classes):
            return [int(name.split("/")[0]) for name in clean.names]
        return [classes.index(name.split("/")[0]) for name in clean.names]
    if isinstance(labels, str | os.PathLike):
        table = _label_table(labels)
        numbers = cells.numbers(table, "label")
        if (bad := ~(numbers % 1 == 0)).any():
            cells.refuse(table, bad, "label", "Expected the number of a class.")
        labels = dict(zip(cells.names(table, "image"), numbers, strict=True))
    if not isinstance(labels, Mapping):
        return labels
    paths = {PurePosixPath(str(name).replace("\\", "/")): label for name, label in labels.items()}
    known = {str(p.with_suffix("")): v for p, v in paths.items()} | {
        str(p): v for p, v in paths.items()
    }
    found = [known.get(name, known.get(name.rpartition("/")[2])) for name in clean.names]
    if missing := [name for name, label in zip(clean.names, found, strict=True) if label is None]:
        raise InputError(f"There is no label for {listing(missing)}.")
    return found


def _label_table(file: Any) -> Any:
    """People call the first column by several names."""
    for name in ("file", "filename", "name", "path"):
        try:
            return read_table(file, ["image", "label"], (), {"image": name})
        except InputError:
            continue
    return read_table(file, ["image", "label"])
