"""Fixtures and steps for the tests in a browser. JNDKIT_SCREENSHOTS names a folder for pictures."""

import base64
import contextlib
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
import uvicorn

from jndkit.experiment import create_app

LAPTOP = {"width": 1366, "height": 657}  # what a browser leaves of 1366 x 768
# A pattern, since with a function every request would have to wait for Python.
LEAVING = re.compile(r"^https?://(?!(127\.0\.0\.1|localhost)(:\d+)?/)")
# Blanks and the cap on steps pass at once. Longer waits, such as for the server, are left alone.
HURRY = """{
  const wait = window.setTimeout;
  window.setTimeout = (then, ms, ...rest) => wait(then, ms <= 300 ? ms / 30 : ms, ...rest);
}"""
PIXELS = """canvas => {
  const data = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data;
  const text = Array.from(data, (value) => String.fromCharCode(value)).join("");
  return [canvas.height, canvas.width, btoa(text)];
}"""


# The headless shell is Chromium without its windows, which cost more than most of these pages.
NAMES = [os.environ.get("JNDKIT_BROWSER", "chromium-headless-shell")]
NAMES += ["chromium", "chromium-browser", "google-chrome"]
CHROMIUM = next(filter(None, map(shutil.which, NAMES)), None)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM and not os.environ.get("JNDKIT_REQUIRE_BROWSER"):
        pytest.skip("no Chromium on the PATH: install it, or set JNDKIT_BROWSER")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Without a GPU, Chromium would spend processor time on emulating one.
        options = {"executable_path": CHROMIUM or "chromium", "args": ["--disable-gpu"]}
        yield playwright.chromium.launch(**options)


@pytest.fixture
def visit(browser):
    """Open an address. No script may fail, and no request may leave this machine."""
    faults, contexts = [], []

    def open_page(url, strict=True, beside=None, hurry=True, script="", **options):
        """`beside` is a page whose browser profile this one shares, as a second tab does."""
        if not beside:
            contexts.append(browser.new_context(**{"viewport": LAPTOP} | options))
        page = (beside.context if beside else contexts[-1]).new_page()
        page.set_default_timeout(20_000)
        page.add_init_script(HURRY * hurry + script)
        page.route(
            LEAVING, lambda route: (strict and faults.append(route.request.url), route.abort())
        )
        page.on("pageerror", lambda error: strict and faults.append(error))
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not faults


def screen(page, name, shot=None):
    page.wait_for_selector(f".jnd[data-screen={name}]")
    if folder := os.environ.get("JNDKIT_SCREENSHOTS"):
        file = Path(folder) / f"{shot or name}.png"
        file.exists() or getattr(page, "page", page).screenshot(path=file)


def press(page, key, times=1):
    for _ in range(times):
        getattr(page, "page", page).keyboard.press(key)
        page.wait_for_function("() => !document.querySelector('.jnd[data-busy]')", polling=5)


def trial(page, number):
    page.get_by_text(f"Trial {number} of").wait_for()
    screen(page, "trial", "trial_of_choice" if page.locator(".jnd-row").count() else None)


def canvas(page):
    height, width, data = page.locator(".jnd canvas").evaluate(PIXELS)
    return np.frombuffer(base64.b64decode(data), np.uint8).reshape(height, width, 4)[..., :3]


def begin(page, practice=False, name=None):
    screen(page, "consent", "consent_with_id" if name else None)
    if name:
        page.fill("input[name=participant]", name)
    page.click("button[name=agree]")
    screen(page, "instructions")
    page.click("button[name=start]")
    if practice:
        screen(page, "practice")
        press(page, "ArrowRight", 2)
        press(page, "Enter")
        screen(page, "ready")
        page.click("button[name=start]")


def adjust(page, numbers, scale=2):
    for number in numbers:
        trial(page, number)
        press(page, "ArrowRight", scale)
        press(page, "Enter")


class Hosted:
    """An application on loopback, in a thread, which starts far sooner than `jndkit serve`."""

    def __init__(self, app, port=0):
        listener = socket.create_server(("127.0.0.1", port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        self._server = uvicorn.Server(uvicorn.Config(app, log_level="error", ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()
        while self._thread.is_alive() and not self._server.started:
            time.sleep(0.01)  # if it is stopped sooner, an older uvicorn keeps the port

    def stop(self):
        self._server.should_exit = True
        self._thread.join()


@pytest.fixture
def host():
    started = []

    def start(study, port=0):
        started.append(Hosted(study if callable(study) else create_app(study), port))
        if not callable(study):
            started[-1].status = f"{started[-1].url}status?token={(study / '.token').read_text()}"
        return started[-1]

    yield start
    for server in started:
        server.stop()


@contextlib.contextmanager
def jupyterlab(folder, notebook, visit):
    """A page with the notebook open in a real JupyterLab, and all its cells started."""
    (folder / "short.ipynb").write_text(json.dumps(notebook))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--IdentityProvider.token=test",
    ]
    options += [
        "--expose-app-in-browser",
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
    ]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    private = {
        f"JUPYTER{name}_DIR": str(folder / name)
        for name in ("_CONFIG", "_RUNTIME", "LAB_WORKSPACES")
    }
    command = [sys.executable, "-m", "jupyterlab", *options]
    lab = subprocess.Popen(command, cwd=folder, env=os.environ | private, stderr=subprocess.DEVNULL)
    try:
        for _ in range(300):
            try:
                httpx.get(f"http://127.0.0.1:{port}/api", trust_env=False)
                break
            except httpx.TransportError:
                time.sleep(0.2)
        address = f"http://127.0.0.1:{port}/lab/tree/short.ipynb?token=test"
        page = visit(address, strict=False, hurry=False)
        page.set_default_timeout(90_000)
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'"
        )
        page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
        yield page
    finally:
        lab.terminate()
        lab.wait()
