"""The numbers that Sen et al. (2020) print, what follows from them, and how ours compare."""

import tomllib
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image
from scipy.special import ndtri

from ..core import DATA, SIMULATED, InputError, downloads, read_image, read_text, sha256
from ..scoring import ladder
from ..stimuli import Ray, crafted_direction
from ..study.cleaning import Cohort
from . import estimators

__all__ = [
    "candidate_medians",
    "compare",
    "compare_censoring",
    "give_up_bias",
    "misprints",
    "original_photographs",
    "published",
    "published_medians",
    "recompute_emd",
]

_N = 299 * 299 * 3
_LIMIT = 128
_TABLES = {2: "uncensored_median", 3: "first_quartile"}
_ROW = ["table", "image"]


def _printed() -> dict[str, Any]:
    return tomllib.loads(read_text(DATA / "sen2020" / "published.toml"))


def published() -> pd.DataFrame:
    """Tables 2 and 3 as printed: a row for each (table, image), a column a measure."""
    printed = _printed()
    rows = {(t, image): row for t in _TABLES for image, row in printed[f"table{t}"].items()}
    index = pd.MultiIndex.from_tuples(rows, names=_ROW)
    return pd.DataFrame(list(rows.values()), index, printed["measures"], dtype=float)


def published_medians() -> pd.DataFrame:
    """The median distances in the paper's text: `image, direction, measure, published`."""
    rows = [
        ("macaw", direction, measure, float(value))
        for measure in ("l2", "dnn_l2")
        for direction, value in _printed()[f"macaw_median_{measure}"].items()
    ]
    return pd.DataFrame(rows, columns=["image", "direction", "measure", "published"])


def misprints() -> pd.DataFrame:
    """Check each row against kappa = (a_X / a_S) N^(1/p): its l2 cell predicts its l1 cell.

    Where the printed l1 lies outside what the rounding of l2 allows, `l1_corrected` is the one
    reading with a digit struck out that fits.
    """
    rows = []
    for (table, image), cells in published().iterrows():
        ratios = {f"ratio_l{p}": cells[f"l{p}"] / _N ** (1 / p) for p in (1, 2, 3)}
        half_digit = 0.5 if cells["l2"] % 1 == 0 else 0.05
        low, high = ((cells["l2"] + sign * half_digit) * np.sqrt(_N) for sign in (-1, 1))
        digits = str(int(cells["l1"]))
        struck = [int(digits[:i] + digits[i + 1 :]) for i in range(len(digits))]
        fits = next(value for value in [int(digits), *struck] if low <= value <= high)
        cell = {"l1_printed": int(digits), "l1_corrected": fits, "misprint": fits != int(digits)}
        rows.append({"table": table, "image": image} | ratios | cell)
    return pd.DataFrame(rows)


def candidate_medians() -> pd.DataFrame:
    """Every pair of scales (a_X, a_S) that gives a row's l1 cell to within 1.

    A median of whole numbers is a multiple of 1/2, and an interpolated quartile one of 1/4. The
    macaw's printed median 2-norm fixes a_X in Table 2, which `fits_printed_median` marks.
    """
    macaw = _printed()["macaw_median_l2"]["X_RGB_Box"] / np.sqrt(_N)
    rows = []
    for row in misprints().itertuples():
        step = 0.5 if row.table == 2 else 0.25
        a_x, a_s = np.meshgrid(*[np.arange(1, _LIMIT + step, step)] * 2, indexing="ij")
        fits = np.abs(a_x / a_s * _N - row.l1_corrected) <= 1
        for x, s in zip(a_x[fits], a_s[fits], strict=True):
            fixed = (row.table, row.image) == (2, "macaw") and abs(x - macaw) < step / 2
            rows.append((row.table, row.image, x, s, fixed))
    return pd.DataFrame(rows, columns=[*_ROW, "a_X", "a_S", "fits_printed_median"])


def original_photographs(download: bool = False) -> dict[str, np.ndarray] | None:
    """The photographs that Sen et al. used, at 299 x 299; None if they are not on this machine."""
    mirror = downloads.mirrored("original-photos")
    folder = mirror or downloads.downloads("original-photos")
    files = tomllib.loads(read_text(DATA / "sen2020" / "originals.toml"))
    if download and not mirror:
        downloads.fetch(files, folder)
    pictures = {}
    for name, (_, known_hash) in files.items():
        if not (file := folder / name).exists():
            return None
        if sha256(file) != known_hash:
            raise InputError(f"{file} is not the paper's photograph: its hash differs. Replace it.")
        resized = Image.fromarray(read_image(file)).resize((299, 299), Image.Resampling.BILINEAR)
        pictures[file.stem] = np.array(resized)
    return pictures


