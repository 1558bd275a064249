"""The paper's earth mover's distance. It moves values, not pixel positions."""

import numpy as np

from ..stimuli.rays import Ray


def emd(reference: np.ndarray, image: np.ndarray) -> float:
    """The 1-D Wasserstein distance between the histograms of all values of two images."""
    import ot  # slow to import, because it looks for torch

    first, first_counts = np.unique(reference, return_counts=True)
    second, second_counts = np.unique(image, return_counts=True)
    # Whole counts have exactly equal sums, and the 1-D solver has no iteration cap.
    cost = ot.wasserstein_1d(
        first, second, first_counts.astype(float), second_counts.astype(float), p=1
    )
    return float(cost) / reference.size


def emd_ladder(ray: Ray, scales: np.ndarray) -> np.ndarray:
    """The same along a ray. Unchanged values cancel between the histograms, so they are skipped."""
    tally = ray.tally
    moved = (ray.mix(tally.origin, tally.direction, scale) for scale in scales)
    costs = []
    if ray.quantize:
        # In one dimension, the cost is the area between the two cumulative histograms.
        before = np.bincount(tally.origin, weights=tally.counts, minlength=256)
        for values in moved:
            after = np.bincount(values, weights=tally.counts, minlength=256)
            costs.append(np.abs(np.cumsum(after - before)).sum())
    else:
        # It is also the cost of moving the k-th smallest value to the k-th smallest, for each k.
        before = _in_order(tally.origin, tally.counts)
        for values in moved:
            costs.append(np.abs(_in_order(values, tally.counts) - before).sum())
    return np.array(costs) / ray.origin.size


def _in_order(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each value `counts` times, sorted. A stable sort is quickest, as they are nearly in order."""
    order = np.argsort(values, kind="stable")
    return np.repeat(values[order], counts[order])
