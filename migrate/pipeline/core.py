"""Runs the rules on a text, applies their fixes and checks the result. It touches no file."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..base import limits
from ..base.errors import FileError
from ..base.findings import Edit, Finding, apply_edits
from ..base.options import Options
from ..base.positions import Lines, Shift, compose, inverse
from ..base.project_facts import ALONE, ProjectFacts
from . import phases

_MOST_PHASES = 8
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


def migrate(
    text: str,
    options: Options = _DEFAULTS,
    cell_starts: Sequence[int] = (),
    facts: ProjectFacts = ALONE,
) -> Migration:
    """Applies the fixes, and checks that the result parses and needs no further one.

    Args:
        text: A Python file, or a notebook's code cells joined.
        options: The user's choices.
        cell_starts: For a notebook, the offsets in `text` at which its cells begin.
        facts: What is known about the rest of the project.

    Raises:
        FileError: The text is not Python, or the result fails a check.
    """
    limits.check_code_size(text)
    with limits.room_to_recurse():
        if options.moves_to_tf2 and not facts.role:
            facts = dataclasses.replace(facts, role=phases.role_alone(text))
        migration = _migrate(text, options, cell_starts, facts)
        return migration if options.moves_to_tf2 else _with_note_on_tf2(migration, options)


def _migrate(
    original: str, options: Options, cell_starts: Sequence[int], facts: ProjectFacts
) -> Migration:
    """Runs the phases in turn until none has a fix, since one's rewrite can enable another's."""
    order = [phases.main, phases.tf2] if options.moves_to_tf2 else [phases.main]
    text, last_to_edit = original, None
    edits: list[Edit] = []
    fixable: list[Finding] = []  # With positions in the original.
    applied: list[Finding] = []
    first_findings: list[Finding] | None = None
    settled: list[list[Finding]] = []  # What each phase finds in the text as it is now.

    for phase in itertools.islice(itertools.cycle(order), _MOST_PHASES):
        try:
            findings, fixes = phase(text, options, cell_starts, facts)
        except FileError as error:
            if not edits:
                raise
            raise FileError(f"a bug in tfnpu-migrate: its rewrite is broken ({error})") from error
        first_findings = findings if first_findings is None else first_findings
        if not fixes:
            settled.append(findings)
            if len(settled) < len(order):
                continue
            remaining = _in_order(*settled)
            if options.moves_to_tf2:  # A later phase may have mended what the first one reported.
                back = _mover(text, inverse(original, edits))
                first_findings = _in_order(fixable, list(map(back, remaining)))
            return Migration(text, cell_starts, edits, first_findings, applied, remaining)
        if phase is last_to_edit:
            break

        fixes = _keep_last_line_open(text, fixes)
        fixed = [finding for finding in findings if phases.applies(finding, options)]
        fixable += map(_mover(text, inverse(original, edits)), fixed)
        applied = list(map(_mover(text, fixes), _in_order(applied, fixed)))
        cell_starts = tuple(map(Shift(fixes).of_boundary, cell_starts))
        edits = compose(original, edits, fixes) if edits else fixes
        text, settled, last_to_edit = apply_edits(text, fixes), [], phase
    raise FileError("a bug in tfnpu-migrate: a second pass would change its rewrite")


def _mover(text: str, edits: list[Edit]) -> Callable[[Finding], Finding]:
    """Maps a finding in the text to the same finding in its edited version."""
    if not edits:
        return lambda finding: finding
    shift, old_lines, new_lines = Shift(edits), Lines(text), Lines(apply_edits(text, edits))

    def new_place(line: int, column: int) -> tuple[int, int]:
        return new_lines.place(shift.of_character(old_lines.offset(line, column)))

    def moved(finding: Finding) -> Finding:
        line, column = new_place(finding.line, finding.column)
        finding = finding.naming_lines(lambda other: f"line {new_place(other, 1)[0]}")
        return dataclasses.replace(finding, line=line, column=column)

    return moved


def _in_order(*groups: list[Finding]) -> list[Finding]:
    return sorted(itertools.chain(*groups), key=lambda finding: (finding.line, finding.column))


def _with_note_on_tf2(migration: Migration, options: Options) -> Migration:
    """Adds a note to the first finding if the result still needs `tf.contrib`."""
    if not migration.findings or options.target == "ascend":
        return migration
    if not (name := phases.name_from_contrib(migration.text)):
        return migration
    note = f"TensorFlow 2 has no {name}, so this file needs --tf2 to run there"

    def noted(findings: list[Finding]) -> list[Finding]:
        return [dataclasses.replace(f, notes=(*f.notes, note)) for f in findings[:1]] + findings[1:]

    return dataclasses.replace(
        migration,
        findings=noted(migration.findings),
        applied=noted(migration.applied),
        remaining=migration.remaining if migration.applied else noted(migration.remaining),
    )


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
