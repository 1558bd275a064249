"""Where a result goes in the report, so that running a cell again replaces what it gave before."""

from .record import Item


def with_item(items: list[Item], new: Item) -> list[Item]:
    """`items` with `new` after its cell's others, or in the place of what it replaces, or last."""
    new = _with_its_cell(new)
    place = _place(items, new)
    before = [old for old in items[:place] if not _replaces(new, old)]
    after = [old for old in items[place:] if not _replaces(new, old)]
    return [*before, new, *after]


def _with_its_cell(item: Item) -> Item:
    """JupyterLab tells the kernel which cell it is running. papermill runs each only once."""
    from IPython import get_ipython

    request = getattr(get_ipython(), "parent_header", None) or {}
    located = item.copy()
    located["cell"] = request.get("metadata", {}).get("cellId")
    located["execution"] = request.get("msg_id")
    return located


def _place(items: list[Item], new: Item) -> int:
    if new["cell"]:
        same_run = [i for i, old in enumerate(items) if old.get("execution") == new["execution"]]
        if same_run:
            return same_run[-1] + 1
    for place, old in enumerate(items):
        if _replaces(new, old):
            return place
    return len(items)


def _replaces(new: Item, old: Item) -> bool:
    """It does if it is the same file or sentence, or `old` is from an earlier run of its cell."""
    if new.get("file", new["text"]) == old.get("file", old["text"]):
        return True
    same_cell = bool(new["cell"]) and old.get("cell") == new["cell"]
    return same_cell and old["execution"] != new["execution"]
