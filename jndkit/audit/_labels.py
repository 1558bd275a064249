"""Giving each picture its label. Every picture and every label is used once, or accounted for."""

import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..core import InputError, listing
from ._arrays import ARRAY_SUFFIXES
from ._folders import PICTURE_SUFFIXES, subfolders
from ._label_files import LabelsLike, Listed, listed
from .picture_sets import PictureSet

OWN_PREDICTIONS = "The labels are the network's own predictions."
_BY_NAME = "Give the labels by name, as a dict or as a table with the columns image and label."

# Accuracy is near chance if it is at most this many times chance, and at most this share of the way
# from chance to 100%. The first bound holds with many classes, and the second with few.
_TIMES_CHANCE = 3
_SHARE_OF_THE_WAY = 0.25

Parts = tuple[str, ...]


class Labels(NamedTuple):
    """`classes` is None where there are no labels. Each of the `doubts` deserves a warning."""

    classes: np.ndarray | None
    doubts: tuple[str, ...] = ()


def labels_for(pictures: PictureSet, labels: LabelsLike | None, class_count: int) -> Labels:
    """`class_count` is how many classes the model has."""
    if labels is None:
        return _of_subfolders(pictures, class_count)
    if isinstance(labels, pd.Series) and pictures.files and labels.index.dtype.kind == "O":
        labels = labels.to_frame("label")
    given = listed(labels)
    if given.names and pictures.files:
        return _by_any_column(given, pictures)
    classes = in_order(given, len(pictures))
    pictures.check_order(given.source, _BY_NAME)
    return Labels(classes)


def in_order(given: Listed, count: int | None) -> np.ndarray:
    """For pictures that have no names. Labels may still name them by their places, from 0."""
    if count is not None and len(given.classes) != count:
        raise InputError(f"There are {len(given.classes)} labels, for {count} pictures.")
    if not given.names:
        return given.classes
    places = [str(place) for place in range(len(given.classes))]
    for names in given.names.values():
        if sorted(names) == sorted(places):
            return given.classes[np.argsort([int(name) for name in names])]
    raise InputError(
        f"{given.source} would be matched by name, but pictures in a batch have no names. Give the "
        "labels alone, in the order of the batch."
    )


def near_chance(labels: np.ndarray, predicted: np.ndarray, class_count: int) -> str:
    """A sentence if the model does hardly better than a guess on the clean pictures, else none."""
    present = len(np.unique(labels))
    chance = 1 / (present if present > 1 else class_count)
    accuracy = np.mean(labels == predicted)
    if accuracy > min(_TIMES_CHANCE * chance, chance + _SHARE_OF_THE_WAY * (1 - chance)):
        return ""
    cause = "Check the labels, their order, and the mean, std and size that the model needs."
    from_zero = np.mean(labels - 1 == predicted)
    if from_zero > max(accuracy, 0.5):
        cause = f"The labels seem to count from 1: with 1 taken from each, it is {from_zero:.0%}."
    return f"Clean accuracy is {accuracy:.0%}, which is near chance ({chance:.0%}). {cause}"


def _of_subfolders(pictures: PictureSet, class_count: int) -> Labels:
    """Numbered subfolders give their numbers, and others their places in the order of the text."""
    names = [str(name) for name in pictures.names]
    loose = [name for name in names if "/" not in name]
    if pictures.folder is None or len(loose) == len(names):
        return Labels(None)
    if loose:
        raise InputError(
            f"The subfolders of {pictures.folder} would be taken for classes, but some pictures "
            f"lie in none: {listing(loose)}. {_BY_NAME}"
        )
    folders = subfolders(pictures.folder)
    places = {folder: place for place, folder in enumerate(folders)}
    homes = [name.partition("/")[0] for name in names]
    doubts = []
    if all(folder.isdecimal() for folder in folders):
        classes = [int(home) for home in homes]
        displaced = [folder for folder in folders if int(folder) != places[folder]]
        if displaced:
            doubts.append(
                f"Each folder's number is taken as its class. A model that was trained with "
                f"ImageFolder, which sorts folders as text, calls the folder {displaced[0]} class "
                f"{places[displaced[0]]}: for such a model, give the labels by name."
            )
    else:
        classes = [places[home] for home in homes]
        if len(folders) != class_count:
            doubts.append(
                f"The subfolders are taken as the classes 0 to {len(folders) - 1}, in the order of "
                f"their names, but the model has {class_count} classes. If that is wrong, give the "
                "labels by name."
            )
    return Labels(np.array(classes), tuple(doubts))


