"""Copy a default run's pictures and tables into a folder, and write each notebook there as a page.

python scripts/gallery.py results figures

It needs the results of `jndkit reproduce --download` and of `scripts/run_other_notebooks.py`.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import pages

from jndkit.reporting.record import records

NOTEBOOKS = Path(__file__).resolve().parent.parent / "notebooks"
PAGES = "notebooks"  # their folder in the gallery

# The results folders of `jndkit reproduce`. A notebook's page is from the first that has run it.
RUNS = ("sen2020", "doppelgangers", "leaderboard", "visibility", "modelfest")
OTHER = "other"  # the folder of the notebooks that it does not run

# These have a row for each trial or each scale.
BULKY = ("responses.csv", "distances.csv", "estimates.csv", "answers.csv", "ladders.csv")

# A notebook with the parameter `download` can read photographs that have no licence. These are its
# figures that show none of them. Look at any new one before you add it.
FREE_OF_DOWNLOADED_PHOTOGRAPHS = {
    "sen2020/paper_comparison.png",
    "sen2020/paper_give_ups.png",
    "leaderboard/stimuli.png",
    "leaderboard/leaderboard.png",
    "leaderboard/curves.png",
}
ABSOLUTE_PATH = r"(?<![\w.:/])/(?:[\w.-]+/){2}|[A-Z]:\\"

INTRODUCTION = """# The notebooks, as pages

Each page shows one notebook with its code, tables and figures, so you can read it without running
anything. Notebooks 1 to 6 follow Sen et al. (2020), and notebook 8 follows Kamberov (2025). The raw
responses of Sen et al. are unavailable, so whatever rests on them comes from a **simulated
cohort**, says so, and is no evidence about people.
"""
CLOSING = """The same five stages on 16 real observers give
[the results for ModelFest](notebooks/modelfest.md).

`make figures` writes this folder, and `make check` tests it against a fresh run. Each run's
`provenance.json` names its network, and [`versions.txt`](versions.txt) lists the packages. PDFs and
the tables with a row for each trial are in `results/` after `make reproduce`. The photographs and
patterns keep [their own terms](../data/README.md).
"""
MODELFEST = """# The five stages on ModelFest