def box_ray(photograph: np.ndarray, rows: int, columns: int) -> Ray:
    """M_RGB_Box with a box of this shape. The paper's "8 x 12" may be either way round."""
    height, width = photograph.shape[:2]
    top = (height - rows) // 2
    left = (width - columns) // 2
    box = np.zeros(photograph.shape)
    box[top : top + rows, left : left + columns] = 1
    return Ray(photograph, box * crafted_direction(photograph, "X_RGB_Box"))


def recompute_emd(photographs: dict[str, np.ndarray]) -> pd.DataFrame:
    """Each row's EMD kappa on the paper's photographs, for the candidate pair that fits best.

    `candidates` counts the pairs there were to choose from: with one, the cell is a prediction.
    """
    pairs, scales = candidate_medians(), np.arange(_LIMIT + 1)
    fixed = pairs.groupby(_ROW)["fits_printed_median"].transform("any")
    pairs = pairs[pairs["fits_printed_median"] | ~fixed].drop(columns="fits_printed_median")
    pairs["candidates"] = pairs.groupby(_ROW)["a_X"].transform("size")
    pairs["printed"] = published()["emd"].loc[pd.MultiIndex.from_frame(pairs[_ROW])].to_numpy()
    for image, picture in photographs.items():
        rows = pairs["image"] == image
        large, small = (
            np.interp(pairs.loc[rows, column], scales, ladder(ray, "emd", scales)["emd"])
            for column, name in (("a_X", "X_RGB_Box"), ("a_S", "S_Red_Box"))
            for ray in [Ray(picture, crafted_direction(picture, name))]
        )
        pairs.loc[rows, "recomputed"] = large / small
    pairs["off_percent"] = 100 * (pairs["recomputed"] / pairs["printed"] - 1)
    best = pairs["off_percent"].abs().groupby([pairs.table, pairs.image], sort=False).idxmin()
    return pairs.loc[best].reset_index(drop=True)


def compare(kappa: pd.DataFrame) -> pd.DataFrame:
    """Each published cell (misprint corrected) beside its regenerated one, with its `status`."""
    printed = published().assign(l1=misprints()["l1_corrected"].to_numpy())
    cells = printed.rename_axis(columns="measure").stack().rename("published").reset_index()
    cells["estimator"] = cells["table"].map(_TABLES)
    marks = [name for name in ("responses", "network") if name in kappa]
    ours = kappa[["image", "measure", "estimator", "kappa", "bound", *marks]]
    both = cells.merge(ours.rename(columns={"kappa": "regenerated"})).drop(columns="estimator")
    tuned = "calibrated" if "responses" in marks else "predicted"
    status = {"l1": tuned, "l2": tuned, "l3": tuned, "emd": "predicted"}
    both.insert(5, "ratio", both["regenerated"] / both["published"])
    both.insert(6, "status", both["measure"].map(status).fillna("magnitude only"))
    return both


def compare_censoring(cohort: Cohort) -> pd.DataFrame:
    """The three published give-up rates beside the cohort's."""
    counts = cohort.censoring.groupby("direction")[["gave_up", "answers"]].sum()
    counts.loc["all"] = counts.sum()
    table = pd.Series(_printed()["gave_up_percent"], name="published_percent").to_frame()
    table["regenerated_percent"] = 100 * counts["gave_up"] / counts["answers"]
    table["status"] = "calibrated" if cohort.simulated else "predicted"
    return cohort.marked(table.rename_axis("direction").reset_index())


def give_up_bias(sigma: float = 1.5, people: int = 42) -> pd.DataFrame:
    """What give-ups do to kappa when the direction in its denominator is censored at 128.

    Ideal log-normal cohorts with ever higher true medians are put through each estimator.
    `kappa_ratio` is the reported kappa over the true one; `bound` marks censored estimates.
    """
    scores, weights = ndtri((np.arange(people) + 0.5) / people), np.ones((1, people))
    rows = []
    for median in np.geomspace(4, 500, 40):
        true = median * np.exp(sigma * scores)
        data = np.minimum(true, _LIMIT), true > _LIMIT, weights
        found = {
            "uncensored_median": estimators.uncensored_median(*data),
            "kaplan_meier": estimators.kaplan_meier(*data),
        }
        for name, (value, bound) in found.items():
            rows.append((median, 100 * data[1].mean(), name, median / value[0], bool(bound[0])))
    columns = ["true_median", "gave_up_percent", "estimator", "kappa_ratio", "bound"]
    return pd.DataFrame(rows, columns=columns).assign(responses=SIMULATED)
