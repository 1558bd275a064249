"""The folders that `jndkit compare` and `jndkit audit` write: tables, a figure and a report."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core import PathLike, Viewing, number, to_csv, write_atomic
from ..core.pixels import to_png
from ..plots.style import rendered
from ..reporting import html
from ..reporting.folder import versions
from ..stimuli import project

_EXAMPLES = 3


def write_comparison(result: Any, out: PathLike) -> Path:
    """With each attack's most and least visible pair."""
    examples = {}
    for attack, rows in result.pairs.groupby("attack", sort=False):
        order = rows.sort_values(["noticed", *rows.filter(["visibility"])]).index
        for row, which in {order[0]: "least", order[-1]: "most"}.items():
            heading = f"{attack}, {which} visible: {rows['image'][row]}"
            first, second = result.pictures(row)
            examples[heading] = views(first, second, result.display.viewing)
    return _write(
        result, out, "Is the attack visible?", examples, pairs=result.pairs, summary=result.summary
    )


def write_robustness(result: Any, out: PathLike) -> Path:
    """With every adversarial image in `adversarial/`, and the nearest few shown."""
    folder, found = Path(out).expanduser(), result.images.query("0 < distance < inf")
    for earlier in _listed(folder):
        earlier.unlink(missing_ok=True)
    files = pd.Series(
        {row: f"adversarial/{name}.png" for row, name in found["image"].items()}, dtype=object
    )
    for row, file in files.items():
        write_atomic(folder / file, to_png(result.adversarial[row]))
    examples = {
        f"{row.image}: class {row.label} to {row.new_label}, at {number(row.distance)}": views(
            result.clean[row.Index], result.adversarial[row.Index], result.display.viewing
        )
        for row in found.nsmallest(_EXAMPLES, "distance").itertuples()
    }
    tables = {"accuracy": result.accuracy, "images": result.images.assign(file=files)}
    return _write(result, folder, "Is the model robust?", examples, **tables)


def _listed(folder: Path) -> list[Path]:
    """The images of an earlier run. Nothing else in the folder is jndkit's to delete."""
    if not (folder / "images.csv").exists():
        return []
    files = [
        folder / file
        for file in pd.read_csv(folder / "images.csv").get("file", pd.Series()).dropna()
    ]
    return [file for file in files if (folder / "adversarial").resolve() in file.resolve().parents]


def views(
    first: np.ndarray,
    second: np.ndarray,
    viewing: Viewing,
    titles: tuple[str, str] = ("Clean", "Attacked"),
) -> dict[str, str]:
    """A pair, its change and its map of visibility, as captions and addresses for a page."""
    from ..visibility import visibility_map

    change, seen = second - first.astype(float), visibility_map(first, second, **dict(viewing))
    gain = max(127 // max(np.abs(change).max(), 1), 1)
    shown = {
        titles[0]: first,
        titles[1]: second,
        f"The change, times {gain:g}": 128 + gain * change,
        f"Where it shows; white is visibility {number(seen.max())}": 255 * seen / (seen.max() or 1),
    }
    return {text: html.png_address(to_png(project(image))) for text, image in shown.items()}


def _write(result: Any, out: PathLike, title: str, examples: Any, **tables: pd.DataFrame) -> Path:
    folder, (png, pdf) = Path(out).expanduser(), rendered(result.plot())
    files = {f"{name}.csv": to_csv(table) for name, table in tables.items()}
    table, caption = result.readable()
    page = html.page(
        "audit",
        "jndkit.audit",
        title=title,
        summary=html.table_html(table, caption, len(table)),
        figure=html.png_address(png),
        pictures=examples,
        zoom=result.display.magnification,
        provenance={"viewing": dict(result.display.viewing), "versions": versions()},
    )
    for name, content in {
        **files,
        "table.tex": result.to_latex(),
        "figure.png": png,
        "figure.pdf": pdf,
        "report.html": page,
    }.items():
        write_atomic(folder / name, content)
    return folder / "report.html"
