"""The paper's earth mover's distance. It moves values, not pixel positions."""

import numpy as np

from ..stimuli.rays import Ray


def emd(reference: np.ndarray, image: np.ndarray) -> float:
    """The 1-D Wasserstein distance between the histograms of all values of two images."""
    import ot  # slow to import, because it looks for torch

    (u, u_counts), (v, v_counts) = (np.unique(x, return_counts=True) for x in (reference, image))
    # Whole counts have exactly equal sums, and the 1-D solver has no iteration cap.
    cost = ot.wasserstein_1d(u, v, u_counts.astype(float), v_counts.astype(float), p=1)
    return float(cost) / reference.size


def emd_ladder(ray: Ray, scales: np.ndarray) -> np.ndarray:
    """The same along a ray. Unchanged values cancel between the histograms, so they are skipped."""
    start, direction, counts = ray.tally
    moved = (ray.mix(start, direction, scale) for scale in scales)
    if ray.quantize:
        before = np.bincount(start, counts, 256)
        costs = [np.abs(np.cumsum(np.bincount(end, counts, 256) - before)).sum() for end in moved]
    else:
        before = _in_order(start, counts)
        costs = [np.abs(_in_order(end, counts) - before).sum() for end in moved]
    return np.array(costs) / ray.origin.size


def _in_order(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Each value `counts` times, sorted. A stable sort is quickest, as they are nearly in order."""
    order = np.argsort(values, kind="stable")
    return np.repeat(values[order], counts[order])
