"""Forced choice and the screen's measurement, in real browsers."""

import json
import math
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browsing import HURRY, begin, jupyterlab, press, screen, trial
from cells import run_cells
from conftest import edit, jndkit_here
from PIL import Image
from websocket import create_connection

import jndkit as jk
from jndkit.experiment import write_standalone
from jndkit.experiment.staircase import next_scale
from jndkit.study import new_study

OBSERVER = (Path(__file__).parent / "observer.js").read_text()
THRESHOLDS = {"M_RGB_Box": 24, "X_RGB_Box": 8}
CHANGED = {"M_RGB_Box": 8 * 12 * 3, "X_RGB_Box": 32 * 32 * 3}
KAPPA = 8 * CHANGED["X_RGB_Box"] / (24 * CHANGED["M_RGB_Box"])  # of the 1-norm


@pytest.fixture
def study(tmp_path):
    Image.new("RGB", (32, 32), (100, 100, 100)).save(file := tmp_path / "wall.png")
    return new_study(tmp_path / "choice", [file], directions=[*THRESHOLDS], task="forced-choice")


def observer(seed, name="", stop_at=-1):
    thresholds = {CHANGED[direction]: value for direction, value in THRESHOLDS.items()}
    return {"thresholds": thresholds, "seed": seed, "id": name, "stopAt": stop_at}


def uncomment(study, key, value):
    file = study / "study.toml"
    file.write_text(file.read_text().replace(f"# {key} =", f"{key} ="))
    edit(study, **{key: value})


def test_an_observer_is_recovered_through_each_of_the_three_routes(study, tmp_path, host, visit):
    edit(study, magnification=4)
    page = visit(f"{host(study).url}?participant=served")
    assert page.evaluate(OBSERVER, observer(1, stop_at=30)) == "trial"
    page.reload()
    assert page.evaluate(OBSERVER, observer(1)) == "done"

    page = visit(write_standalone(study).as_uri())
    assert page.evaluate(OBSERVER, observer(2, "file", stop_at=30)) == "trial"
    page.reload()
    with page.expect_download() as download:
        assert page.evaluate(OBSERVER, observer(2)) == "done"
    download.value.save_as(study / "responses" / "file.csv")

    code = f"""import jndkit as jk
from jndkit.experiment import Experiment
panel = Experiment(jk.load_study({str(study)!r}), participant="widget")
panel.observe(lambda _: panel.finished and panel.save({str(study / "responses")!r}), "_answers")
panel"""
    cell = {"cell_type": "code", "source": code, "metadata": {}, "outputs": []}
    kernel = {"kernelspec": {"name": "jndkit", "display_name": "jndkit"}}
    notebook = {"cells": [cell | {"execution_count": None}], "metadata": kernel, "nbformat": 4}
    with jupyterlab(tmp_path, notebook | {"nbformat_minor": 4}, visit) as page:
        screen(page, "consent", "widget_consent")
        page.add_script_tag(content=HURRY)
        assert page.evaluate(OBSERVER, observer(3, stop_at=3)) == "trial"
        screen(page, "trial", "widget_choice")
        assert page.evaluate(OBSERVER, observer(3)) == "done"
        page.get_by_text("95% interval").wait_for()
        screen(page, "done", "widget_choice_done")
        page.wait_for_function(
            "jupyterapp.shell.currentWidget.sessionContext.kernelDisplayStatus === 'idle'"
        )

    trials = jk.read_trials(jndkit_here("export", study).strip())
    assert trials.groupby("participant").size().to_dict() == {
        "file": 88,
        "served": 88,
        "widget": 88,
    }
    for _, rows in trials[trials.direction != "guard"].groupby(["participant", "direction"]):
        assert rows.scale.tolist() == [next_scale(rows.correct[:n], 128) for n in range(40)]
        assert set(rows.zoom) == {4} and set(rows.changed) == {"left", "right"}
    for name, rows in trials.groupby("participant"):
        [row] = jk.evaluate(study, rows, "l1").kappa.query("estimator == 'lognormal'").itertuples()
        print(name, row.kappa, row.ci_low, row.ci_high)
        assert row.ci_low < KAPPA < row.ci_high < 2.5 * KAPPA

    for stage in ("01b", 2, 4):
        run_cells(stage, study=study, measures="l1", out=tmp_path / "out")
    tables = tmp_path / "out" / "choice" / "tables"
    fitted = pd.read_csv(tables / "answers.csv")
    error = 20 * np.log10(fitted.scale / fitted.direction.map(THRESHOLDS))
    print(
        fitted[["participant", "scale", "standard_error_db"]], pd.read_csv(tables / "kappa.csv").T
    )
    assert len(fitted) == 6 and (error.abs() < 1.96 * fitted.standard_error_db).all()
    kappa = pd.read_csv(tables / "kappa.csv")
    assert ((kappa.ci_low < KAPPA) & (kappa.ci_high > KAPPA)).all()
    assert (tables.parent / "figures" / "psychometric.png").exists()


