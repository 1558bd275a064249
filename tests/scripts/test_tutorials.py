"""Each tutorial's code runs, and prints what its page says."""

import re

import pytest
import tutorials

NUMBER = re.compile(r"\d+(?:\.\d+)?")


def assert_agree(printed, written):
    """The words are equal. A number may be off by 3%, or by one in its last digit."""
    assert NUMBER.sub("0", printed).split() == NUMBER.sub("0", written).split()
    for now, then in zip(NUMBER.findall(printed), NUMBER.findall(written), strict=True):
        last_digit = 10.0 ** -len(then.partition(".")[2])
        assert float(now) == pytest.approx(float(then), rel=0.03, abs=1.01 * last_digit)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["papers", "measure", "experiment", pytest.param("attack", marks=pytest.mark.network)]
)
def test_a_tutorial_gives_the_output_and_the_pictures_that_it_shows(name, tmp_path):
    written = (tutorials.PAGES / f"{name}.md").read_text(encoding="utf-8")
    assert "```text" in written
    assert_agree(tutorials.with_outputs(written, tmp_path), written)
    assert tutorials.drawn(written)
    for picture in tutorials.drawn(written):
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")
        assert f"figures/tutorials/{picture})" in written


def test_a_page_whose_output_is_out_of_date_fails(tmp_path):
    page = "```python\nprint('kappa', 6 * 7)\n```\n\n```text\nkappa 50\n```\n"
    with pytest.raises(AssertionError):
        assert_agree(tutorials.with_outputs(page, tmp_path), page)
    assert_agree(tutorials.with_outputs(page, tmp_path), page.replace("50", "42"))
