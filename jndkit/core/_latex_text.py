"""Any text as plain ASCII that pdflatex sets with no package, and never runs as a command."""

import string
import unicodedata

NO_GLYPH = r"\texttt{U+"  # how a character starts that is given by its Unicode number

_TEXT = {
    **{char: "\\" + char for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these two would be taken as an option of the line break before them.
    "[": "{[}",
    "*": "{*}",
    "‐": "-",
    "–": "--",
    "—": "---",
    "‘": "`",
    "’": "'",
    "“": "``",
    "”": "''",
    "„": ",,",
    "ß": r"\ss{}",
    "æ": r"\ae{}",
    "Æ": r"\AE{}",
    "œ": r"\oe{}",
    "Œ": r"\OE{}",
    "ø": r"\o{}",
    "Ø": r"\O{}",
    "ł": r"\l{}",
    "Ł": r"\L{}",
    "ı": r"\i{}",
}
_MATH = {
    "−": "-",
    "±": r"\pm",
    "×": r"\times",
    "÷": r"\div",
    "·": r"\cdot",
    "⋅": r"\cdot",
    "⁄": "/",
    "√": r"\surd",
    "∞": r"\infty",
    "≥": r"\geq",
    "≤": r"\leq",
    "≠": r"\neq",
    "≈": r"\approx",
    "∼": r"\sim",
    "∈": r"\in",
    "∆": r"\Delta",
    "∇": r"\nabla",
    "∂": r"\partial",
    "∑": r"\Sigma",
    "‖": r"\|",
    "→": r"\rightarrow",
    "←": r"\leftarrow",
    "↔": r"\leftrightarrow",
    "↑": r"\uparrow",
    "↓": r"\downarrow",
    "†": r"\dagger",
    "‡": r"\ddagger",
    "•": r"\bullet",
    "′": "'",
    "°": r"^\circ",
    "ℓ": r"\ell",
    # The Greek letters that LaTeX does not call by their Unicode names.
    "ε": r"\varepsilon",
    "ϵ": r"\epsilon",
    "ɛ": r"\varepsilon",
    "φ": r"\varphi",
    "ϕ": r"\phi",
    "ϑ": r"\vartheta",
    "ς": r"\varsigma",
    "λ": r"\lambda",
    "Λ": r"\Lambda",
    "ο": "o",
}
_NAMED_GREEK = "αβγδζηθικμνξπρστυχψωΓΔΘΞΠΣΥΦΨΩ"
_GREEK_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧ", "ABEZHIKMNOPTX", strict=True))
# Unicode's combining accents, and LaTeX's command for each.
_ACCENTS = {
    "\N{COMBINING GRAVE ACCENT}": "`",
    "\N{COMBINING ACUTE ACCENT}": "'",
    "\N{COMBINING CIRCUMFLEX ACCENT}": "^",
    "\N{COMBINING TILDE}": "~",
    "\N{COMBINING MACRON}": "=",
    "\N{COMBINING BREVE}": "u",
    "\N{COMBINING DOT ABOVE}": ".",
    "\N{COMBINING DIAERESIS}": '"',
    "\N{COMBINING RING ABOVE}": "r",
    "\N{COMBINING DOUBLE ACUTE ACCENT}": "H",
    "\N{COMBINING CARON}": "v",
    "\N{COMBINING DOT BELOW}": "d",
    "\N{COMBINING CEDILLA}": "c",
}


def escaped(text: str) -> str:
    r"""The text on one line, as LaTeX.

    >>> print(escaped("PGD ε=8, ℓ₂ & Göpfert"))
    PGD $\varepsilon$=8, $\ell$\textsubscript{2} \& G\"{o}pfert
    """
    one_line = " ".join(text.split())
    # macOS writes a letter and its accent in a file's name as two characters. NFC joins them.
    return "".join(_character(char) for char in unicodedata.normalize("NFC", one_line))


def _character(char: str) -> str:
    if char in _TEXT:
        return _TEXT[char]
    if char in string.printable:
        return char
    if char in _MATH:
        return f"${_MATH[char]}$"
    if char in _NAMED_GREEK:
        name = unicodedata.name(char).split()[-1].lower()  # of "GREEK SMALL LETTER ALPHA"
        return rf"$\{name.title()}$" if char.isupper() else rf"$\{name}$"
    if char in _GREEK_LIKE_LATIN:
        return _GREEK_LIKE_LATIN[char]
    return _composed(char) or f"{NO_GLYPH}{ord(char):04X}}}"


def _composed(char: str) -> str | None:
    """A character that Unicode defines by simpler ones: é, ², ½, a ligature, an italic 𝜀."""
    codes = unicodedata.decomposition(char).split()
    if not codes:
        return None
    style = codes.pop(0) if codes[0].startswith("<") else ""
    parts = [chr(int(code, base=16)) for code in codes]
    if len(parts) == 2 and parts[1] in _ACCENTS:
        latex = rf"\{_ACCENTS[parts[1]]}{{{_character(parts[0])}}}"
    else:
        latex = "".join(_character(part) for part in parts)
    if NO_GLYPH in latex:
        return None
    if style == "<super>":
        return rf"\textsuperscript{{{latex}}}"
    if style == "<sub>":
        return rf"\textsubscript{{{latex}}}"
    return latex
