"""Files of trials and of pairs as experiment software saves them. None is misread in silence."""

import numpy as np
import pandas as pd
import pytest
from conftest import dots_study

import jndkit as jk

SHOWN = {"participant": "p1", "image": "wall", "direction": "d1", "scale": [4, 8, 16, 32]}
RIGHT = [False, True, False, True]
SCORES = [0, 1, 0, 1]


@pytest.fixture
def saved(tmp_path):
    def save(columns):
        pd.DataFrame(SHOWN | columns).to_csv(tmp_path / "trials.csv", index=False)
        return tmp_path / "trials.csv"

    return save


@pytest.mark.parametrize(
    ("columns", "mapping"),
    [
        ({"k.keys": ["a", "b", "None", "b"], "k.corr": SCORES}, None),
        ({"K.KEYS": ["a", "b", "None", "b"], "K.CORR": SCORES}, None),
        ({"k.keys": ["a", "b", "", "b"], "k.corr": SCORES}, {"correct": "k.corr"}),
        ({"k.keys": ["a", "b", "", "b"], "k.corr": SCORES, "correct": SCORES}, None),
        ({"Stim.RESP": [1, 2, "", 2], "Stim.ACC": SCORES}, {"correct": "Stim.ACC"}),
        ({"response": ["f", "j", "null", "j"], "correct": RIGHT}, None),
        ({"response": ["f", "j", "Too slow", "j"], "correct": RIGHT}, None),
        ({"rt": [510, 620, -1, 480], "correct": RIGHT}, None),
        ({"Timed Out": ["", "", 1, ""], "Correct": SCORES}, None),
    ],
)
def test_time_outs_are_left_out(saved, columns, mapping):
    with pytest.warns(jk.JndkitWarning, match="Time-outs are left out.* 1 of 4 .*row 4"):
        trials = jk.read_trials(saved(columns), mapping)
    assert trials.scale.tolist() == [4, 8, 32]
    assert jk.read_trials(trials).correct.tolist() == [False, True, True]


def test_an_empty_cell_of_another_screen_or_of_a_catch_trial_is_no_time_out(saved):
    pause = {"k.keys": list("abab"), "k.corr": SCORES, "pause.keys": ["", "space", "", "space"]}
    assert len(jk.read_trials(saved(pause))) == 4
    no_clock = {"response": list("abab"), "rt": [0.5, 0.4, "", 0.6], "correct": SCORES}
    assert len(jk.read_trials(saved(no_clock))) == 4
    catch = {"direction": ["d1", "d1", "guard", "d1"], "k.keys": ["a", "b", "None", "b"]}
    assert jk.read_trials(saved(catch | {"k.corr": SCORES})).correct.tolist() == RIGHT


def test_pressing_no_key_may_be_an_answer(saved):
    go_no_go = {"k.keys": ["None", "space", "space", "None"], "k.corr": SCORES}
    with pytest.warns(jk.JndkitWarning, match="pressing no key is taken for an answer"):
        assert jk.read_trials(saved(go_no_go)).correct.tolist() == RIGHT


@pytest.mark.parametrize(("right_keys", "pressed"), [("ynny", "nnyy"), ("0110", "1100")])
def test_a_column_of_right_keys_does_not_outrank_psychopys_score(saved, right_keys, pressed):
    columns = {"correct": list(right_keys), "k.corr": SCORES}
    trials = jk.read_trials(saved(columns | {"k.keys": list(pressed)}))
    assert trials.correct.tolist() == RIGHT
    with pytest.raises(jk.InputError, match=r"disagrees with k\.corr"):
        jk.read_trials(saved(columns))
    assert jk.read_trials(saved(columns), {"correct": "k.corr"}).correct.tolist() == RIGHT


def test_right_keys_without_a_score_are_refused(saved):
    with pytest.raises(jk.InputError, match="may be the right key"):
        jk.read_trials(saved({"correct": list("ynny"), "response": list("nnyy")}))


def test_the_place_of_a_button_is_never_taken_for_an_answer(saved):
    buttons = {"trial_type": "image-button-response", "present": RIGHT, "response": [1, 0, 1, 0]}
    with pytest.raises(jk.InputError, match=r"row 2: .*place of the button"):
        jk.read_trials(saved(buttons))
    with pytest.raises(jk.InputError, match="place of the button"):
        jk.read_pairs(saved(buttons | {"reference": "wall"}), {"different": "response"})
    assert jk.read_trials(saved(buttons | {"correct": True})).response.tolist() == RIGHT
    own = jk.read_trials(saved(buttons | {"said_yes": SCORES}), {"response": "said_yes"})
    assert jk.read_trials(own).response.tolist() == RIGHT


