"""What stops `make book`, tried on a book of a few pages. CI builds the real one."""

import re
import subprocess
import sys

import pytest
from conftest import ROOT

pytestmark = pytest.mark.slow
SPHINX = "from sphinx.cmd.build import main; import sys; sys.exit(main(sys.argv[1:]))"
GOOD = "[The names](api.md#python-interface) give $`a\\,b`$.\n\n```math\n\\frac{1}{\\kappa}\n```"


def build(folder, index, names, first_code="pass"):
    """In a process of its own, since Sphinx rewrites the signatures of what it documents."""
    (folder / "docs").mkdir()
    (folder / "docs" / "index.md").write_text(f"# Start\n\n{index}\n")
    table = f"| Module | Names |\n|---|---|\n| `jndkit.reporting` | {names} |\n"
    (folder / "docs" / "api.md").write_text(f"# Python interface\n\n{table}")
    options = ["--quiet", "--fail-on-warning", "--conf-dir", ROOT / "docs" / "book"]
    command = [sys.executable, "-c", f"{first_code}; {SPHINX}", *options, folder, folder / "build"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_a_book_has_its_reference_and_its_mathematics_and_loads_nothing_from_elsewhere(tmp_path):
    built = build(tmp_path, GOOD, "`flag` (as in `quick`), `Run`")
    assert built.returncode == 0, built.stderr
    site = tmp_path / "build"
    reference = (site / "docs" / "reference" / "jndkit.reporting.html").read_text()
    assert "Read a parameter that is true or false." in reference and "Run.finish" in reference
    start = (site / "docs" / "index.html").read_text()
    assert start.count("<math ") == 2 and "<mfrac>" in start and "`" not in start
    for page in site.rglob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*="(https?:)?//', page.read_text())
    assert "docs/index.html" in (site / "index.html").read_text()


def test_each_broken_link_and_undocumented_name_is_reported(tmp_path):
    undocument = "from jndkit.reporting import Run, flag; flag.__doc__ = Run.finish.__doc__ = None"
    index = "[a](absent.md) [b](api.md#no-heading) [c](absent.csv) ![d](absent.png) $\\nonsense$"
    built = build(tmp_path, index, "`flag`, `Run`, `gone`", undocument)
    assert built.returncode != 0
    links = ["absent.md", "no-heading", "absent.csv", "absent.png", "\\nonsense"]
    names = ["reporting.flag is promised", "Run.finish is promised", "reporting.gone"]
    assert [fault for fault in links + names if fault not in built.stderr] == []
