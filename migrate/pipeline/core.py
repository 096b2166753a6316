"""Runs the rules on a text, applies their fixes and checks the result. It touches no file."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..analysis.module import Module
from ..base import limits
from ..base.errors import FileError
from ..base.findings import Edit, Finding, apply_edits
from ..base.options import Options
from ..base.positions import Lines, Shift
from ..fixes import needed_imports
from ..rules.registry import RULES
from ..sources.noqa import Noqa
from ..sources.tokens import check_syntax, code_mentions_our_names

_DEFAULTS = Options()


@dataclass(frozen=True)
class Migration:
    text: str
    cell_starts: Sequence[int]
    """The offsets of a notebook's cells in the new text."""
    edits: list[Edit]
    """The edits that turn the old text into the new."""
    findings: list[Finding]
    """All findings, with their positions in the old text."""
    applied: list[Finding]
    """The findings that were fixed, with their positions in the new text."""
    remaining: list[Finding]
    """The findings with no fix, or an unsafe one that was not applied, in the new text."""


def migrate(text: str, options: Options = _DEFAULTS, cell_starts: Sequence[int] = ()) -> Migration:
    """Applies the fixes, and checks that the result parses and needs no further one.

    Args:
        text: A Python file, or a notebook's code cells joined.
        options: The user's choices.
        cell_starts: For a notebook, the offsets in `text` at which its cells begin.

    Raises:
        FileError: The text is not Python, or the result fails a check.
    """
    limits.check_code_size(text)
    try:
        with _room_to_recurse():
            return _migrate(text, options, cell_starts)
    except RecursionError as error:
        raise FileError(f"cannot parse: {limits.TOO_DEEP}") from error


def _migrate(text: str, options: Options, cell_starts: Sequence[int]) -> Migration:
    module = Module(text, options, cell_starts)
    findings = _find(module)
    applied = [finding for finding in findings if _applies(finding, options)]
    if not applied:
        return Migration(text, cell_starts, [], findings, [], findings)

    edits = _keep_last_line_open(text, needed_imports.update(module, applied))
    result = apply_edits(text, edits)

    shift, old_lines, new_lines = Shift(edits), Lines(text), Lines(result)
    cell_starts = tuple(map(shift.of_boundary, cell_starts))

    def new_place(line: int, column: int) -> tuple[int, int]:
        return new_lines.place(shift.of_character(old_lines.offset(line, column)))

    def moved(finding: Finding) -> Finding:
        line, column = new_place(finding.line, finding.column)
        finding = finding.naming_lines(lambda other: f"line {new_place(other, 1)[0]}")
        return dataclasses.replace(finding, line=line, column=column)

    remaining = _second_pass(result, options, cell_starts)
    return Migration(result, cell_starts, edits, findings, list(map(moved, applied)), remaining)


def _find(module: Module) -> list[Finding]:
    noqa = Noqa(module.tree.text)
    findings: list[Finding] = []
    for rule in RULES:
        if module.options.selects(rule.CODE):
            found = [f for f in rule.check(module) if not noqa.silences(f.code, f.line)]
            module.planned += [e for f in found if _applies(f, module.options) for e in f.fix]
            findings += found
    return sorted(findings, key=lambda finding: (finding.line, finding.column))


def _applies(finding: Finding, options: Options) -> bool:
    return bool(finding.fix) and (options.unsafe_fixes or not finding.unsafe)


def _keep_last_line_open(text: str, edits: list[Edit]) -> list[Edit]:
    """Adjusts the edits so that a file with no final newline does not gain one.

    Removing the last line would otherwise leave the newline of the line before it at the end.
    """
    result = apply_edits(text, edits)
    excess = len(result) - len(result.removesuffix("\n").removesuffix("\r"))
    if text.endswith(("\n", "\r")) or not excess:
        return edits
    edits = sorted(edits, key=lambda edit: (edit.start, edit.end))
    start, tail = len(text), ""
    while len(tail) < excess or (edits and edits[-1].end == start):
        if edits and edits[-1].end == start:
            last = edits.pop()
            start, tail = last.start, last.text + tail
        else:
            start, tail = start - 1, text[start - 1] + tail
    return [*edits, Edit(start, len(text), tail[:-excess])]


def _second_pass(result: str, options: Options, cell_starts: Sequence[int]) -> list[Finding]:
    try:
        # A second run of the command would not parse such a file either.
        if not code_mentions_our_names(result, options):
            check_syntax(result)
            return []
        remaining = _find(Module(result, options, cell_starts))
    except FileError as error:
        raise FileError(f"a bug in tfnpu-migrate: its rewrite is broken ({error})") from error
    if any(_applies(finding, options) for finding in remaining):
        raise FileError("a bug in tfnpu-migrate: a second pass would change its rewrite")
    return remaining


@contextlib.contextmanager
def _room_to_recurse() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(usual + limits.RECURSION_LIMIT)
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)
