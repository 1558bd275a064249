"""1 - SSIM with the paper's 7 x 7 uniform window (Wang et al., 2004).

`ssim` is the definition. The rest of this file gives the same values along a ray, far sooner, and a
test holds the two equal. With x the original, y the image and e = y - x, one window has

    1 - SSIM = A + B - A B,
    A = mean(e)^2 / (mean(x)^2 + mean(y)^2 + C1),    the loss in luminance
    B = var(e) / (var(x) + var(y) + C2),             the loss in contrast and structure.

Writing y as x + e splits each denominator into a part that needs x alone, a cross term, and the
numerator again:

    A = a2 / (a0 + a1 + a2),    a0 = 2 mean(x)^2 + C1,  a1 = 2 mean(x) mean(e),  a2 = mean(e)^2
    B = b2 / (b0 + b1 + b2),    b0 = 2 var(x) + C2,     b1 = 2 cov(x, e),        b2 = var(e).

So the original is filtered once for the whole ray, and a window without a change adds nothing. The
code uses sums over a window in place of means, since sums of whole numbers are exact.
"""

from typing import NamedTuple

import numpy as np

from ..stimuli.rays import Ray, distinct_pairs

_SIDE = 7
_N = _SIDE**2  # values in a window
# SSIM's two constants, in the units of window sums. The variances are those of a sample.
_C1 = (0.01 * 255) ** 2 * _N**2
_C2 = (0.03 * 255) ** 2 * _N * (_N - 1)
_BLOCK = 32_768  # values that are worked on at once: few enough to stay in the processor's cache


def ssim(reference: np.ndarray, image: np.ndarray) -> float:
    """In 0-2. It needs float64: a one-value change scores about 1e-8, and 0 in float32."""
    from skimage.metrics import structural_similarity

    channel_axis = 2 if reference.ndim == 3 else None
    similarity = structural_similarity(
        reference, image, win_size=_SIDE, data_range=255, channel_axis=channel_axis
    )
    return 1 - float(similarity)


def ssim_ladder(ray: Ray, scales: np.ndarray) -> np.ndarray:
    """The same along a ray: the mean of A + B - A B over all windows of all channels."""
    origin = np.moveaxis(np.atleast_3d(ray.origin), 2, 0)  # channels x H x W
    direction = np.moveaxis(np.atleast_3d(ray.direction), 2, 0)
    if (origin == origin[0]).all() and (direction == direction[0]).all():  # grey all the way
        origin = origin[:1]
        direction = direction[:1]

    total = np.zeros(len(scales))
    for origin_plane, direction_plane in zip(origin, direction, strict=True):
        if not direction_plane.any():
            continue
        box = _box_of_changed_windows(direction_plane)
        x = origin_plane[box].astype(np.int32 if ray.quantize else float)
        v = direction_plane[box].copy()
        if _is_linear(ray, x, v, scales):
            total += _losses_by_polynomial(x, v, scales)
        else:
            total += _losses_by_filtering(ray, x, v, scales)
    channels, height, width = origin.shape
    windows = channels * (height - _SIDE + 1) * (width - _SIDE + 1)
    return total / windows


