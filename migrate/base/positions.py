"""Lines and offsets in a text, and where they end up after edits."""

import bisect
import itertools
import re
from collections.abc import Iterable

from .findings import Edit

NEWLINE = re.compile(r"\r\n?|\n")


class Lines:
    """Lines and columns count from 1, as editors do."""

    def __init__(self, text: str) -> None:
        self.starts = [0, *(line_end.end() for line_end in NEWLINE.finditer(text))]

    def offset(self, line: int, column: int) -> int:
        return self.starts[line - 1] + column - 1

    def place(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self.starts, offset)
        return line, offset - self.starts[line - 1] + 1


class Shift:
    """Maps offsets in a text to offsets in its edited version."""

    def __init__(self, edits: Iterable[Edit]) -> None:
        self._edits = sorted(edits, key=lambda edit: (edit.start, edit.end))
        growths = (len(edit.text) - (edit.end - edit.start) for edit in self._edits)
        self._growth = [0, *itertools.accumulate(growths)]

    def of_character(self, offset: int) -> int:
        """The new offset of a character, which comes after any text inserted at its offset.

        A character that was replaced maps to the start of its replacement.
        """
        passed = bisect.bisect_right(self._edits, offset, key=lambda edit: edit.end)
        if passed < len(self._edits):
            offset = min(offset, self._edits[passed].start)
        return offset + self._growth[passed]

    def of_boundary(self, offset: int) -> int:
        """The new offset of a boundary, which stays before any text inserted at its offset."""
        passed = bisect.bisect_left(self._edits, offset, key=lambda edit: edit.start)
        return offset + self._growth[passed]
