"""Keeps users' text as text in a terminal, a plot label, Markdown and LaTeX."""

import re
import unicodedata
from collections.abc import Sequence

_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*"},  # after a row's end, these would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "µ": r"\textmu{}",
    "×": r"$\times$",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "¶": r"\P{}",
    "–": r"\textendash{}",
    "…": r"\dots{}",
    "®": r"\textregistered{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0308": '"', "\u030c": "v", "\u0327": "c"}
# An underscore between letters is no emphasis, so names such as matmul_4096 stay searchable.
_MARKDOWN = re.compile(r"[\\`*\[\]|$~#]|(?<![^\W_])_|_(?![^\W_])")


def one_line(text: str) -> str:
    """Without line breaks, escape codes or other control characters."""
    return " ".join("".join(char if char.isprintable() else " " for char in text).split())


def shorten(text: str, length: int) -> str:
    """Cut in the middle, since names that share a start tend to differ at the end."""
    text = one_line(text)
    tail = (length - 1) // 2
    return text if len(text) <= length else f"{text[: length - 1 - tail]}…{text[len(text) - tail :]}"


def aligned(lines: Sequence[Sequence[object]], right: range = range(0), indent: str = "  ") -> list[str]:
    """Columns of text, of which those in `right` are set flush right."""
    widths = [max(len(str(cell)) for cell in column) for column in zip(*lines, strict=True)]
    pads = [str.rjust if place in right else str.ljust for place in range(len(widths))]
    padded = ((pad(str(cell), width) for pad, cell, width in zip(pads, line, widths, strict=True)) for line in lines)
    return [(indent + "  ".join(cells)).rstrip() for cells in padded]


def markdown(text: str) -> str:
    escaped = _MARKDOWN.sub(r"\\\g<0>", one_line(text))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _latex_char(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    base, *marks = list(unicodedata.normalize("NFD", char))
    if base.isascii() and base.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{base}}}"
    return f"{{[}}U+{ord(char):04X}{{]}}"  # pdfLaTeX stops at a character that it has no font for


def latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", "".join(map(_latex_char, unicodedata.normalize("NFC", one_line(text)))))
