"""One-file HTML reports. Everything is escaped, and nothing is loaded from elsewhere."""

import base64
import functools
from typing import Any

import jinja2

from ._tables import Printed

MOST_ROWS = 150


@functools.cache
def _templates() -> jinja2.Environment:
    loader = jinja2.PackageLoader("jndkit.reporting")
    return jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)


def table_html(table: Printed, shown: int, total: int, file: str = "") -> str:
    template = _templates().get_template("table.html")
    return template.render(table=table, most=shown, total=total, file=file)


def png_address(png: bytes) -> str:
    return "data:image/png;base64," + base64.b64encode(png).decode()


def report_html(title: str, sections: list[dict[str, Any]], provenance: dict[str, Any]) -> str:
    """A section has a `title` and `items`, which are text, warnings, tables or images."""
    template = _templates().get_template("report.html")
    return template.render(title=title, sections=sections, provenance=provenance)