def _by_any_column(given: Listed, pictures: PictureSet) -> Labels:
    """Of several columns, those that name every picture count, and they must agree."""
    readings = {}
    errors = []
    for column, names in given.names.items():
        try:
            readings[column] = _by_name(given, names, pictures)
        except InputError as error:
            errors.append(error)
    if not readings:
        raise errors[0]
    if len({tuple(reading.classes) for reading in readings.values()}) > 1:  # type: ignore[arg-type]
        raise InputError(
            f"In {given.source}, the columns {listing(readings)} each name the pictures, with "
            "different labels. Call the right one image."
        )
    return next(iter(readings.values()))


def _by_name(given: Listed, names: list[str], pictures: PictureSet) -> Labels:
    assert pictures.files is not None
    entries = [_parts(name) for name in names]
    rows_ending_in = defaultdict(list)
    for row, entry in enumerate(entries):
        rows_ending_in[entry[-1]].append(row)

    classes = []
    unlabelled = []
    owners: dict[int, Path] = {}
    for file in pictures.files:
        path = _parts(file.absolute().as_posix())
        depth = len(file.relative_to(pictures.folder).parts) if pictures.folder else 1
        rows = _closest({row: entries[row] for row in rows_ending_in[path[-1]]}, path, depth)
        if not rows:
            unlabelled.append(file.name)
            continue
        if len(set(given.classes[rows])) > 1:
            both = listing(f"{names[row]} is {given.classes[row]}" for row in rows)
            raise InputError(
                f"{given.source}: {file} has several labels ({both}). Name each picture once, with "
                "its subfolder if it has one."
            )
        for row in rows:
            if owners.setdefault(row, file) != file:
                raise InputError(
                    f"{given.source}: {names[row]} could be {owners[row]} or {file}. Name each "
                    "picture with its subfolder."
                )
        classes.append(given.classes[rows[0]])
    if unlabelled:
        raise InputError(f"{given.source}: there is no label for {listing(unlabelled)}.")

    unused = [name or "(no name)" for row, name in enumerate(names) if row not in owners]
    if not unused:
        return Labels(np.array(classes))
    doubt = f"{len(unused)} of {len(names)} labels name no picture: {listing(unused, most=3)}."
    return Labels(np.array(classes), (doubt,))


def _closest(entries: dict[int, Parts], path: Parts, depth: int) -> list[int]:
    """The rows whose names end most like a picture's path, which is `depth` deep in its folder.

    A name may leave out folders, or start in folders that are called otherwise here. But it may not
    name another subfolder than the picture's.
    """
    shared = {}
    for row, entry in entries.items():
        length = 1
        while length < min(len(entry), len(path)) and entry[-length - 1] == path[-length - 1]:
            length += 1
        if length >= min(len(entry), depth):
            shared[row] = length
    return [row for row, length in shared.items() if length == max(shared.values())]


def _parts(name: str) -> Parts:
    """A path's folders and its file's name, without the extension, whichever system wrote it."""
    path = PurePosixPath(unicodedata.normalize("NFC", name).replace("\\", "/"))
    has_extension = path.suffix.lower() in PICTURE_SUFFIXES | ARRAY_SUFFIXES
    return (*path.parent.parts, path.stem if has_extension else path.name)
