"""Masks the IPython magics in a notebook cell, giving valid Python with the same offsets.

The Python code in `%time` and similar magics stays visible, as a statement that may or may not run.
Any other magic becomes a tuple of the names that it could read, so that no rule mistakes those
variables for unused.
"""

import keyword
import re
from dataclasses import dataclass

from ..base.errors import FileError
from .tokens import check_syntax

_RUNS_PYTHON = "(?:time|timeit|prun|memit|debug|capture)"
_REST = r"(?:\\\r?\n|[^\r\n])*"
_CELL_MAGIC = re.compile(rf"\s*(?P<line>%%(?P<python>{_RUNS_PYTHON}\b)?[^\r\n]*)(?:\r\n?|\n)?")
_LINE_MAGIC = re.compile(
    rf"[ \t]*(?P<target>[\w.(\[][\w.,()\[\] \t]*=[ \t]*(?=[%!]))?"
    rf"(?P<magic>[%!?]{_REST}|[\w.*\[\]]+\?\??[ \t]*(?![^\r\n]))"
)
# IPython accepts these without their `%` when they are alone in a cell.
_AUTOMAGIC = re.compile(r"\s*(?P<magic>(?:pip|conda|cd|ls|cat|mkdir|rm|cp|mv|run) [^\r\n]*)\s*")
_PYTHON_PREFIX = re.compile(rf"%{_RUNS_PYTHON}(?:[ \t]+-(?:[nrplsTD][ \t]*\S+|[oqtc]+\b))*[ \t]+")
_TOKEN = re.compile(
    r"""(?P<triple>'{3}|"{3})(?:\\.|[^\\])*?(?P=triple)"""
    r"""|(?P<quote>['"])(?:\\\r\n|\\.|[^\\\r\n])*?(?P=quote)"""
    r"|#[^\r\n]*|\\\r?\n|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<newline>\r\n?|\n)",
    re.DOTALL,
)
_EXPANSION = re.compile(r"\{[^{}]*\}|\$\w+")


@dataclass(frozen=True)
class MaskedCell:
    code: str
    masks: tuple[range, ...] = ()
    """The parts of `code` that differ from the cell."""
    body_start: int | None = 0
    """The first place where Python can be inserted; None in a cell of another language."""


def mask(source: str) -> MaskedCell:
    if cell_magic := _CELL_MAGIC.match(source):
        start, end = cell_magic.span("line")
        header = _blank(source[:start]) + _names_read(cell_magic["line"])
        if not cell_magic["python"]:
            return MaskedCell(header + _blank(source[end:]), (range(len(source)),), None)
        body = _mask_lines(header + source[end:], cell_magic.end())
        return MaskedCell(body.code, (range(end), *body.masks), cell_magic.end())
    if (automagic := _AUTOMAGIC.fullmatch(source)) and not _parses(source):
        return MaskedCell(_blank(source), (range(*automagic.span()),), None)
    return _mask_lines(source, 0)


def _mask_lines(source: str, position: int) -> MaskedCell:
    code, masks = list(source), []
    while position < len(source):
        if line := _LINE_MAGIC.match(source, position):
            start, position = line.span("magic")
            replacement = _stand_in(line["magic"], is_value=bool(line["target"]))
            code[start : start + len(replacement)] = replacement
            masks.append(range(start, start + len(replacement)))
        position = _end_of_statement(source, position)
    return MaskedCell("".join(code), tuple(masks))


def _end_of_statement(source: str, position: int) -> int:
    """A `%` or `!` that starts a line inside brackets or a string is not a magic."""
    depth = 0
    for token in _TOKEN.finditer(source, position):
        depth += bool(token["open"]) - bool(token["close"])
        if token["newline"] and depth <= 0:
            return token.end()
    return len(source)


def _stand_in(magic: str, is_value: bool) -> str:
    """The text that masks the magic. It covers only the prefix if the rest is Python."""
    if prefix := _PYTHON_PREFIX.match(magic):
        # `%timeit` discards its assignments and does not return its code's value, so the mask makes
        # the statement conditional and the value a tuple.
        lead = ("0, " if is_value else "if 1:").ljust(prefix.end())
        if _parses(lead + magic[prefix.end() :]):
            return lead
    # An assigned magic becomes `_`, so that its value is unknown to the analysis.
    return _names_read(magic, otherwise="_" if is_value else "0")


def _names_read(magic: str, otherwise: str = "0") -> str:
    if magic.startswith("!"):
        read = " ".join(_EXPANSION.findall(magic))
    else:
        read = re.sub(r"^%+\w*", "", magic)
    words = dict.fromkeys(re.findall(r"\w+", read))
    names = "".join(f"{w}," for w in words if w.isidentifier() and not keyword.iskeyword(w))
    # Pad with spaces only, even over a continued line's newline, so that all the names fit.
    return (names or otherwise).ljust(len(magic))


def _blank(text: str) -> str:
    return re.sub(r"[^\r\n]", " ", text)


def _parses(code: str) -> bool:
    try:
        check_syntax(code)
    except FileError:
        return False
    return True