def _box_of_changed_windows(direction: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that hold every window in which something changes."""
    rows = np.flatnonzero(direction.any(axis=1))
    columns = np.flatnonzero(direction.any(axis=0))
    top = max(rows[0] - _SIDE + 1, 0)
    left = max(columns[0] - _SIDE + 1, 0)
    return slice(top, rows[-1] + _SIDE), slice(left, columns[-1] + _SIDE)


def _is_linear(ray: Ray, x: np.ndarray, v: np.ndarray, scales: np.ndarray) -> bool:
    """Whether the change is exactly `scale * v` at every scale: nothing rounds, nothing clips."""
    if type(ray) is not Ray:
        return False
    all_whole = (scales % 1 == 0).all() and (v == np.rint(v)).all()
    if ray.quantize and not all_whole:
        return False
    end = x + scales.max() * v
    return end.min() >= 0 and end.max() <= 255


def _window_sums(plane: np.ndarray) -> np.ndarray:
    """The sum over each 7 x 7 window, by the flat index of its top left corner.

    Flat slices add about twice as fast as two-dimensional ones. The price is that some windows
    wrap around the end of a row, and `_real_windows` tells which.
    """
    down = _sums_of_seven(plane.ravel(), stride=plane.shape[1])
    return _sums_of_seven(down, stride=1)


def _sums_of_seven(values: np.ndarray, stride: int) -> np.ndarray:
    """Each value plus the six that follow it at this stride, in four additions."""
    pairs = values[:-stride] + values[stride:]
    sums = pairs[: -5 * stride] + values[6 * stride :]  # values 0 and 1, and 6
    sums += pairs[2 * stride : -3 * stride]  # 2 and 3
    sums += pairs[4 * stride : -stride]  # 4 and 5
    return sums


def _real_windows(plane: np.ndarray) -> np.ndarray:
    """A mask of those `_window_sums` that do not wrap around."""
    width = plane.shape[1]
    corners = np.arange(plane.size - (_SIDE - 1) * (width + 1))
    return corners % width <= width - _SIDE


class _OriginalTerms(NamedTuple):
    """For each window, what needs the original alone."""

    sum_x: np.ndarray
    a0: np.ndarray
    b0: np.ndarray


class _ChangeTerms(NamedTuple):
    """For each window, the terms that are linear in the change, and those that are quadratic."""

    a1: np.ndarray
    a2: np.ndarray
    b1: np.ndarray
    b2: np.ndarray


def _original_terms(x: np.ndarray) -> _OriginalTerms:
    sum_x = _window_sums(x)
    variance = _N * _window_sums(x * x) - sum_x**2
    return _OriginalTerms(sum_x, a0=2 * sum_x**2 + _C1, b0=2 * variance + _C2)


def _change_terms(x: np.ndarray, sum_x: np.ndarray, e: np.ndarray) -> _ChangeTerms:
    sum_e = _window_sums(e)
    square = sum_e * sum_e
    product = sum_x * sum_e
    variance = _N * _window_sums(e * e) - square
    covariance = _N * _window_sums(x * e) - product
    return _ChangeTerms(a1=2 * product, a2=square, b1=2 * covariance, b2=variance)


def _losses_by_filtering(ray: Ray, x: np.ndarray, v: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """At each scale, the sum of A + B - A B over one channel's windows. It suits any ray."""
    original = _original_terms(x)
    # An infinite denominator makes a window that wraps around count for nothing.
    real = _real_windows(x)
    a0 = np.where(real, original.a0, np.inf)
    b0 = np.where(real, original.b0, np.inf)
    # The ray's rule is applied to each distinct pair of values once.
    pairs, pair_at_place = distinct_pairs(x.ravel(), v.ravel())
    start = pairs.origin.astype(float)

    losses = []
    loss = 0.0
    last_changes = np.zeros_like(pairs.origin)
    for scale in scales:
        changes = ray.mix(start, pairs.direction, scale) - pairs.origin
        if not np.array_equal(changes, last_changes):
            e = changes.take(pair_at_place).reshape(x.shape)
            terms = _change_terms(x, original.sum_x, e)
            a = terms.a2 / (a0 + (terms.a1 + terms.a2))
            b = terms.b2 / (b0 + (terms.b1 + terms.b2))
            loss = a.sum() + (b * (1 - a)).sum()
            last_changes = changes
        losses.append(loss)
    return np.array(losses)


def _losses_by_polynomial(x: np.ndarray, v: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The same where e = s v exactly, at a scale s. Then v is filtered once for all scales.

    a1 and b1 grow with s, and a2 and b2 with its square. Over a common denominator, A + B - A B is
    then a ratio of two polynomials of degree four in s.
    """
    original = _original_terms(x)
    terms = _change_terms(x, original.sum_x, v)
    changed = (_window_sums(np.abs(v)) > 0) & _real_windows(x)
    a0 = original.a0[changed]
    b0 = original.b0[changed]
    a1, a2, b1, b2 = (term[changed] for term in terms)

    # The coefficients: a row for each power of s, and a column for each window.
    square = a2 * b0 + a0 * b2
    cube = a2 * b1 + a1 * b2
    fourth = a2 * b2
    numerator = np.stack([square, cube, fourth])
    denominator = np.stack([a0 * b0, a0 * b1 + a1 * b0, square + a1 * b1, cube, fourth])

    powers = scales[:, None] ** np.arange(5)
    losses = np.zeros(len(scales))
    windows_at_once = max(_BLOCK // len(scales), 1)
    for first in range(0, len(a0), windows_at_once):
        some = slice(first, first + windows_at_once)
        ratio = powers[:, 2:] @ numerator[:, some]
        ratio /= powers @ denominator[:, some]
        losses += ratio.sum(axis=1)
    return losses
