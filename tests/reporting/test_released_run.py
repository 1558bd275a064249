"""A notebook that was written against a release of `Run` works as it did."""

import pandas as pd
import pytest
from conftest import TINY_NETWORK, answers

import jndkit as jk
from jndkit.reporting import Run

pytestmark = pytest.mark.filterwarnings("ignore::jndkit.JndkitWarning")


def test_the_released_attributes_give_what_evaluate_gives(own_study, tmp_path):
    file = tmp_path / "a.csv"
    answers(S_Red_Box=[40, 50, 66], X_RGB_Box=[4, 6, 5]).to_csv(file, index=False)
    run = Run("05_mine", own_study, tmp_path, responses=file, measures="l1", network=TINY_NETWORK)
    expected = jk.evaluate(own_study, file, "l1")

    assert (run.out, run.folder) == (tmp_path, tmp_path / "my study")
    assert run.measures == run.own_measures == {"l1": "l1"}
    assert run.compute == {"device": "auto", "client": None}
    assert not (run.quick or run.download)
    assert run.judgements.scale.tolist() == run.responses.scale.tolist() == [40, 50, 66, 4, 6, 5]
    pd.testing.assert_frame_equal(run.cohort.answers, expected.distances.cohort.answers)
    pd.testing.assert_frame_equal(run.distances.at_answers, expected.distances.at_answers)
    pd.testing.assert_frame_equal(run.kappa, expected.kappa)
    assert run.use_network() == run.network == TINY_NETWORK
    assert run.classifier.name == run.inputs["network"]


def test_assigning_to_a_released_attribute_takes_effect(own_study, tmp_path):
    run = Run("05_mine", own_study, tmp_path, measures="l1")
    answers(S_Red_Box=[40, 50, 66]).to_csv(own_study / "responses.csv", index=False)
    run.measures = {"linf": "linf"}
    assert run.distances.measures == ["linf"]
    run.kappa = "mine"
    assert run.kappa == "mine"
