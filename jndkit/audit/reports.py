"""The folders that `jndkit compare` and `jndkit audit` write: tables, a figure and a report."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..core import PathLike, Viewing, number, read_image, to_csv, write_atomic
from ..core.freshness import versions
from ..core.pixels import to_png
from ..reporting import html
from ..stimuli import project
from ._statistics import within

if TYPE_CHECKING:
    from ..networks import Network
    from ._accuracy import Robustness
    from ._compared import Comparison

Views = dict[str, str]  # each picture's caption, and the picture as an address for a page

BRIEF_COLUMNS = ["image", "status", "name", "new_name", "measure", "distance", "linf", "network"]
_NEAREST_SHOWN = 3
_MID_GREY = 128
_DIFFERENCES = (
    "The first attack less the second, as shares in 0-1, with paired 95% intervals. The file has "
    "the distances too."
)


def write_comparison(result: Comparison, out: PathLike) -> Path:
    """The report shows each attack's least and most visible pair, of those that count."""
    examples = {}
    for attack, rows in result.pairs[result.pairs["counted"]].groupby("attack", sort=False):
        # Moved pairs have no share. Where shares are equal, at 0 or 1, the score still differs.
        order = rows.sort_values(["noticed", *rows.filter(["visibility"])]).index
        for row, which in {order[0]: "least", order[-1]: "most"}.items():
            role = "moved pixels" if rows["moved"][row] else f"{which} visible"
            heading = f"{attack}, {role}: picture {rows['image'][row]}"
            examples[heading] = _views(*result.pictures(row), result.display.viewing)

    tables = {"pairs": result.pairs, "summary": result.summary}
    differences = {
        (first, second): result.difference(first, second)
        for first, second in itertools.combinations(result.summary["attack"], 2)
    }
    folder = Path(out).expanduser()
    (folder / "differences.csv").unlink(missing_ok=True)  # an earlier run may have had more attacks
    if differences:
        stacked = pd.concat(differences, names=["first", "second", None])
        tables["differences"] = stacked.reset_index(["first", "second"])
    return _write_result(result, folder, "Is the attack visible?", tables, examples)


def write_robustness(result: Robustness, out: PathLike) -> Path:
    """Every adversarial picture goes into `adversarial/`, and the report shows the worst one."""
    folder = Path(out).expanduser()
    fooled = result.images.query("0 < distance < inf")
    for earlier in _earlier_pictures(folder):
        earlier.unlink(missing_ok=True)
    files = {row: f"adversarial/{name}.png" for row, name in fooled["image"].items()}
    for row, file in files.items():
        write_atomic(folder / file, to_png(result.adversarial[row]))

    # The search aims at whatever the measure misses. That shows best in the largest change.
    counted = within(result.images, result.accuracy["budget"].max())
    roles = dict.fromkeys(counted.nlargest(1, ["linf", "l2"]).index, "The worst within budget")
    for index in fooled.nsmallest(_NEAREST_SHOWN, "distance").index:
        roles.setdefault(index, "Among the nearest")
    examples = {}
    for index, role in roles.items():
        row = fooled.loc[index]
        heading = f"{role}: picture {row['image']}, class {row['label']} to {row['new_label']}"
        pair = result.clean[index], result.adversarial[index]
        sizes = f"∞-norm {number(row['linf'])}, 2-norm {number(row['l2'])}"
        title = f"Attacked: {sizes}"
        examples[heading] = _views(*pair, result.display.viewing, attacked_title=title)
    images = result.images.assign(file=pd.Series(files, dtype=object))
    tables = {"accuracy": result.accuracy, "images": images}
    return _write_result(result, folder, "Is the model robust?", tables, examples)


