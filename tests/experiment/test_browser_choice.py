"""Forced choice and the screen's measurement, in headless Chromium."""

import math

import numpy as np
import pandas as pd
import pytest
from browsing import LAPTOP, OBSERVER, agree, begin, click, press, screen, screenshot, text, trial
from cells import run_cells
from conftest import edit, jndkit_here
from studies import KAPPA_L1, THRESHOLDS, choice_study, observer

import jndkit as jk
from jndkit.experiment import write_standalone
from jndkit.experiment.staircase import next_scale

# Presses Space whenever the dot is this many CSS pixels from the square.
BLIND_SPOT = """async (offset) => {
  while (document.querySelector("[data-screen=blind-spot]")) {
    const [dot, square] = document.querySelectorAll(".jnd-track div");
    if (square.getBoundingClientRect().x - dot.getBoundingClientRect().x >= offset) {
      document.dispatchEvent(new KeyboardEvent("keydown", { key: " " }));
    }
    window.drawFrame();
    for (let turn = 0; turn < 10; turn++) await null;
  }
}"""
# A clock that only the observer moves, so that a slow machine cannot make it late.
FRAME_CLOCK = """{
  let now = 0;
  const waiting = [];
  performance.now = () => now;
  window.requestAnimationFrame = (then) => waiting.push(then);
  window.drawFrame = () => waiting.splice(0).forEach((then) => then((now += 40)));
}"""
SET_CARD = """(width) => {
  const slider = document.querySelector("input[type=range]");
  slider.value = width;
  slider.dispatchEvent(new Event("input"));
}"""
WIDE_ENOUGH = {"width": 1000, "height": 500}  # for three pictures of the practice


def uncomment(study, key, value):
    file = study / "study.toml"
    file.write_text(file.read_text().replace(f"# {key} =", f"{key} ="))
    edit(study, **{key: value})


def test_an_observer_is_recovered_on_a_server_and_without_one(tmp_path, host, visit):
    study = choice_study(tmp_path, magnification=4, practice=False)
    page = visit(f"{host(study).url}?participant=served")
    assert page.evaluate(OBSERVER, observer(1, stop_at=30)) == "trial"
    page.reload()
    assert page.evaluate(OBSERVER, observer(1)) == "done"

    page.goto(write_standalone(study).as_uri())
    assert page.evaluate(OBSERVER, observer(2, "file", stop_at=30)) == "trial"
    page.reload()
    with page.expect_download() as download:
        assert page.evaluate(OBSERVER, observer(2)) == "done"
    download.value.save_as(study / "responses" / "file.csv")

    trials = jk.read_trials(jndkit_here("export", study).strip())
    assert trials.groupby("participant").size().to_dict() == {"file": 88, "served": 88}
    for _, rows in trials[trials.direction != "guard"].groupby(["participant", "direction"]):
        assert rows.scale.tolist() == [next_scale(rows.correct[:n], 128) for n in range(40)]
        assert set(rows.zoom) == {4}
        assert set(rows.changed) == {"left", "right"}
    for _, rows in trials.groupby("participant"):
        [row] = jk.evaluate(study, rows, "l1").kappa.query("estimator == 'lognormal'").itertuples()
        assert row.ci_low < KAPPA_L1 < row.ci_high < 2.5 * KAPPA_L1

    for stage in ("01b", 2, 4):
        run_cells(stage, study=study, measures="l1", out=tmp_path / "out")
    tables = tmp_path / "out" / "choice" / "tables"
    fitted = pd.read_csv(tables / "answers.csv")
    error_db = 20 * np.log10(fitted.scale / fitted.direction.map(THRESHOLDS))
    assert len(fitted) == 4
    assert (error_db.abs() < 1.96 * fitted.standard_error_db).all()
    kappa = pd.read_csv(tables / "kappa.csv")
    assert ((kappa.ci_low < KAPPA_L1) & (kappa.ci_high > KAPPA_L1)).all()
    assert (tables.parent / "figures" / "psychometric.png").exists()


