"""Takes one file's bytes through the core. The result can be pickled for a worker process."""

import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

from ..base import known_names, limits
from ..base.errors import FileError
from ..base.findings import Edit, Finding, apply_edits
from ..base.options import Options
from ..base.positions import Lines
from ..base.project_facts import ProjectFacts
from ..rules import call_in_magic
from ..sources import tokens
from ..sources.encoding import Source
from ..sources.noqa import Noqa
from ..sources.notebooks import Notebook
from .core import Migration, migrate

Status = Literal["fixed", "fixable", "unsafe", "declined"]
Locator = Callable[[int, int], tuple[int | None, int, int]]
"""Maps a line and column in the core's text to the cell, line and column that the user sees."""


@dataclass(frozen=True)
class Entry:
    """A finding as the user sees it."""

    cell: int | None
    line: int
    column: int
    code: str
    status: Status
    message: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    before: Source
    after: bytes
    edits: list[Edit]
    entries: list[Entry]
    """The findings after the change is written, with their positions in the new file."""


@dataclass(frozen=True)
class Outcome:
    entries: list[Entry]
    """The findings in the file before any change."""
    change: Change | None = None


def may_matter(data: bytes, options: Options, facts: ProjectFacts) -> bool:
    # Drop zero bytes, so that a UTF-16 file gets a decoding error instead of passing as clean.
    data = data.replace(b"\0", b"")
    return known_names.is_mentioned_in(data, options, facts) or _may_need_tf2(data, options, facts)


def _may_need_tf2(data: bytes, options: Options, facts: ProjectFacts) -> bool:
    """A file that names TensorFlow counts even with no role, which it lacks if it cannot parse."""
    if not options.moves_to_tf2:
        return False
    has_work = facts.role is not None and facts.role.has_work
    return has_work or known_names.may_load_tensorflow(data.decode("latin-1"))


def examine(data: bytes, is_notebook: bool, options: Options, facts: ProjectFacts) -> Outcome:
    """Raises FileError if the file has to be parsed and cannot be."""
    if not may_matter(data, options, facts):
        return Outcome([])
    if is_notebook:
        return _examine_notebook(Source.decode_json(data), options, facts)
    return _examine_script(Source.decode(data), options, facts)


def _examine_script(source: Source, options: Options, facts: ProjectFacts) -> Outcome:
    limits.check_code_size(source.text)
    if not (
        _may_need_tf2(source.data, options, facts)
        or tokens.code_mentions_our_names(source.text, options, facts)
    ):
        return Outcome([])

    def place(line: int, column: int) -> tuple[None, int, int]:
        return None, line, column

    migration = migrate(source.text, options, facts=facts)
    entries = _entries(migration.findings, place, options)
    if not migration.edits:
        return Outcome(entries)
    later = _entries(migration.applied, place, options, "fixed")
    later += _entries(migration.remaining, place, options)
    return Outcome(entries, Change(source, source.encode(migration.text), migration.edits, later))


def _examine_notebook(source: Source, options: Options, facts: ProjectFacts) -> Outcome:
    old = Notebook(source.text)
    may_need_tf2 = _may_need_tf2(old.code.encode(errors="replace"), options, facts)
    if not (may_need_tf2 or tokens.mentions_our_names(old.source, options, facts)):
        return Outcome([])
    entries = _hidden_calls(old, options)
    if not (may_need_tf2 or tokens.code_mentions_our_names(old.code, options, facts)):
        return Outcome(entries)
    old.check_syntax()

    migration = migrate(old.code, options, old.cell_starts, facts)
    entries += _entries(migration.findings, _locator(old), options)
    if not migration.edits:
        return Outcome(entries)

    edits = old.json_edits(migration.edits)
    text = apply_edits(source.text, edits)
    new = Notebook(text)
    new.check_syntax()
    remaining = migration.remaining
    if new.code != migration.text:  # An import was moved below a magic, or a cell became empty.
        again = migrate(new.code, options, new.cell_starts, facts)
        if again.edits:
            raise FileError("a bug in tfnpu-migrate: a second pass would change its rewrite")
        remaining = again.remaining

    later = _entries(migration.applied, _locator_after(old, migration), options, "fixed")
    later += _entries(remaining, _locator(new), options) + _hidden_calls(new, options)
    return Outcome(entries, Change(source, source.encode(text), edits, later))


def _locator(notebook: Notebook) -> Locator:
    return lambda line, column: notebook.place(notebook.offset(line, column))


def _locator_after(old: Notebook, migration: Migration) -> Locator:
    lines = Lines(migration.text)
    first_lines = [lines.place(start)[0] for start in migration.cell_starts]

    def place(line: int, column: int) -> tuple[int, int, int]:
        index = bisect.bisect_right(first_lines, line) - 1
        return old.cells[index].number, line - first_lines[index] + 1, column

    return place


def _entries(
    findings: Iterable[Finding],
    place: Locator,
    options: Options,
    applied: Status = "fixable",
) -> list[Entry]:
    def status(finding: Finding) -> Status:
        if not finding.fix:
            return "declined"
        return "unsafe" if finding.unsafe and not options.unsafe_fixes else applied

    def name(line: int) -> str:
        cell, line, _ = place(line, 1)
        return f"cell {cell} line {line}" if cell else f"line {line}"

    return [
        Entry(*place(f.line, f.column), f.code, status(f), f.message, f.notes)
        for f in (finding.naming_lines(name) for finding in findings)
    ]


def _hidden_calls(notebook: Notebook, options: Options) -> list[Entry]:
    code = call_in_magic.CODE
    calls = list(call_in_magic.find(notebook, options))
    if not calls or not options.selects(code):
        return []
    # Only the file-wide comment applies: a magic's text has no Python comments.
    notebook.check_syntax()
    if Noqa(notebook.code).silences(code, line=0):
        return []
    return [Entry(*notebook.place(offset), code, "declined", text) for offset, text in calls]
