"""Each fit is tested against its trials: faulty observers are named, and honest ones are not."""

import numpy as np
import pandas as pd
import pytest
from test_trials import RAY, constant, correct_share, staircase, yes_no

import jndkit as jk
from jndkit.trials.plots import psychometric_curves

SCALES = np.array([2, 4, 6, 8, 12, 16, 24, 32])


def exact(shares, each=100):
    """Trials whose share correct at each of `SCALES` is just this one."""
    hits = np.rint(each * np.asarray(shares))
    correct = (np.arange(each) < hits[:, None]).ravel()
    return pd.DataFrame({"scale": SCALES.repeat(each), "correct": correct})


@pytest.mark.filterwarnings("ignore:Thresholds below")
@pytest.mark.parametrize(
    ("shares", "misfit", "words"),
    [
        (1 - correct_share(SCALES, 8), "below chance", "swapped"),
        (correct_share(64 / SCALES, 8), "falls with scale", "must grow with the change"),
        (correct_share(SCALES, 8, lapse=0.2), "low ceiling", "level off"),
        (correct_share(SCALES, 8, chance=0.25), "other shape", "value of chance"),
        ([0.5, 0.5, 0.7, 1, 1, 0.5, 0.5, 1], "other shape", "no psychometric function"),
    ],
)
def test_a_faulty_observer_is_named_with_the_cause(shares, misfit, words):
    faulty = exact(shares).assign(participant="odd")
    sound = exact(correct_share(SCALES, 8)).assign(participant="sound")
    with pytest.warns(jk.JndkitWarning, match=f"1 of the 2 .*: odd on wall d1. .*{words}"):
        fitted = jk.fit_trials(pd.concat([faulty, sound]).assign(**RAY))
    assert fitted.misfit.tolist() == [misfit, ""]


@pytest.mark.filterwarnings("ignore:Thresholds below")
@pytest.mark.parametrize(
    ("change", "misfit"),
    [
        (lambda said: True, "one answer"),
        (lambda said: np.arange(len(said)) % 50 > 0, "one answer"),
        (lambda said: False, "one answer"),
        (lambda said: ~said, "below chance"),
    ],
)
def test_yes_no_answers_that_say_nothing_or_are_upside_down(rng, change, misfit):
    trials = yes_no(rng, 280, 10, blocked=False).assign(participant="a", **RAY)
    with pytest.warns(jk.JndkitWarning, match="Do not trust"):
        fitted = jk.fit_trials(trials.assign(response=change(trials.response)))
    assert fitted.misfit.tolist() == [misfit]


def test_a_fault_too_slight_for_one_ray_shows_over_a_participants_rays():
    ray = exact(correct_share(SCALES, 6, lapse=0.2), each=5).assign(participant="a", image="wall")
    assert jk.fit_trials(ray.assign(direction="d")).misfit.tolist() == [""]
    with pytest.warns(jk.JndkitWarning, match="level off"):
        fitted = jk.fit_trials(pd.concat(ray.assign(direction=f"d{i}") for i in range(20)))
    assert (fitted.misfit == "low ceiling").all()


def test_honest_observers_get_no_warning(rng):
    runs = [staircase(rng, 40, 12, slope=1.5, lapse=0.05), staircase(rng, 40, 1e4)]
    runs += [constant(rng, count, 10, lapse=0.05) for count in (3, 30, 300, 3000)]
    for run in runs:
        fitted = jk.fit_trials(run.assign(participant="a", **RAY))
        assert fitted.misfit.tolist() == [""]


def test_dropped_people_are_marked_and_long_names_stay_apart():
    long = "a_very_long_name_that_differs_only_at_its_end_"
    one = exact(correct_share(SCALES, 8), each=20).assign(image="wall")
    trials = pd.concat(
        one.assign(participant=long + who, direction=long + ray) for who in "12" for ray in "ab"
    )
    [draw] = psychometric_curves(trials, jk.fit_trials(trials), dropped={long + "2"})
    figure = draw()
    kept, dropped = [text.get_text() for text in figure.legends[0].get_texts()]
    assert dropped.endswith("(dropped)") and not dropped.startswith(kept)
    assert len({axes.get_title() for axes in figure.axes}) == 2
    curves = [line for line in figure.axes[0].lines if len(line.get_xdata()) > 1]
    assert [line.get_linestyle() for line in curves] == ["-", "--"]