def test_practice_gives_feedback_and_no_trial_gives_its_answer_away(study, host, visit):
    edit(study, pairs=[["wall", "M_RGB_Box", 50], ["wall", "X_RGB_Box", 3]], repeats=12, trials=0)
    page = visit(host(study).url)
    replies = []
    page.on("response", lambda reply: "/api/trials/" in reply.url and replies.append(reply))
    begin(page)
    for _ in range(4):
        page.wait_for_selector(".jnd[data-screen=practice]:not([data-busy])")
        screen(page, "practice", "practice_of_choice")
        differs = page.evaluate("""() => {
          const [left, original] = document.querySelectorAll("canvas");
          return left.toDataURL() !== original.toDataURL();
        }""")
        page.click("button[name=left]")
        screen(page, "feedback")
        assert page.inner_text(".jnd-hint").startswith("Correct" if differs else "Wrong")
        press(page, "Enter")
    page.click("button[name=start]")
    markup = set()
    for number in range(1, 25):
        trial(page, number)
        page.wait_for_selector(".jnd:not([data-busy])")
        markup.add(page.inner_html(".jnd").replace(f"Trial {number} ", ""))
        press(page, "ArrowLeft")
    screen(page, "done")
    trials = jk.load_study(study).responses
    assert len(markup) == 1 and set(trials.changed) == {"left", "right"}
    assert trials.correct.tolist() == (trials.changed == "left").tolist()
    assert trials.groupby("direction").scale.agg(list).tolist() == [[50] * 12, [3] * 12]
    states = [reply.json() for reply in replies if reply.request.method == "PUT"]
    assert states[:-1] == [{"next": number} for number in range(2, 25)]


BLIND_SPOT = """async (offset) => {
  while (document.querySelector("[data-screen=blind-spot]")) {
    const [dot, square] = document.querySelectorAll(".jnd-track div");
    if (square.getBoundingClientRect().x - dot.getBoundingClientRect().x >= offset) {
      document.dispatchEvent(new KeyboardEvent("keydown", { key: " " }));
    }
    await new Promise((done) => setTimeout(done, 4));
  }
}"""
# A clock that only frames move, so that a slow machine cannot make the observer late.
FRAME_CLOCK = """{
  let now = 0;
  performance.now = () => now;
  window.requestAnimationFrame = (then) => setTimeout(() => then((now += 40)), 290);
}"""


def test_the_card_and_the_blind_spot_give_pixels_per_degree(study, host, visit):
    edit(study, measure_screen=True, practice=False)
    url = f"{host(study).url}?participant="
    page = visit(f"{url}measured", script=FRAME_CLOCK, device_scale_factor=2)
    page.click("button[name=agree]")
    screen(page, "card")
    press(page, "Enter")
    assert "Adjust the blue card first" in page.inner_text(".jnd-hint")
    page.fill("input[type=range]", "426")
    page.click(".jnd-card")
    press(page, "ArrowRight", 2)  # 428 CSS pixels for 8.56 cm: 50 a centimetre
    press(page, "Enter")
    for distance in (14, 40):  # nobody sits at 14 cm, so that is asked again
        screen(page, "distance")
        press(page, "Enter")
        screen(page, "blind-spot")
        page.evaluate(BLIND_SPOT, 50 * distance * math.tan(math.radians(13.5)))
    page.click("button[name=start]")
    trial(page, 1)
    page.reload()
    assert page.evaluate(OBSERVER, observer(1, stop_at=3)) == "trial"

    page = visit(f"{url}skipped")
    page.click("button[name=agree]")
    page.click("button[name=skip]")
    assert page.evaluate(OBSERVER, observer(1, stop_at=2)) == "trial"
    rows = jk.load_study(study).responses.groupby("participant").last()
    assert rows.distance_cm["measured"] == pytest.approx(40, abs=1)
    expected = 50 * 40 * math.tan(math.radians(1))
    assert rows.pixels_per_degree["measured"] == pytest.approx(expected, rel=0.03)
    assert np.isnan(rows.pixels_per_degree["skipped"]) and set(rows.gamut) == {"srgb"}


