"""Several people, tabs, browsers and studies: no answer is lost or mixed, and nobody is stuck."""

import json
import shutil
from urllib.parse import parse_qs

import pytest
from browsing import adjust, begin, press, screen, trial
from conftest import edit
from fastapi.responses import HTMLResponse

import jndkit as jk
from jndkit.experiment import write_standalone
from jndkit.study import new_study


@pytest.fixture
def short(own_study_template, tmp_path):
    """Three trials, and no guards."""
    directions = ["S_Red_Box", "M_RGB_Box", "X_RGB_Box"]
    picture = own_study_template / "images" / "wall.png"
    study = new_study(tmp_path / "short", [picture], directions=directions)
    edit(study, practice=False, steps_per_second=60, trials=0, contact="lab@example.org")
    return study


def text(page):
    return page.inner_text(".jnd")


def scales(study):
    return jk.load_study(study).responses.groupby("participant").scale.agg(list).to_dict()


def keep(download, study):
    download.save_as(study / "responses" / f"{id(download)}-{download.suggested_filename}")
    return download.suggested_filename


def test_people_who_share_a_lab_machine_stay_apart(short, visit):
    url = write_standalone(short).as_uri()
    assert (short / "responses").is_dir()
    first = visit(url)
    screen(first, "consent")
    press(first, "Enter")
    assert "enter your participant id" in text(first)
    begin(first, name="李")
    adjust(first, [1, 2], 1)
    trial(first, 3)
    screen(first, "trial", "trial_stand_alone")

    second, files = visit(url, beside=first), []
    second.on("download", lambda download: files.append(download))
    screen(second, "who")
    with second.expect_download():
        second.click("button[name=save]")
    second.click("button[name=new]")
    second.fill("input", "王")
    press(second, "Enter")
    screen(second, "instructions")
    press(second, "Enter")
    with second.expect_download():
        adjust(second, [1, 2, 3], 2)
    second.reload()
    screen(second, "done")
    second.click("button[name=next]")
    second.click("button[name=new]")
    second.fill("input", "王")
    press(second, "Enter")
    assert "This id has taken part" in text(second)
    screen(second, "consent", "id_taken")

    second.goto(url)
    second.get_by_text("Continue as 李").click()
    with second.expect_download():
        adjust(second, [3], 3)
    adjust(first, [3], 4)
    assert "open in another tab" in text(first)
    names = [keep(download, short) for download in files]
    assert names == ["answers-李.csv", "answers-王.csv", "answers-李.csv"]
    assert scales(short) == {"李": [1, 1, 3], "王": [2, 2, 2]}
    listed = visit(f"{url}#saved", beside=first)
    screen(listed, "who", "saved")
    assert text(listed).count("3 of 3 trials") == 2
    listed.on("dialog", lambda dialog: dialog.accept())
    with listed.expect_navigation():
        listed.locator("button[name=delete]").first.click()
    screen(listed, "who")
    assert "王" in text(listed) and "李" not in text(listed)

    edit(short, seed=5)
    with pytest.raises(jk.InputError, match="people have already seen these stimuli"):
        write_standalone(short)


def test_each_study_has_storage_of_its_own(short, tmp_path, visit):
    edit(short, trials=1)
    page = visit(write_standalone(short).as_uri())
    begin(page, name="P1")
    adjust(page, [1])
    trial(page, 2)
    main = shutil.copytree(short, tmp_path / "main")
    edit(short, trials=2)
    for study in (main, short):
        other = visit(write_standalone(study).as_uri(), beside=page)
        begin(other, name="P1")
        trial(other, 1)


def test_what_the_first_releases_page_stored_can_go_on(short, visit):
    page, study = visit(write_standalone(short).as_uri()), jk.load_study(short)
    order = [[*key, list(study.rays).index(key) + 1] for key in study.rays]
    row = {"participant": "old", "image": "wall", "direction": "S_Red_Box", "scale": 9}
    person = {"id": "old", "order": order, "answers": [row | {"gave_up": False, "trial": 1}]}
    stored = json.dumps({"current": "old", "people": [person]})
    key = f"jndkit {study.stimuli_hash} stand-alone"
    page.evaluate("([key, value]) => localStorage.setItem(key, value)", [key, stored])
    page.reload()
    page.get_by_text("Continue as old").click()
    with page.expect_download() as download:
        adjust(page, [2, 3])
    keep(download.value, short)
    assert scales(short) == {"old": [9, 2, 2]}


def test_refused_storage_gets_a_warning_and_the_run_goes_on(short, visit):
    refuse = "Storage.prototype.setItem = () => { throw new Error('refused') }"
    page = visit(write_standalone(short).as_uri(), script=refuse)
    screen(page, "consent", "no_storage")
    assert "does not store your progress" in text(page)
    begin(page, name="P1")
    with page.expect_download() as download:
        adjust(page, [1, 2, 3])
    keep(download.value, short)
    assert scales(short) == {"P1": [2, 2, 2]}