def test_practice_gives_feedback_and_no_trial_gives_its_answer_away(tmp_path, host, visit):
    pairs = [["wall", "M_RGB_Box", 50], ["wall", "X_RGB_Box", 3]]
    study = choice_study(tmp_path, pairs=pairs, repeats=12, trials=0)
    page = visit(host(study).url, viewport=WIDE_ENOUGH)
    replies = []
    page.on("response", lambda reply: replies.append(reply))
    begin(page)
    for _ in range(4):
        screen(page, "practice", "practice_of_choice")
        left_differs = page.evaluate("""() => {
          const [left, original] = document.querySelectorAll("canvas");
          return left.toDataURL() !== original.toDataURL();
        }""")
        click(page, "left")
        screen(page, "feedback")
        assert text(page, ".jnd-hint").startswith("Correct" if left_differs else "Wrong")
        press(page, "Enter")
    click(page, "start")
    markup = set()
    for number in range(1, 25):
        trial(page, number)
        screenshot(page, "trial_of_choice")
        markup.add(page.evaluate("document.body.innerHTML").replace(f"Trial {number} ", ""))
        page.keyboard.press("ArrowLeft")
    screen(page, "done")

    trials = jk.load_study(study).responses
    assert len(markup) == 1
    assert set(trials.changed) == {"left", "right"}
    assert trials.correct.tolist() == (trials.changed == "left").tolist()
    assert trials.groupby("direction").scale.agg(list).tolist() == [[50] * 12, [3] * 12]
    states = [reply.json() for reply in replies if reply.request.method == "PUT"]
    assert states[:-1] == [{"next": number} for number in range(2, 25)]


def test_the_card_and_the_blind_spot_give_pixels_per_degree(tmp_path, host, visit):
    study = choice_study(tmp_path, measure_screen=True, practice=False)
    url = f"{host(study).url}?participant="
    page = visit(f"{url}measured", script=FRAME_CLOCK, device_scale_factor=2)
    agree(page)
    screen(page, "card")
    press(page, "Enter")
    assert "Adjust the blue card first" in text(page)
    page.evaluate(SET_CARD, 426)
    press(page, "ArrowRight", 2)  # 428 CSS pixels for 8.56 cm: 50 a centimetre
    press(page, "Enter")
    screen(page, "distance")
    page.reload()  # the card's measurement is kept
    for distance in (14, 40):  # nobody sits at 14 cm, so that is asked again
        screen(page, "distance")
        click(page, "start")
        screen(page, "blind-spot")
        page.evaluate(BLIND_SPOT, 50 * distance * math.tan(math.radians(13.5)))
    screen(page, "instructions")
    click(page, "start")
    trial(page, 1)
    page.reload()
    assert page.evaluate(OBSERVER, observer(1, stop_at=3)) == "trial"

    page.goto(f"{url}skipped")
    agree(page)
    click(page, "skip")
    assert page.evaluate(OBSERVER, observer(1, stop_at=2)) == "trial"
    rows = jk.load_study(study).responses.groupby("participant").last()
    assert rows.distance_cm["measured"] == pytest.approx(40, abs=1)
    expected = 50 * 40 * math.tan(math.radians(1))
    assert rows.pixels_per_degree["measured"] == pytest.approx(expected, rel=0.03)
    assert np.isnan(rows.pixels_per_degree["skipped"])
    assert set(rows.gamut) == {"srgb"}


def test_a_size_in_degrees_at_a_stated_distance(tmp_path, cat, host, visit):
    study = choice_study(tmp_path, practice=False, trials_per_ray=2, trials=1, guard=cat)
    uncomment(study, "distance_cm", 57.3)  # so a degree is a centimetre
    uncomment(study, "width_degrees", 6)
    page = visit(host(study).url, viewport=LAPTOP)
    agree(page)
    screen(page, "card")
    page.evaluate(SET_CARD, 800)
    click(page, "done")
    with page.expect_navigation():
        click(page, "measure")
    screen(page, "card")
    page.evaluate(SET_CARD, 428)
    click(page, "done")
    assert page.evaluate(OBSERVER, observer(1, stop_at=1)) == "trial"
    screenshot(page, "six_degrees")
    assert page.evaluate(OBSERVER, observer(1)) == "done"
    rows = jk.load_study(study).responses.groupby("image").last()
    assert rows.zoom.to_dict() == {"guard": 1, "wall": round(6 * 50 / 32)}
    assert rows.pixels_per_degree["wall"] == pytest.approx(50 / 9, rel=0.002)
