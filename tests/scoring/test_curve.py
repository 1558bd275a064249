"""Reading a curve both ways, against closed forms."""

import numpy as np
import pytest

from jndkit.scoring.curve import Curve


def test_a_power_law_on_a_grid_is_read_exactly_both_ways():
    scales = np.geomspace(0.01, 1, 11)
    curve = Curve(scales, 5 * scales**2, stepped=False)
    between = np.array([0.013, 0.2, 0.77])
    assert curve.at(between) == pytest.approx(5 * between**2)

    reached = curve.reaching(np.array([1e-9, *(5 * between**2), 6]))
    assert reached.scale == pytest.approx([0.01, *between, 1])
    assert reached.clipped.tolist() == [True, False, False, False, True]


def test_a_stepped_curve_that_falls_reaches_a_budget_where_it_first_does():
    curve = Curve(np.arange(1.0, 5), np.array([2.0, 6, 3, 8]), stepped=True)
    assert curve.fallen.tolist() == [False, False, True, False]
    assert curve.at(2.5) == 4.5
    assert curve.through(2.5) == 6
    assert curve.continuous().at(0.25) == pytest.approx(0.5)

    reached = curve.reaching(np.array([1, 3, 7, 9]))
    assert reached.scale.tolist() == [1, 2, 4, 4]
    assert reached.clipped.tolist() == [False, False, False, True]
