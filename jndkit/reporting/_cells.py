"""Where a result goes in the report, so that running a cell again replaces what it gave before."""

from typing import Any

Item = dict[str, Any]


def with_item(items: list[Item], item: Item) -> list[Item]:
    """`items` with `item` in the place of what it replaces, or else after its cell's others."""
    item = item | _current_cell()
    replaced = [place for place, old in enumerate(items) if _replaces(item, old)]
    beside = [
        place
        for place, old in enumerate(items)
        if item["cell"] and old.get("execution") == item["execution"]
    ]
    if beside:
        where = beside[-1] + 1
    elif replaced:
        where = replaced[0]
    else:
        where = len(items)
    before = [old for old in items[:where] if not _replaces(item, old)]
    after = [old for old in items[where:] if not _replaces(item, old)]
    return [*before, item, *after]


def _replaces(new: Item, old: Item) -> bool:
    if new.get("file", new["text"]) == old.get("file", old["text"]):
        return True
    same_cell = bool(new["cell"]) and old.get("cell") == new["cell"]
    return same_cell and old["execution"] != new["execution"]


def _current_cell() -> dict[str, str | None]:
    """JupyterLab tells the kernel which cell it is running. papermill runs each only once."""
    from IPython import get_ipython

    request = getattr(get_ipython(), "parent_header", None) or {}
    return {"cell": request.get("metadata", {}).get("cellId"), "execution": request.get("msg_id")}
