"""The figure for planning a study."""

import pandas as pd

from ..plots import style
from ..plots.style import Figure, blank_figure, log_axis, styled


@styled
def planning(plan: pd.DataFrame, wanted: float) -> Figure:
    """Draw the interval on kappa against the number of participants.

    Parameters
    ----------
    plan : pandas.DataFrame
        What `jndkit.experiment.plan` returned. If it has a column `trials`, each number of trials
        gets a line, for the image with the widest interval. Otherwise each image gets one.
    wanted : float
        The wanted factor F of the interval [kappa / F, kappa F], drawn as a dashed line.

    Returns
    -------
    matplotlib.figure.Figure
        The median F, shaded up to its 90th percentile.
    """
    figure = blank_figure(2.6, plan, width=5.6)
    axes = figure.subplots()
    if "trials" in plan:
        plan = plan.groupby(["trials", "participants"])[["factor", "factor_90"]].max().reset_index()
        plan["image"] = plan["trials"].astype(str) + " trials a ray"
    for index, (image, rows) in enumerate(plan.groupby("image", sort=False)):
        colour = style.COLOURS[index % len(style.COLOURS)]
        axes.plot(rows["participants"], rows["factor"], "o-", ms=3, color=colour, label=image)
        axes.fill_between(
            rows["participants"], rows["factor"], rows["factor_90"], color=colour, alpha=0.15, lw=0
        )
    axes.axhline(wanted, color=style.GREY, ls="--", label=f"wanted: {wanted:g}")
    axes.set(xlabel="participants kept", ylabel="F, for the interval [κ/F, κF]", xscale="log")
    axes.set_ylim(bottom=1)
    log_axis(axes, "x")
    figure.legend(loc="outside right center")
    return figure
