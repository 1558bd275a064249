"""The layouts of the paper's three tables."""

import numpy as np
import pandas as pd

from ..core.tables import MARKS
from ..stimuli.directions import ADVERSARIAL, PAPER_DIRECTIONS
from ..study import Study


def direction_table(study: Study) -> pd.DataFrame:
    """The paper's Table 1, counted from the rays: what each direction changes."""
    rows = []
    for (image, direction), ray in study.rays.items():
        changed = np.atleast_3d(ray.direction != 0)
        used = (
            "".join(np.array(list("RGB"))[changed.any(axis=(0, 1))]) if ray.origin.ndim == 3 else ""
        )
        rows.append((direction, image, changed.sum(), changed.any(axis=2).sum(), used or "grey"))
    counts = pd.DataFrame(rows, columns=["direction", "image", "values", "pixels", "channels"])

    def span(values: pd.Series) -> str:
        return "-".join(dict.fromkeys(map(str, (values.min(), values.max()))))

    table = counts.groupby("direction", sort=False).agg(
        values_changed=("values", span),
        pixels_changed=("pixels", span),
        channels=("channels", "max"),
    )
    if table.index.isin(list(PAPER_DIRECTIONS)).any():
        table["description"] = [PAPER_DIRECTIONS.get(name, "") for name in table.index]
    if attacker := study.attack_network():
        table["network"] = [attacker if name in ADVERSARIAL else "" for name in table.index]
    return table.reset_index()


def kappa_table(kappa: pd.DataFrame, estimator: str) -> pd.DataFrame:
    """One estimator's rows of the table `kappa`, in the `paper_layout`."""
    cells = kappa[kappa["estimator"] == estimator]
    wide = cells.pivot(index="image", columns="measure")
    order = cells["image"].unique(), cells["measure"].unique()
    table = paper_layout(wide["kappa"].loc[order], wide["bound"].loc[order] == "lower")
    return table.assign(**{mark: cells[mark].iloc[0] for mark in MARKS if mark in cells})


def paper_layout(kappa: pd.DataFrame, is_bound: pd.DataFrame) -> pd.DataFrame:
    """The layout of the paper's Tables 2 and 3. Images are rows, and measures columns.

    The column `smallest` names the table's smallest cell in its row, and `lower_bounds` the cells
    that are only bounds. When the table is shown, those cells are marked.
    """
    best_image, best_measure = kappa.stack().idxmin()
    table = kappa.rename_axis(columns=None)
    table["smallest"] = np.where(kappa.index == best_image, best_measure, "")
    table["lower_bounds"] = [";".join(kappa.columns[row]) for row in is_bound.to_numpy()]
    return table.reset_index()
