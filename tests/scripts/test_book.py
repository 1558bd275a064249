"""What stops `make book`, tried on a book of a few pages. CI builds the real one."""

import re

import pytest
from conftest import ROOT
from sphinx.cmd.build import build_main

import jndkit.reporting

# Sphinx and its extensions warn each other of coming changes.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")]
GOOD = "[The names](api.md#python-interface) give $`a\\,b`$.\n\n```math\n\\frac{1}{\\kappa}\n```"


def build(folder, index, names):
    (folder / "docs").mkdir()
    (folder / "docs" / "index.md").write_text(f"# Start\n\n{index}\n")
    table = f"| Module | Names |\n|---|---|\n| `jndkit.reporting` | {names} |\n"
    (folder / "docs" / "api.md").write_text(f"# Python interface\n\n{table}")
    options = ["--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs" / "book"]
    return build_main([str(one) for one in [*options, folder, folder / "build"]])


def test_a_book_has_its_reference_and_its_mathematics_and_loads_nothing_from_elsewhere(tmp_path):
    assert build(tmp_path, GOOD, "`flag` (as in `quick`), `Run`") == 0
    site = tmp_path / "build"
    reference = (site / "docs" / "reference" / "jndkit.reporting.html").read_text()
    assert "Read a parameter that is true or false." in reference and "Run.finish" in reference
    start = (site / "docs" / "index.html").read_text()
    assert start.count("<math ") == 2 and "<mfrac>" in start and "`" not in start
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*="(https?:)?//', page.read_text())
    assert "docs/index.html" in (site / "index.html").read_text()


def test_each_broken_link_and_undocumented_name_is_reported(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(jndkit.reporting.flag, "__doc__", None)
    monkeypatch.setattr(jndkit.reporting.Run.finish, "__doc__", None)
    index = "[a](absent.md) [b](api.md#no-heading) [c](absent.csv) ![d](absent.png) $\\nonsense$"
    assert build(tmp_path, index, "`flag`, `Run`, `gone`") != 0
    said = capsys.readouterr().err
    links = ["absent.md", "no-heading", "absent.csv", "absent.png", "\\nonsense"]
    names = ["reporting.flag is promised", "Run.finish is promised", "reporting.gone"]
    assert [fault for fault in links + names if fault not in said] == []
