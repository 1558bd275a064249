"""What the figures draw, against numbers worked out here."""

import numpy as np
import pytest
from conftest import answers, dots_study
from matplotlib.patches import Rectangle

import jndkit as jk
from jndkit import plots
from jndkit.networks import load_network

SCALES = {"d1": [20, 40, 80, None], "d100": [4, 8, 16, 6]}


@pytest.fixture(scope="module")
def result():
    return jk.evaluate(dots_study([1, 100]), answers(**SCALES), "l1,linf")


def texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


def test_box_plots_have_each_rays_median_and_quartiles(result):
    [page] = plots.box_plots(result.distances, ["l1"])
    [axes] = page().axes
    assert [label.get_text() for label in axes.get_xticklabels()] == ["d1", "d100"]
    assert (axes.get_ylabel(), axes.get_yscale()) == ("pixel 1-norm", "log")
    boxes = [np.unique(box.get_path().vertices[:4, 1]).tolist() for box in axes.patches]
    assert boxes == [[30, 60], [550, 1000]]
    assert {40, 700} <= {line.get_ydata()[0] for line in axes.lines if len(line.get_ydata())}


def test_survival_curves_step_at_the_answers_and_keep_give_ups(result):
    [page] = plots.survival_curves(result.distances)
    scales, share = page().axes[0].lines[0].get_data()
    assert scales[1:].tolist() == [20, 40, 80, 128]
    assert share.ravel() == pytest.approx([1, 0.75, 0.5, 0.25, 0.25])


def test_forest_puts_each_kappa_in_its_interval_beside_its_floor(result):
    rows = result.kappa.query("estimator == 'lognormal'")
    [page] = plots.forest(rows)
    [axes] = page().axes
    drawn = [line.get_xdata().tolist() for line in axes.lines]
    assert drawn == [part for r in rows.itertuples() for part in ([r.ci_low, r.ci_high], [r.kappa])]
    assert [1 + bar.get_width() for bar in axes.patches] == pytest.approx(rows.noise_floor.tolist())


def test_ladders_are_the_closed_form(result):
    axes = plots.ladders(result.distances, "wall").axes[0]
    for line, size in zip(axes.lines, (1, 100), strict=True):
        assert line.get_label() == f"d{size}"
        assert np.array_equal(line.get_ydata(), size * np.arange(1, 129))


def test_directions_and_the_order_of_trials_are_the_studys():
    study = dots_study([1, 100])
    shown = [axes.images[0].get_array() for axes in plots.directions(study, "wall").axes]
    assert all(map(np.array_equal, shown, (ray.at(128) for ray in study.rays.values())))
    labels = [text.get_text() for text in plots.trial_order(study).axes[0].texts][1::2]
    assert labels == [f"wall\n{name}" for name in study.trials().direction]


def test_figure_2_shows_where_the_label_changes_between_the_budget_and_the_jnd(result):
    import torch

    class Threshold(torch.nn.Module):
        def forward(self, x):
            return torch.stack([119.5 / 255 - x[:, 0, 0, 0], 0 * x[:, 0, 0, 0]], 1)

    third = ("wall", "d1"), 12
    figure = plots.two_rays(result.distances, load_network(Threshold()), third=third, note="Why.")
    pictures, last = figure.subfigs[2].subfigs
    titles = [axes.get_title() for axes in pictures.axes]
    assert titles[1:3] == ["budget: scale 12\nclass 0", "fooled: scale 20\nclass 1"]
    assert pictures.axes[2].images[0].get_array()[0, 0, 0] == 120
    [band] = (patch for patch in last.axes[0].patches if isinstance(patch, Rectangle))
    jnd = result.errors("linf", 12).human_scale[0]
    assert (band.get_x(), band.get_x() + band.get_width()) == (12.5, np.ceil(jnd) - 0.5)
    assert "Network: Threshold. Why." in texts(figure)


def test_a_figure_of_simulated_answers_says_so(result):
    marked = answers(**SCALES).assign(responses="simulated cohort")
    for found in (result, simulated := jk.evaluate(dots_study([1, 100]), marked, "l1")):
        pages = [*plots.box_plots(found.distances, ["l1"]), *plots.forest(found.kappa)]
        for page in [*pages, *plots.survival_curves(found.distances)]:
            assert ("no evidence about people" in texts(page())) == (found is simulated)
