"""The method of adjustment in headless Chromium."""

import io
import json

import numpy as np
import pytest
from browsing import (
    CHROMIUM,
    HURRY,
    LAPTOP,
    adjust,
    begin,
    canvas,
    jupyterlab,
    press,
    screen,
    trial,
)
from conftest import NETWORK, ROOT, edit, jndkit_here
from PIL import Image

import jndkit as jk
from jndkit.experiment import write_standalone
from jndkit.reporting import Run
from jndkit.reporting.folder import records
from jndkit.study import new_study


def test_a_whole_34_trial_run_gives_the_expected_kappa(tmp_path, host, visit, small_photos):
    eyes = [f"--eyes={eye}" for eye in ("panda=17,49", "macaw=28,18", "cat=29,38")]
    folder = tmp_path / "paper"
    jndkit_here("new", folder, *small_photos, *eyes, "--network", NETWORK)
    server = host(folder)
    edit(folder, steps_per_second=60, completion_url=f"{server.url}client.css?cc={{code}}")
    server.stop()
    server, study = host(folder, server.port), jk.load_study(folder)
    page = visit(f"{server.url}?PROLIFIC_PID=007&STUDY_ID=s")
    begin(page, practice=True)
    chosen = {"guard": 20, "S_Red_Box": 8, "S_Red_Dot": 9, "X_RGB_Box": 5, "FGSM": 4, "PGD": 4}
    for number, image, direction in study.trials().itertuples(index=False):
        if number == 12:
            page.reload()
        trial(page, number)
        assert direction not in page.content()
        scale = chosen.get(direction, 3)
        press(page, "ArrowRight", scale)
        if image != "macaw":
            assert np.array_equal(canvas(page), study.ray(image, direction).at(scale))
        press(page, "Enter")
    screen(page, "done")
    code = page.inner_text(".jnd-code")
    assert "in 15 seconds" in page.inner_text(".jnd-stage")
    page.click("button[name=leave]")
    page.wait_for_url(f"**/client.css?cc={code}")

    table = jk.read_responses(jndkit_here("export", folder).strip())
    assert (
        len(table) == 34
        and set(table.participant) == {"007"}
        and set(table.completion_code) == {code}
    )
    with pytest.warns(jk.JndkitWarning, match="One participant"):
        kappa = jk.evaluate(study, table, "l1,l2").kappa.groupby("measure").kappa
    assert kappa.min().tolist() == pytest.approx([5 / 8 * 30_000, 5 / 8 * 30_000**0.5])
    assert kappa.max().tolist() == pytest.approx(kappa.min().tolist())
    status = visit(server.status)
    assert "34 of 34\tpassed" in status.inner_text("table")


def test_stand_alone_file_draws_every_kind_of_ray_resumes_and_saves_a_csv(brisk, visit):
    study, page = jk.load_study(brisk), visit(write_standalone(brisk).as_uri())
    begin(page, name='=Zoë, "B"')
    for number, image, direction in study.trials().itertuples(index=False):
        if number == 4:
            page.reload()
        trial(page, number)
        ray = study.ray(image, direction)
        for scale in range({"guard": 20, "blur": 12}.get(direction, 7) + 1):
            press(page, "ArrowRight", scale > 0)
            assert np.array_equal(canvas(page), ray.at(scale))
        if direction == "blur":
            page.click("button[name=more]")
            assert "as far as it goes" in page.inner_text(".jnd-hint")
            screen(page, "trial", "end_of_ray")
            page.click("button[name=give-up]")
        else:
            page.click("button[name=submit]")
    screen(page, "done", "done_stand_alone")
    with page.expect_download() as download:
        page.click("button[name=save]")
    download.value.save_as(brisk / "responses" / download.value.suggested_filename)
    table = study.responses.set_index("direction")
    assert set(table.participant) == {'=Zoë, "B"'} and set(table.stimuli_hash) == {
        study.stimuli_hash
    }
    assert (
        table.loc["blur", ["scale", "gave_up"]].tolist() == [12, True] and table.gave_up.sum() == 1
    )
    page.click("button[name=next]")
    screen(page, "consent")


