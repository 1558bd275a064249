"""Mathematics as MathML, which browsers draw with no script and no connection."""

import re

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

logger = logging.getLogger(__name__)


def mathml(node: nodes.Element, display: str) -> str:
    latex = node.astext().strip("`")  # GitHub's inline form is $`x`$
    latex = re.sub(r"\\tag\{(\w+)\}", r"\\qquad (\1)", latex)
    converted = convert(latex, display=display)
    unknown = re.search(r"\\[A-Za-z]+", converted)  # latex2mathml passes such a command on as text
    if unknown:
        logger.warning(f"The book cannot typeset {unknown[0]}", location=node)
    return converted


def visit_inline(writer: HTML5Translator, node: nodes.math) -> None:
    writer.body.append(mathml(node, "inline"))
    raise nodes.SkipNode


def visit_block(writer: HTML5Translator, node: nodes.math_block) -> None:
    writer.body.append(f'<div class="math">{mathml(node, "block")}</div>')
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (visit_inline, None), (visit_block, None))
