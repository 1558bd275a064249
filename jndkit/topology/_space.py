"""Tolerance spaces, and the ways to come by one."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.spatial import KDTree

from ..core import InputError, PathLike, Viewing, as_image, as_numbers
from ..measures.requests import Request, resolve
from ..trials.pair_files import read_pairs
from ._classifiers import Classified
from ._features import incidence
from ._prototypes import Graded


class ToleranceSpace(Classified, Graded):
    """Finitely many inputs, and which of them people cannot tell apart (Kamberov, 2025).

    Parameters
    ----------
    adjacency : a symmetric boolean matrix, dense or sparse. The diagonal is taken as true.
    weights : a positive weight for each point; they are scaled to sum to 1. By default, equal.

    Points are numbered from 0, and sets of points are sorted arrays of numbers. `points` holds
    what the numbers stand for, if the space was built from something.

    >>> space = ToleranceSpace.from_weber([10, 10.5, 11, 20], k=0.06)
    >>> space.intransitive_triple(), space.count_regular(2), space.perceptual_distance(0, 3)
    ((0, 1, 2), 1, 1.0)
    """

    points: Sequence[Any] | np.ndarray | None = None

    @classmethod
    def from_predicate(
        cls, points: Sequence[Any], predicate: Callable[[Any, Any], Any], weights: Any = None
    ) -> Self:
        """`predicate(x, y)` is asked in both orders, and must agree with itself."""
        points = list(points)
        related = [
            [i == j or bool(predicate(x, y)) for j, y in enumerate(points)]
            for i, x in enumerate(points)
        ]
        return cls(related, weights)._of(points)

    @classmethod
    def from_measure(
        cls,
        images: Sequence[Any],
        measure: Request,
        budget: float,
        weights: Any = None,
        *,
        network: Any = "auto",
        viewing: Viewing | None = None,
    ) -> Self:
        """Images are indiscriminable if each lies within `budget` of the other.

        Asking both ways is jndkit's own rule: measures such as `visibility` are not symmetric.
        """
        arrays = [as_image(image, f"Image {i}") for i, image in enumerate(images)]
        if len({array.shape for array in arrays}) != 1 or not budget >= 0:
            raise InputError("Expected images that all have one shape, and a budget of 0 or more.")
        [distance] = resolve([measure], arrays[0], viewing or Viewing(), network, "auto")
        related = np.zeros((len(arrays),) * 2, bool)
        for (i, x), (j, y) in itertools.combinations(enumerate(arrays), 2):
            related[i, j] = distance(x, y) <= budget and distance(y, x) <= budget
        return cls(related | related.T, weights)._of(arrays)

    @classmethod
    def from_weber(cls, values: Any, k: float, weights: Any = None) -> Self:
        """Magnitudes are indiscriminable if the larger is under 1 + k times the smaller (eq. 1)."""
        sizes = as_numbers(values, "The magnitudes").astype(float)
        if sizes.ndim != 1 or not len(sizes) or sizes.min() <= 0 or not k > 0:
            raise InputError("Weber's law needs a list of positive magnitudes, and k above 0.")
        # The margin keeps a ratio of exactly 1 + k out, however it rounds.
        near = KDTree(np.log(sizes)[:, None]).query_pairs(
            np.log1p(k) - 1e-12, output_type="ndarray"
        )
        return cls(_symmetric(near[:, 0], near[:, 1], len(sizes)), weights)._of(sizes)

    @classmethod
    def from_features(cls, features: Any, weights: Any = None) -> Self:
        """Points are indiscriminable if they share a feature (eq. 3)."""
        matrix = incidence(features)[0]
        if (bare := np.diff(matrix.indptr) == 0).any():
            raise InputError(
                f"Point {bare.argmax()} has no feature, so it is unlike itself. Give it one."
            )
        return cls(matrix @ matrix.T, weights)

    @classmethod
    def from_answers(cls, pairs: pd.DataFrame | PathLike, share: float = 0.5) -> Self:
        """Two images are indiscriminable if at least `share` of their observers said "same".

        This rule is jndkit's own. Both orders of a pair are pooled, each observer counts once,
        and a pair that nobody judged is taken as discriminable. `points` lists the images.
        """
        check_share(share)
        table = read_pairs(pairs)
        codes, names = pd.factorize(table[["reference", "image"]].to_numpy().ravel())
        ends = np.sort(codes.reshape(-1, 2), axis=1)
        same = (~table["different"]).groupby([ends[:, 0], ends[:, 1], table["participant"]]).mean()
        shares = same.groupby(level=[0, 1]).mean()
        kept = shares.index[shares >= share - 1e-12]
        rows, columns = (kept.get_level_values(level).to_numpy(int) for level in (0, 1))
        return cls(_symmetric(rows, columns, len(names)))._of(list(names))

    def is_discriminative(self, features: Any) -> bool:
        """Whether points share a feature exactly when they are indiscriminable (eq. 3)."""
        matrix = incidence(features)[0]
        if matrix.shape[0] != len(self):
            raise InputError(f"The features are of {matrix.shape[0]} points. Expected {len(self)}.")
        return not (matrix @ matrix.T != self.adjacency).nnz

    def discriminative_features(self) -> sparse.csr_array:
        """A representation that always passes that test, as a matrix of points by features.

        The construction is jndkit's own: a feature for each pair of Doppelgangers, and one for
        each optimal input.
        """
        x, y = self._edges
        kept = (x < y) | (self._sizes[x] == 1)
        rows, columns = np.concatenate([x[kept], y[kept]]), np.tile(np.arange(kept.sum()), 2)
        return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)))

    def most_classes(self, features: Any) -> int:
        """The number of attributed features: no problem with more classes is well defined."""
        if not self.is_discriminative(features):
            raise InputError("The bound needs a discriminative representation (eq. 3).")
        return int(np.count_nonzero(incidence(features)[0].sum(axis=0)))

    def __repr__(self) -> str:
        pairs, sets = (self.adjacency.nnz - len(self)) // 2, self._components.max() + 1
        return f"ToleranceSpace({len(self)} points, {pairs} pairs, {sets} elementary sets)"

    def _of(self, points: Sequence[Any] | np.ndarray) -> Self:
        self.points = points
        return self


def check_share(share: float) -> None:
    if not 0 < share <= 1:
        raise InputError(f"The share of observers is {share!r}. Expected above 0 and at most 1.")


def _symmetric(rows: np.ndarray, columns: np.ndarray, points: int) -> sparse.csr_array:
    one_way = sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), (points, points))
    return one_way + one_way.T