def test_a_size_in_degrees_at_a_stated_distance(study, host, visit):
    edit(study, practice=False, trials_per_ray=2, trials=1)
    uncomment(study, "distance_cm", 57.3)  # so a degree is a centimetre
    uncomment(study, "width_degrees", 6)
    page = visit(host(study).url)
    page.click("button[name=agree]")
    page.fill("input[type=range]", "800")
    page.click("button[name=done]")
    page.get_by_text("Sit closer, and measure again").click()
    page.fill("input[type=range]", "428")
    page.click("button[name=done]")
    assert page.evaluate(OBSERVER, observer(1, stop_at=1)) == "trial"
    screen(page, "trial", "six_degrees")
    assert page.evaluate(OBSERVER, observer(1)) == "done"
    rows = jk.load_study(study).responses.groupby("image").last()
    assert rows.zoom.to_dict() == {"guard": 1, "wall": round(6 * 50 / 32)}
    assert rows.pixels_per_degree["wall"] == pytest.approx(50 / 9, rel=0.002)


@pytest.fixture
def firefox(tmp_path):
    """Debian's Firefox, which Playwright cannot drive, through WebDriver BiDi."""
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program and not os.environ.get("JNDKIT_REQUIRE_BROWSER"):
        pytest.skip("no Firefox on the PATH")
    (profile := tmp_path / "profile").mkdir()
    # Without name look-ups, Firefox cannot reach its own services.
    settings = {"network.dns.disabled": True, "network.proxy.type": 0}
    settings |= {"browser.download.folderList": 2, "browser.download.dir": str(tmp_path / "saved")}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    environment = os.environ | {"HOME": str(tmp_path)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address = next(line for line in process.stderr if "BiDi listening" in line).split()[-1]
            link = create_connection(
                f"{address}/session", 120, suppress_origin=True, http_no_proxy=["127.0.0.1"]
            )

            def call(method, **parameters):
                link.send(json.dumps({"id": 1, "method": method, "params": parameters}))
                reply = json.loads(link.recv())
                assert reply["type"] == "success", reply
                return reply["result"]

            call("session.new", capabilities={})
            yield call
            link.close()
        finally:
            process.terminate()


@pytest.mark.browser
def test_both_tasks_in_firefox(study, brisk, host, firefox):
    tab = firefox("browsingContext.create", type="tab")["context"]
    firefox("browsingContext.setViewport", context=tab, viewport={"width": 1366, "height": 657})

    def run(code):
        reply = firefox(
            "script.evaluate", expression=code, target={"context": tab}, awaitPromise=True
        )
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def go(url):
        firefox("browsingContext.navigate", context=tab, url=url, wait="complete")
        run(HURRY)

    def keys(*names):
        actions = [{"type": kind, "value": key} for key in names for kind in ("keyDown", "keyUp")]
        typing = [{"type": "key", "id": "keys", "actions": actions}]
        firefox("input.performActions", context=tab, actions=typing)

    def until(condition):
        pause = "await new Promise((done) => setTimeout(done, 5))"
        run(f"(async () => {{ while (!({condition})) {pause} }})()")

    edit(study, trials_per_ray=4, trials=2)
    for name, url in [("", host(study).url), ("file", write_standalone(study).as_uri())]:
        go(url)
        assert run(f"({OBSERVER})({json.dumps(observer(1, name, stop_at=5))})") == "trial"
        firefox("browsingContext.reload", context=tab, wait="complete")
        run(HURRY)
        assert run(f"({OBSERVER})({json.dumps(observer(1))})") == "done"
    served = jk.load_study(study).responses

    go(host(brisk).url)
    enter, right = "\ue007", "\ue014"
    for name in ("consent", "instructions"):
        until(f"document.querySelector('[data-screen={name}]')")
        keys(enter)
    for number in range(1, 11):
        until(f"document.body.textContent.includes('Trial {number} of')")
        for _ in range(2):
            keys(right)
            until("!document.querySelector('[data-busy]')")
        keys(enter)
    until("document.querySelector('[data-screen=done]')")
    assert jk.load_study(brisk).responses.scale.tolist() == [2] * 10
    saved = jk.read_trials(study.parent / "saved" / "answers-file.csv")
    assert len(served) == 10 and served.scale.tolist() == saved.scale.tolist()
    assert served.correct.tolist() == saved.correct.tolist() and served.correct.mean() > 0.7
