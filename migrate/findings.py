"""What rules produce: findings, and the text edits that fix them."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Edit:
    """Puts `text` in place of the characters from `start` up to `end` of the original."""

    start: int
    end: int
    text: str = ""


@dataclass(frozen=True)
class Finding:
    """A place that needs migrating. Without a `fix`, the message says why it stays."""

    line: int
    column: int
    code: str
    message: str
    fix: tuple[Edit, ...] = ()
    unsafe: bool = False
    """The fix may change the meaning, so it is applied only on request."""
    notes: tuple[str, ...] = ()
    """What the fix assumes or warns of. Reported whenever the fix is shown or applied."""
    needs: tuple[str, ...] = ()
    """What the fix asked `imports.name_for` for, and so needs imported."""


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Splices the edits into `text`, so that all they do not cover survives exactly.

    Insertions at one place keep the order in which they are given.
    """
    pieces = []
    copied = 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        if edit.start < copied:
            raise ValueError(f"edits overlap at offset {edit.start}")
        pieces += [text[copied : edit.start], edit.text]
        copied = edit.end
    return "".join(pieces) + text[copied:]