def test_a_second_tab_and_a_second_person_on_a_link_without_an_id(short, host, visit):
    first = visit(url := host(short).url)
    begin(first)
    trial(first, 1)
    second = visit(url, beside=first)
    screen(second, "who", "who_served")
    second.click("button[name=continue]")
    adjust(second, [1], 1)
    trial(second, 2)
    adjust(first, [1], 4)
    screen(first, "error", "other_tab")
    assert "This study is open in another tab" in text(first)
    adjust(second, [2, 3], 1)
    screen(second, "done")

    third = visit(url, beside=first)
    screen(third, "who")
    assert second.inner_text(".jnd-code") not in text(third)
    third.click("button[name=new]")
    begin(third)
    adjust(third, [1])
    trial(third, 2)
    second.reload()
    screen(second, "done")
    assert sorted(scales(short).values()) == [[1, 1, 1], [2]]


def test_an_answer_outlives_a_hang_a_restart_and_a_reload(short, host, visit):
    server = host(short)
    page = visit(url := f"{server.url}?workerId=W1")
    begin(page)
    trial(page, 1)
    page.route("**/api/trials/1", lambda route: None)  # no reply, as from a server that hangs
    adjust(page, [1], 4)
    page.get_by_text("The server or the line is slow").wait_for()
    screen(page, "waiting")
    server.stop()
    page.goto("about:blank")
    page.unroute("**/api/trials/1")
    edit(short, completion_code="OLD")
    server = host(short, server.port)
    page.goto(url)
    trial(page, 2)

    server.stop()
    adjust(page, [2], 3)
    page.get_by_text("The server does not answer").wait_for()
    edit(short, completion_code="NEW")
    host(short, server.port)
    adjust(page, [3], 1)
    screen(page, "done")
    assert page.inner_text(".jnd-code") == "NEW" and scales(short) == {"W1": [4, 3, 1]}


def test_refusals_come_before_consent_and_an_id_can_be_released(short, host, visit):
    edit(short, max_participants=1, decline_url="https://example.org/returned")
    server = host(short)
    page = visit(url := f"{server.url}?PROLIFIC_PID={'5f' * 12}")
    page.click("button[name=decline]")
    screen(page, "declined")
    assert page.get_attribute(".jnd a", "href") == "https://example.org/returned"
    assert page.evaluate("localStorage.length + sessionStorage.length") == 0
    status = visit(server.status)
    assert "0 started" in text(status)
    page.click("button[name=back]")
    begin(page)
    adjust(page, [1], 4)
    trial(page, 2)

    other = visit(f"{server.url}?PROLIFIC_PID=late")
    screen(other, "error", "full")
    assert "This study is full" in text(other)
    other.goto(url)
    screen(other, "error", "taken")
    assert "already started" in text(other) and "lab@example.org" in text(other)
    status.get_by_text("Refresh").click()
    status.get_by_role("button", name="Release").click()
    status.get_by_role("cell", name="released").wait_for()
    other.reload()
    other.click("button[name=agree]")
    adjust(other, [2, 3])
    screen(other, "done")
    assert scales(short) == {"5f" * 12: [4, 2, 2]}
    status.reload()
    status.evaluate("document.querySelector('.jnd').dataset.screen = 'status'")
    screen(status, "status")
    assert status.input_value("textarea") == "5f" * 12
    assert status.locator("td").first.bounding_box()["height"] < 35


def test_the_whole_run_in_a_cross_site_frame_as_on_mturk(short, host, visit):
    query = "workerId=W1&turkSubmitTo=https://www.mturk.com&assignmentId="
    inner = f"{host(short).url}?{query}"

    async def platform(scope, receive, send):
        if scope["type"] == "http":
            frame = f'<iframe src="{inner}{scope["path"][1:]}" width="1300" height="600"></iframe>'
            await HTMLResponse(f"<button>Report this task</button><br>{frame}")(
                scope, receive, send
            )

    outer = f"http://localhost:{host(platform).port}/"
    page = visit(f"{outer}first")
    begin(frame := page.frames[1])
    adjust(frame, [1])
    trial(frame, 2)

    page.goto(f"{outer}second")
    trial(frame := page.frames[1], 2)
    page.get_by_text("Report this task").click()
    frame.get_by_text("Click here to use the keyboard").wait_for()
    screen(frame, "trial", "frame_without_keys")
    frame.click("button[name=less]")
    frame.get_by_text("Click here to use the keyboard").wait_for(state="hidden")
    adjust(frame, [2, 3])
    screen(frame, "done", "done_in_frame")
    # The form is read here, and never sent.
    fields = frame.evaluate("new URLSearchParams(new FormData(document.forms[0])).toString()")
    assert parse_qs(fields)["assignmentId"] == ["second"] and scales(short) == {"W1": [2, 2, 2]}