These are the findings and figures of notebooks 1 to 5 with `study = "modelfest"`, which has the
**real thresholds** of 16 observers on 43 grey patterns. They are numbered like the tables and
figures of Sen et al. (2020), but they are not that paper's results. The code is that of
[1. Stimuli](01_stimuli.md) and the pages after it."""


class Gallery:
    """Writes into an empty `folder`, from the runs in `results`."""

    def __init__(self, results: Path, folder: Path) -> None:
        self._results = results.resolve()
        self._folder = folder

    def write(self) -> None:
        (self._folder / PAGES).mkdir(parents=True)
        for run in RUNS:
            self._copy(run)
        rows = ["| Notebook | Question |", "|---|---|"]
        for file in sorted(NOTEBOOKS.glob("*.ipynb")):
            text = self._notebook_page(file)
            self._write_page(file.stem, text)
            rows.append(_row_for(file.stem, text))
        self._write_page("modelfest", self._modelfest_page())
        index = "\n".join([INTRODUCTION, *rows, "", CLOSING])
        (self._folder / "README.md").write_text(index, encoding="utf-8")

    def _copy(self, run: str) -> None:
        source = self._results / run
        target = self._folder / run
        if not (source / "provenance.json").exists():
            sys.exit(f"{self._results} lacks {run}. Run `make reproduce` first.")
        shutil.copytree(source / "tables", target / "tables", ignore=shutil.ignore_patterns(*BULKY))
        shutil.copy(source / "provenance.json", target)
        for picture in source.glob("figures/*.png"):
            shutil.copy(picture, target)

    def _notebook_page(self, file: Path) -> str:
        places = [run for run in (*RUNS, OTHER) if self._executed(run, file).exists()]
        if not places:
            sys.exit(f"{self._results} has no run of {file.name}. `make figures` runs them all.")
        executed = nbformat.read(self._executed(places[0], file), as_version=4)
        text = pages.page(file.stem, executed, self._files(places[0], file.stem))

        source = pages.page(file.stem, nbformat.read(file, as_version=4))
        if pages.without_outputs(text) != source:
            sys.exit(f"{file.name} has changed since it was run. `make figures` runs it again.")
        if re.search(r"(?m)^download = ", source):
            _refuse_unchecked_pictures(file.name, text)
        return text

    def _executed(self, run: str, file: Path) -> Path:
        return self._results / run / "notebooks" / file.name

    def _files(self, run: str, page: str) -> pages.Files:
        copied = {file.read_bytes(): file for file in sorted((self._folder / run).glob("*.png"))}

        def picture(png: bytes) -> str:
            if png in copied:
                return f"../{run}/{copied[png].name}"
            # Only this page has it, and so it lies beside the page.
            number = len(list((self._folder / PAGES).glob(f"{page}_*.png"))) + 1
            (self._folder / PAGES / f"{page}_{number}.png").write_bytes(png)
            return f"{page}_{number}.png"

        def table(name: str) -> str | None:
            return f"../{run}/{name}" if (self._folder / run / name).exists() else None

        return pages.Files(picture, table)

    def _modelfest_page(self) -> str:
        """Outputs alone, since the code and the text are on the other pages."""
        folder = self._results / "modelfest"
        files = self._files("modelfest", "modelfest")
        parts = [MODELFEST]
        for notebook, record in records(folder).items():
            title = notebook.partition("_")[2].replace("_", " ").capitalize()
            parts.extend([f"## {title}", pages.OUTPUT_BEGINS])
            for item in record.items:
                text = pages.escaped(item["text"])
                if item["kind"] == "figure":
                    address = files.picture((folder / item["file"]).read_bytes())
                    parts.extend([f"![{text}]({address})", f"> {text}"])
                elif item["kind"] != "table":
                    parts.append(f"> {text}")
                elif not item["long"]:
                    parts.extend(pages.from_html(item["html"], files))
                elif files.table(item["file"]):
                    parts.append(f"> {text} [`{item['file']}`]({files.table(item['file'])})")
            parts.append(pages.OUTPUT_ENDS)
        return "\n\n".join(parts) + "\n"

    def _write_page(self, name: str, text: str) -> None:
        for results in (self._results / OTHER / "results", self._results):
            text = text.replace(str(results), "results")
        for output in pages.OUTPUT.findall(text):
            path = re.search(f"({ABSOLUTE_PATH}).*", output)
            if path:
                sys.exit(f"{name} shows a path of this machine: {path[0]}")
        (self._folder / PAGES / f"{name}.md").write_text(text, encoding="utf-8")


def _refuse_unchecked_pictures(notebook: str, page: str) -> None:
    for address in re.findall(r"\]\((?:\.\./)?([^()]+\.png)\)", page):
        if address not in FREE_OF_DOWNLOADED_PHOTOGRAPHS:
            sys.exit(
                f"{notebook} has the new figure {address}. If it shows no photograph that lacks a "
                "licence, add it to FREE_OF_DOWNLOADED_PHOTOGRAPHS in scripts/gallery.py."
            )


def _row_for(name: str, page: str) -> str:
    """A notebook's title, and the question that its opening asks in bold."""
    title = page.splitlines()[0].removeprefix("# ")
    opening = page.partition("```python")[0]
    question = re.search(r"\*\*([^*]+\?)\*\*", opening)
    return f"| [{title}]({PAGES}/{name}.md) | {question[1] if question else ''} |"


def main(results: Path, gallery: Path) -> None:
    """The gallery changes only once all of it has been made. Its other folders stay as they are."""
    with tempfile.TemporaryDirectory() as scratch:
        Gallery(results, Path(scratch)).write()
        for name in (*RUNS, PAGES):
            shutil.rmtree(gallery / name, ignore_errors=True)
            shutil.copytree(Path(scratch) / name, gallery / name)
        shutil.copy(Path(scratch) / "README.md", gallery)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