@pytest.mark.parametrize(
    "aborted",
    [
        "",
        "participant,image,direction,scale,k.corr\n",
        "welcome.started,participant,\n1.5,p2,\n3.5,p2,\n",
        "image,direction,welcome.started,participant,\n,,1.5,p2,\nwall,d1,,p2,\n",
    ],
)
def test_an_aborted_session_does_not_stop_a_folder(saved, aborted):
    folder = saved({"k.corr": SCORES}).parent
    (folder / "p2.csv").write_text(aborted)
    with pytest.warns(jk.JndkitWarning, match=r"aborted session.*p2\.csv"):
        assert jk.read_trials(folder).correct.tolist() == RIGHT


def test_a_whole_session_with_a_misnamed_column_does_stop_it(saved):
    folder = saved({"correct": SCORES}).parent
    (folder / "p2.csv").write_text("image,direction,level,correct\nwall,d1,4,1\nwall,d1,8,1\n")
    with pytest.raises(jk.InputError, match=r"p2\.csv has no column scale"):
        jk.read_trials(folder)


@pytest.mark.parametrize(
    ("hits", "total", "mapping"),
    [
        ("n_correct", "n_total", None),
        ("nCorrect", "nTrials", None),
        ("correct", "total", None),
        ("k", "m", {"n_correct": "k", "n_total": "m"}),
    ],
)
def test_tallies_are_the_trials_that_they_count(saved, hits, total, mapping):
    file = saved({hits: [16, 21, 0, 40], total: [30, 30, 0, 40]})
    counted = jk.read_trials(file, mapping).groupby("scale").correct.agg(["sum", "size"])
    assert counted.reset_index().to_numpy().tolist() == [[4, 16, 30], [8, 21, 30], [32, 40, 40]]
    if mapping is None:
        assert jk.study.clean(dots_study([1]), file).answers.trials.tolist() == [100]


@pytest.mark.parametrize(
    ("columns", "words"),
    [
        ({"n_correct": 5}, "need a column n_total"),
        ({"n_correct": [1, 2, 3, 9], "n_total": 8}, "row 5: n_correct is '9'. Expected at most"),
        ({"n_correct": 0.75, "n_total": 8}, "no share or percentage"),
        ({"n_correct": 1, "n_total": 10**12}, "Expected 1 to 1,000,000"),
    ],
)
def test_bad_tallies_name_their_cause(saved, columns, words):
    with pytest.raises(jk.InputError, match=words):
        jk.read_trials(saved(columns))


def test_a_running_score_is_no_tally_and_frequencies_get_a_warning(saved):
    running = {"correct": SCORES, "n_correct": [0, 1, 1, 2], "n_total": 4}
    assert jk.read_trials(saved(running)).correct.tolist() == RIGHT
    with pytest.warns(jk.JndkitWarning, match="count may count several"):
        jk.read_trials(saved({"scale": [4, 4, 8, 8], "correct": SCORES, "count": [9, 11, 2, 18]}))


def test_names_of_rays_hold_in_any_spelling_and_ids_do_not(saved):
    names = {"image": ["café", "Café", "cafe\u0301", "CAFÉ"], "direction": ["d1", "D1"] * 2}
    trials = jk.read_trials(saved(names | {"correct": SCORES}))
    assert set(trials.image + trials.direction) == {"caféd1"}
    on_two_machines = {"participant": ["Zoë", "Zoe\u0308"] * 2, "correct": SCORES}
    assert set(jk.read_trials(saved(on_two_machines)).participant) == {"Zoë"}
    with pytest.warns(jk.JndkitWarning, match="different people: p1, P1"):
        trials = jk.read_trials(saved({"participant": ["p1", "P1"] * 2, "correct": SCORES}))
    assert trials.participant.nunique() == 2


@pytest.mark.parametrize(
    ("mapping", "words"),
    [
        ({"image": "cond", "direction": "cond"}, "'cond' cannot be both image and direction"),
        ({"image": "direction"}, "'direction' cannot be both direction and image"),
        ({"cond": "image", "other": "image"}, "makes image of both 'cond' and 'other'"),
    ],
)
def test_a_mapping_that_is_not_one_to_one_says_so(saved, mapping, words):
    with pytest.raises(jk.InputError, match=words):
        jk.read_trials(saved({"cond": "a", "other": "b", "correct": SCORES}), mapping)


def test_pairs_whose_column_means_same_get_a_warning():
    is_copy = np.arange(60) % 2 == 0
    pairs = pd.DataFrame({"participant": "a", "reference": "x", "same": is_copy})
    pairs["image"] = np.where(is_copy, "x", "y")
    with pytest.warns(jk.JndkitWarning, match="different from itself in 100%"):
        jk.read_pairs(pairs, {"different": "same"})
    assert jk.read_pairs(pairs.assign(different=~is_copy)).different.sum() == 30
