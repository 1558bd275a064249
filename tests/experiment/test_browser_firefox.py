"""Both tasks, and the stand-alone page's real downloads, in Firefox."""

import json
import os
import subprocess
import time

import pytest
from browsing import HURRY, OBSERVER, UNTIL, installed, scales
from studies import choice_study, observer, short_study
from websocket import create_connection

import jndkit as jk
from jndkit.experiment import write_standalone

pytestmark = pytest.mark.browser

ENTER = "\ue007"  # WebDriver's names for these keys
RIGHT = "\ue014"
TAB = "\ue004"
SETTINGS = {
    # Without name look-ups, Firefox cannot reach its own services.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "browser.download.folderList": 2,  # into browser.download.dir
    "browser.download.alwaysOpenPanel": False,
    # Each further process costs a second or two.
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "browser.newtabpage.enabled": False,
    "browser.newtab.preload": False,
    "browser.startup.page": 0,
    "toolkit.cosmeticAnimations.enabled": False,
    "ui.prefersReducedMotion": 1,
    "layout.frame_rate": 10,
}


class Firefox:
    """Debian's Firefox, which Playwright cannot drive, through WebDriver BiDi."""

    def __init__(self, address, downloads):
        self.downloads = downloads
        self.link = create_connection(
            f"{address}/session", 120, suppress_origin=True, http_no_proxy=["127.0.0.1"]
        )
        self.call("session.new", capabilities={})
        self.call("script.addPreloadScript", functionDeclaration=f"() => {HURRY}")
        self.tab = self.call("browsingContext.create", type="tab")["context"]
        window = {"width": 1000, "height": 520}
        self.call("browsingContext.setViewport", context=self.tab, viewport=window)

    def call(self, method, **parameters):
        self.link.send(json.dumps({"id": 1, "method": method, "params": parameters}))
        reply = json.loads(self.link.recv())
        assert reply["type"] == "success", reply
        return reply["result"]

    def run(self, code):
        target = {"context": self.tab}
        reply = self.call(
            "script.evaluate",
            expression=code,
            target=target,
            awaitPromise=True,
            userActivation=True,
        )
        assert reply["type"] == "success", reply
        return reply["result"].get("value")

    def go(self, url):
        self.call("browsingContext.navigate", context=self.tab, url=url, wait="complete")

    def reload(self):
        self.call("browsingContext.reload", context=self.tab, wait="complete")

    def observe(self, *arguments, **keywords):
        return self.run(f"({OBSERVER})({json.dumps(observer(*arguments, **keywords))})")

    def press(self, *keys):
        actions = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        typing = [{"type": "key", "id": "keys", "actions": actions}]
        self.call("input.performActions", context=self.tab, actions=typing)

    def until(self, selector):
        self.run(f"({UNTIL})(() => document.querySelector({selector!r}))")

    def click(self, name):
        self.until(f"button[name={name}]")
        self.run(f"document.querySelector('button[name={name}]').click()")

    def downloaded(self, name):
        """Firefox makes an empty file first, and fills it when the download is complete."""
        file = self.downloads / name
        deadline = time.monotonic() + 60
        while not (file.exists() and file.stat().st_size):
            assert time.monotonic() < deadline, list(self.downloads.glob("*"))
            time.sleep(0.05)
        return file


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    program = installed("firefox-esr", "firefox")
    home = tmp_path_factory.mktemp("firefox")
    profile = home / "profile"
    profile.mkdir()
    settings = SETTINGS | {"browser.download.dir": str(home / "saved")}
    lines = [f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in settings.items()]
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--profile", profile, "--remote-debugging-port=0"]
    environment = os.environ | {"HOME": str(home)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            announcement = next(line for line in process.stderr if "BiDi listening" in line)
            driven = Firefox(announcement.split()[-1], home / "saved")
            yield driven
            driven.link.close()
        finally:
            process.terminate()


def test_a_forced_choice_is_the_same_on_a_server_and_in_the_downloaded_files(
    tmp_path, host, firefox
):
    study = choice_study(tmp_path, trials_per_ray=4, trials=2)
    firefox.go(host(study).url)
    assert firefox.observe(1, stop_at=5) == "trial"
    firefox.reload()
    assert firefox.observe(1) == "done"
    served = jk.load_study(study).responses

    firefox.go(write_standalone(study).as_uri())
    assert firefox.observe(1, "Zoë", stop_at=5) == "trial"
    firefox.click("stop")
    firefox.click("save")
    partial = jk.read_trials(firefox.downloaded("answers-Zoë.partial-4-of-10.csv"))
    firefox.click("continue-0")
    firefox.until("[data-screen=trial]")
    firefox.reload()
    assert firefox.observe(1) == "done"
    saved = jk.read_trials(firefox.downloaded("answers-Zoë.csv"))

    assert len(served) == 10
    assert set(saved.participant) == {"Zoë"}
    assert saved.scale.tolist() == served.scale.tolist()
    assert saved.correct.tolist() == served.correct.tolist()
    assert served.correct.mean() > 0.7
    assert partial.answered_at.tolist() == saved.answered_at[:4].tolist()
    assert len(jk.read_trials(firefox.downloads)) == 10  # what is in both files counts once


def test_adjustment_by_the_keyboard_alone(tmp_path, host, firefox):
    study = short_study(tmp_path)
    firefox.go(f"{host(study).url}?participant=keys")
    firefox.until("[data-screen=consent]")
    firefox.press(ENTER)
    firefox.until("[data-screen=instructions]")
    firefox.press(ENTER, TAB, ENTER)
    for number in (1, 2, 3):
        firefox.run(f"({UNTIL})(() => document.body.innerText.includes('Trial {number} of'))")
        for _ in range(2):
            firefox.press(RIGHT)
            firefox.until(".jnd:not([data-busy])")
        if number == 2:
            firefox.press(*[TAB] * 5, ENTER, ENTER)  # to Give up
        else:
            firefox.press(ENTER)
    firefox.until("[data-screen=done]")
    assert scales(study) == {"keys": [2, 2, 2]}
    assert jk.load_study(study).responses.gave_up.tolist() == [False, True, False]
