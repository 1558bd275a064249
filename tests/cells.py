"""Running a notebook's cells in this process, which spares a kernel and its imports."""

import linecache

import nbformat
from conftest import ROOT


def code_cells(number):
    [file] = (ROOT / "notebooks").glob(f"{str(number).zfill(2)}_*.ipynb")
    return [cell for cell in nbformat.read(file, 4).cells if cell.cell_type == "code"]


def execute(source, names):
    """As in a kernel, `inspect` can find the source of a function that a cell defines."""
    label = f"<cell {hash(source)}>"
    linecache.cache[label] = (len(source), None, f"{source}\n".splitlines(True), label)
    exec(compile(source, label, "exec"), names)


def run_cells(number, edit=None, stop_at=None, times=1, **parameters):
    """Run a notebook, each cell so many `times`, and return its variables.

    `edit` is a piece of text that one cell holds, and what to put in its place. The run ends before
    a cell that holds `stop_at`.
    """
    cells, names = code_cells(number), {"__name__": "__main__"}
    if edit:
        [edited] = [cell for cell in cells if edit[0] in cell.source]
        edited.source = edited.source.replace(*edit)
    for cell in cells:
        if stop_at and stop_at in cell.source:
            break
        for _ in range(times):
            execute(cell.source, names)
        if "parameters" in cell.metadata.get("tags", []):
            names |= {name: value for name, value in parameters.items() if name in names}
    return names


def said(names):
    """All that the notebook's run has said."""
    items = names["run"]._record.items
    return " ".join(item["text"] for item in items if item["kind"] in ("text", "warning"))
