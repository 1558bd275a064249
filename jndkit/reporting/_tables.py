"""The layouts of the paper's three tables."""

import numpy as np
import pandas as pd

from ..core.tables import MARKS
from ..stimuli import Ray
from ..stimuli.directions import ADVERSARIAL, PAPER_DIRECTIONS
from ..study import Study


def direction_table(study: Study) -> pd.DataFrame:
    """Count what each direction changes: the paper's Table 1.

    Parameters
    ----------
    study : Study
        Each of its rays is built and counted.

    Returns
    -------
    DataFrame
        A row for each `direction`, with `values_changed`, `pixels_changed` and `channels`. A count
        that differs between pictures is given as a range, such as `288-300`. The paper's directions
        have a `description`, and its attacks a `network`.
    """
    rows = []
    for (_, direction), ray in study.rays.items():
        changed = np.atleast_3d(ray.direction != 0)
        rows.append((direction, changed.sum(), changed.any(axis=2).sum(), _channels(ray)))
    counts = pd.DataFrame(rows, columns=["direction", "values", "pixels", "channels"])

    table = counts.groupby("direction", sort=False).agg(
        values_changed=("values", _span),
        pixels_changed=("pixels", _span),
        channels=("channels", "max"),
    )
    if table.index.isin(list(PAPER_DIRECTIONS)).any():
        table["description"] = [PAPER_DIRECTIONS.get(name, "") for name in table.index]
    network = study.attack_network()
    if network:
        table["network"] = [network if name in ADVERSARIAL else "" for name in table.index]
    return table.reset_index()


def _channels(ray: Ray) -> str:
    """The colour channels that a ray changes, such as `RB`."""
    if ray.origin.ndim == 2:
        return "grey"
    is_changed = np.atleast_3d(ray.direction != 0).any(axis=(0, 1))
    return "".join(np.array(["R", "G", "B"])[is_changed]) or "grey"


def _span(counts: pd.Series) -> str:
    if counts.min() == counts.max():
        return str(counts.min())
    return f"{counts.min()}-{counts.max()}"


def kappa_table(kappa: pd.DataFrame, estimator: str) -> pd.DataFrame:
    """Lay out one estimator's kappas as the paper's Tables 2 and 3.

    Parameters
    ----------
    kappa : DataFrame
        As `jndkit.analysis.kappa` gives it.
    estimator : str
        `"uncensored_median"` for Table 2, `"first_quartile"` for Table 3, `"kaplan_meier"` or
        `"lognormal"`.

    Returns
    -------
    DataFrame
        As `paper_layout` gives it, with any mark of a simulated cohort or a network.
    """
    rows = kappa[kappa["estimator"] == estimator]
    images = rows["image"].unique()
    measures = rows["measure"].unique()
    wide = rows.pivot(index="image", columns="measure")
    is_bound = wide["bound"].loc[images, measures] == "lower"
    table = paper_layout(wide["kappa"].loc[images, measures], is_bound)
    for mark in MARKS:
        if mark in rows:
            table[mark] = rows[mark].iloc[0]
    return table


def paper_layout(kappa: pd.DataFrame, is_bound: pd.DataFrame) -> pd.DataFrame:
    """Lay out a table of kappas as the paper's Tables 2 and 3.

    Parameters
    ----------
    kappa : DataFrame
        A row for each image, and a column for each measure.
    is_bound : DataFrame of bool
        Of the same shape: true where kappa is only a lower bound.

    Returns
    -------
    DataFrame
        The kappas, and two more columns. `smallest` names the table's smallest cell in its row, and
        `lower_bounds` the cells that are only bounds. When the table is shown, those are marked.
    """
    best_image, best_measure = kappa.stack().idxmin()
    table = kappa.rename_axis(columns=None)
    table["smallest"] = np.where(kappa.index == best_image, best_measure, "")
    table["lower_bounds"] = [";".join(kappa.columns[row]) for row in is_bound.to_numpy()]
    return table.reset_index()