def write_candidates(table: pd.DataFrame, folder: Path, viewing: Viewing, network: Network) -> Path:
    """The report shows every pair, from its files in the folder."""
    examples = {}
    for row in table.dropna(subset="candidate_file").itertuples():
        examples[f"{row.image}: {row.status}"] = _views(
            read_image(folder / row.original_file),
            read_image(folder / row.candidate_file),
            viewing,
            clean_title=f"Original: {row.name}, {row.probability:.0%}",
            attacked_title=f"Changed: {row.new_name}, {row.new_probability:.0%}",
        )
    write_atomic(folder / "audit.csv", to_csv(table))
    brief = table[[*BRIEF_COLUMNS, "budget"]]
    return _write_page(
        folder,
        title="Audit: candidate Doppelgangers",
        summary=html.table_html(brief, "The result for each picture.", len(table), "audit.csv"),
        examples=examples,
        viewing=viewing,
        provenance={"network": network.name, "network_settings": network.settings},
    )


def _earlier_pictures(folder: Path) -> list[Path]:
    """The pictures that an earlier run listed. Nothing else in the folder is jndkit's to delete."""
    if not (folder / "images.csv").exists():
        return []
    table = pd.read_csv(folder / "images.csv")
    if "file" not in table:
        return []
    files = [folder / file for file in table["file"].dropna()]
    return [file for file in files if (folder / "adversarial").resolve() in file.resolve().parents]


def _views(
    clean: np.ndarray,
    attacked: np.ndarray,
    viewing: Viewing,
    *,
    clean_title: str = "Clean",
    attacked_title: str = "Attacked",
) -> Views:
    """A pair, its change and its map of visibility."""
    from ..visibility import visibility_map

    change = attacked - clean.astype(float)
    largest_change = max(np.abs(change).max(), 1)
    gain = max((_MID_GREY - 1) // largest_change, 1)
    seen = visibility_map(clean, attacked, **dict(viewing))
    peak = seen.max()
    pictures = {
        clean_title: clean,
        attacked_title: attacked,
        f"The change, times {gain:g}": _MID_GREY + gain * change,
        f"Where it shows; white is visibility {number(peak)}": 255 * seen / (peak or 1),
    }
    return {text: html.png_address(to_png(project(image))) for text, image in pictures.items()}


def _write_result(
    result: Comparison | Robustness,
    folder: Path,
    title: str,
    tables: Mapping[str, pd.DataFrame],
    examples: Mapping[str, Views],
) -> Path:
    from ..plots.style import rendered

    png, pdf = rendered(result.plot())
    write_atomic(folder / "figure.png", png)
    write_atomic(folder / "figure.pdf", pdf)
    write_atomic(folder / "table.tex", result.to_latex())
    for name, table in tables.items():
        write_atomic(folder / f"{name}.csv", to_csv(table))
    readable, caption = result.readable()
    summary = html.table_html(readable, caption, len(readable))
    if "differences" in tables:
        shares = tables["differences"].query("quantity in ['success', 'noticed'] and pictures > 0")
        summary += html.table_html(shares.round(3), _DIFFERENCES, len(shares), "differences.csv")
    return _write_page(
        folder,
        title=title,
        alarm=result.alarm,
        summary=summary,
        examples=examples,
        viewing=result.display.viewing,
        provenance={},
        figure=png,
        magnification=result.display.magnification,
    )


def _write_page(
    folder: Path,
    *,
    title: str,
    summary: str,
    examples: Mapping[str, Views],
    viewing: Viewing,
    provenance: Mapping[str, object],
    figure: bytes | None = None,
    magnification: float = 1,
    alarm: str = "",
) -> Path:
    from ..visibility.credit import fit_credit

    page = html.page(
        "audit",
        "jndkit.audit",
        title=title,
        alarm=alarm,
        credit=fit_credit(),
        summary=summary,
        figure=html.png_address(figure) if figure else None,
        pictures=examples,
        zoom=magnification,
        provenance={**provenance, "viewing": dict(viewing), "versions": versions()},
    )
    write_atomic(folder / "report.html", page)
    return folder / "report.html"