def test_held_keys_going_back_and_giving_up_early(brisk, host, visit):
    edit(brisk, steps_per_second=10)
    study, page = jk.load_study(brisk), visit(host(brisk).url, hurry=False)
    begin(page)
    trial(page, 1)
    page.evaluate("""async () => {
      const held = { key: "ArrowRight", repeat: true };
      for (let i = 0; i < 120; i++) {
        document.dispatchEvent(new KeyboardEvent("keydown", held));
        await new Promise((done) => setTimeout(done, 5));
      }
    }""")
    page.wait_for_selector(".jnd:not([data-busy])")
    page.keyboard.down("Enter")
    trial(page, 2)
    press(page, "ArrowRight", 3)
    for _ in range(5):
        page.keyboard.down("Enter")  # still held, so these are repeats
    page.keyboard.up("Enter")
    press(page, "ArrowLeft")
    press(page, "Home")
    assert np.array_equal(canvas(page), study.ray(*study.trials().iloc[1, 1:]).origin)
    press(page, "Enter")
    assert "This is the original" in page.inner_text(".jnd-hint")
    page.click("button[name=give-up]")
    page.click("button[name=really-give-up]")
    trial(page, 3)

    held, undone = study.responses.itertuples()
    times, scales = np.array(json.loads(held.path)).T
    assert scales.tolist() == list(range(int(held.scale) + 1)) and 1 < held.scale < 120
    assert np.diff(times[1:]).min() >= 98
    assert [scale for _, scale in json.loads(undone.path)] == [0, 1, 2, 3, 2, 0]
    assert (undone.gave_up, undone.scale, undone.largest_scale) == (True, 3, 3)


@pytest.mark.parametrize(
    ("ratio", "zoom"), [(1, 1), (1.25, 1), (1.5, 1), (1.75, 2), (2, 2), (0.8, 1)]
)
def test_each_image_pixel_covers_whole_device_pixels(brisk, host, browser, ratio, zoom):
    # A real scale factor, as page zoom sets. Playwright's emulated one lays out differently.
    flags = [f"--force-device-scale-factor={ratio}", "--window-size=1001,801", "--disable-gpu"]
    scaled = browser.browser_type.launch(executable_path=CHROMIUM, args=flags)
    study, page = jk.load_study(brisk), scaled.new_page(no_viewport=True)
    page.goto(host(brisk).url)
    begin(page)
    trial(page, 1)
    press(page, "ArrowRight", 2)
    shown = np.array(Image.open(io.BytesIO(page.screenshot())).convert("RGB"))
    expected = study.ray(*study.trials().iloc[0, 1:]).at(2).repeat(zoom, 0).repeat(zoom, 1)
    box = page.locator("canvas").bounding_box()
    top, left = round(box["y"] * ratio), round(box["x"] * ratio)
    assert np.array_equal(
        shown[top : top + expected.shape[0], left : left + expected.shape[1]], expected
    )
    press(page, "Enter")
    trial(page, 2)
    scaled.close()
    assert study.responses.loc[0, ["pixel_ratio", "zoom"]].tolist() == pytest.approx([ratio, zoom])


def test_small_screens_are_turned_away_and_texts_stay_text(brisk, host, visit):
    (brisk / "consent.txt").write_text("<b>Café</b> study.", encoding="cp1252")
    page = visit(host(brisk).url, viewport={"width": 390, "height": 700})
    page.get_by_text("This screen is too small").wait_for()
    screen(page, "consent", "too_small")
    assert not page.is_visible("button[name=agree]")
    page.set_viewport_size({"width": 1000, "height": 700})
    page.get_by_text("<b>Café</b> study.").wait_for()


def test_slips_of_the_hand_record_nothing(brisk, host, visit):
    study, page = jk.load_study(brisk), visit(host(brisk).url, hurry=False)
    begin(page)
    trial(page, 1)
    page.dblclick("button[name=give-up]")
    screen(page, "trial", "giving_up")
    page.focus("button[name=give-up]")
    press(page, "ArrowRight", 2)
    press(page, "Enter")

    trial(page, 2)
    press(page, "ArrowRight", 3)
    page.evaluate("""() => ["Home", "Enter"].forEach(
      (key) => document.dispatchEvent(new KeyboardEvent("keydown", { key })))""")
    page.wait_for_selector(".jnd[data-screen=trial]:not([data-busy])")
    page.hover("button[name=more]")
    page.mouse.down()
    ray = study.ray(*study.trials().iloc[1, 1:])
    while canvas(page).tobytes() in (ray.at(0).tobytes(), ray.at(1).tobytes()):
        assert page.evaluate("performance.now()") < 60_000
    page.mouse.up()
    press(page, "Enter")
    trial(page, 3)
    first, second = study.responses.itertuples()
    assert (first.scale, first.gave_up) == (2, False)
    steps = [scale for _, scale in json.loads(second.path)]
    assert steps[:7] == [0, 1, 2, 3, 0, 1, 2] and second.scale == steps[-1]


