"""What rules produce: findings, and the text edits that fix them."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

_QUOTED_CODE_OR_LINE = re.compile(r"`[^`]*`|\bline (\d+)")


@dataclass(frozen=True)
class Edit:
    """Puts `text` in place of the characters from `start` up to `end` of the original."""

    start: int
    end: int
    text: str = ""


@dataclass(frozen=True)
class Finding:
    """A place in the code that needs migrating. With no `fix`, the message says why."""

    line: int
    column: int
    code: str
    message: str
    fix: tuple[Edit, ...] = ()
    unsafe: bool = False
    """The fix may change the meaning, so it is applied only on request."""
    notes: tuple[str, ...] = ()
    """The fix's assumptions and warnings. They are reported whenever it is shown or applied."""
    needs: tuple[str, ...] = ()
    """The names that the fix got from `needed_imports.name_for`, which must be imported."""
    supplies: tuple[str, ...] = ()
    """The names that the fix imports itself, so that fixes on later lines need no import."""

    def naming_lines(self, name: Callable[[int], str]) -> "Finding":
        """Replaces each "line 12" in the message and notes with `name(12)`, after lines move."""

        def reword(text: str) -> str:
            return _QUOTED_CODE_OR_LINE.sub(lambda m: name(int(m[1])) if m[1] else m[0], text)

        return replace(self, message=reword(self.message), notes=tuple(map(reword, self.notes)))


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """Applies the edits to `text`. Every character outside them is preserved.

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