def test_the_pages_before_the_trials(own_study, host, visit):
    wrapped = "A line that an editor has broken, because it had grown past seventy letters\nends."
    text = f"Lab of Vision\nroom 4\n\n{wrapped}\n\n" + "Long.\n\n" * 40
    (own_study / "consent.txt").write_text(text)
    (own_study / "instructions.txt").write_text(text)
    page = visit(host(own_study).url)
    screen(page, "consent", "long_consent")
    assert "Vision\nroom 4" in (shown := page.inner_text(".jnd-stage")) and "letters ends" in shown
    page.click("button[name=agree]")
    screen(page, "instructions", "long_instructions")
    assert page.evaluate("scrollY") == 0
    press(page, "Enter")
    for keys, words in ([], "You did not step back"), (["ArrowLeft"], "You stepped back"):
        screen(page, "practice")
        for key in ["ArrowRight", "ArrowRight", *keys]:
            press(page, key)
        assert "Step back" in page.inner_text(".jnd-hint")
        press(page, "Enter")
        screen(page, "ready")
        assert words in page.inner_text(".jnd-stage")
        page.click(f"button[name={'start' if keys else 'again'}]")
    trial(page, 1)
    page.reload()
    trial(page, 1)  # and not the practice again


@pytest.mark.parametrize("task", ["adjustment", "forced-choice"])
def test_the_largest_pictures_fit_a_laptop_at_any_usual_zoom(tmp_path, cat, host, visit, task):
    Image.fromarray(cat).resize((600, 600)).save(tmp_path / "large.png")
    with pytest.warns(jk.JndkitWarning, match="shrunk"):
        study = new_study(
            tmp_path / "s", [tmp_path / "large.png"], directions=["X_RGB_Box"], task=task
        )
    edit(study, practice=False, trials=0)
    url = host(study).url
    for zoom in (1, 1.25, 1.5):
        window = {side: int(pixels / zoom) for side, pixels in LAPTOP.items()}
        page = visit(url, viewport=window, device_scale_factor=zoom)
        begin(page)
        trial(page, 1)
        screen(page, "trial", f"largest_{task}_{zoom}")
        page_size = page.evaluate("[document.body.scrollWidth, document.body.scrollHeight]")
        assert page_size == list(window.values())
    page.set_viewport_size({"width": 683, "height": 328})
    assert "zoom out" in page.get_by_text("Enlarge the window").inner_text()


def test_notebook_09_in_a_real_jupyterlab(tmp_path, visit):
    notebook = json.loads((ROOT / "notebooks" / "09_run_an_experiment.ipynb").read_text())
    sources = ["".join(cell["source"]) for cell in notebook["cells"]]
    notebook["cells"] = notebook["cells"][: ["panel.save" in s for s in sources].index(True) + 1]
    run = "(name) => { jupyterapp.commands.execute(`notebook:${name}`) }"
    with jupyterlab(tmp_path, notebook, visit) as page:
        page.get_by_text("Finish the trials above").last.wait_for(state="attached")
        assert "Warning" not in page.text_content(".jp-Notebook")  # so no network was loaded
        page.add_script_tag(content=HURRY)
        first = page.locator(".jnd").first
        assert "recruiting" not in first.text_content() and "Try it" in first.text_content()
        for name in ("agree", "start"):
            first.locator(f"button[name={name}]").click()
        screen(page, "practice")
        page.locator(".jp-MarkdownCell", has_text="Take it yourself").click()
        assert first.get_by_text("Click here to use the keyboard").is_visible()
        screen(page, "practice", "widget_without_keys")
        first.locator("button[name=more]").click()
        assert not first.get_by_text("Click here to use the keyboard").is_visible()
        press(page, "Enter")
        screen(page, "ready")
        press(page, "Enter")
        adjust(page, range(1, 6), 3)
        page.get_by_text("Your kappa", exact=True).wait_for()
        screen(page, "done", "widget_done")
        assert f"cat\tl1\t{268_203 / 288:.0f}" in page.inner_text(".jnd-summary")

        page.evaluate("() => { jupyterapp.shell.currentWidget.content.activeCellIndex = 99 }")
        page.evaluate(run, "run-cell")
        page.get_by_text("Your answers by adjustment.").nth(1).wait_for(state="attached")
        record = records(tmp_path / "results" / "experiment")["09_run_an_experiment"]
        [kept] = [item for item in record.items if item["kind"] == "table"]
        assert kept["cell"] == notebook["cells"][-1]["id"] and kept["execution"]
        page.evaluate(run, "run-all-cells")
        page.wait_for_function("!document.querySelector('.jnd[data-screen=done]')")
        page.wait_for_function("document.querySelectorAll('.jnd[data-screen=consent]').length == 2")
    [saved] = (tmp_path / "results" / "experiment" / "my_answers").iterdir()
    assert jk.read_responses(saved).scale.tolist() == [3] * 5
    Run("09_run_an_experiment", "sen2020", tmp_path / "results", folder="experiment").finish()
    [moved] = (tmp_path / "results" / "experiment" / "replaced").iterdir()
    assert jk.read_responses(moved).scale.tolist() == [3] * 5
