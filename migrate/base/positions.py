"""Lines and offsets in a text, and where they end up after edits."""

import bisect
import functools
import itertools
import re
from collections.abc import Iterable

from .findings import Edit, apply_edits

NEWLINE = re.compile(r"\r\n?|\n")


class Lines:
    """Lines and columns count from 1, as editors do."""

    def __init__(self, text: str) -> None:
        self.starts = _line_starts(text)

    def offset(self, line: int, column: int) -> int:
        return self.starts[line - 1] + column - 1

    def place(self, offset: int) -> tuple[int, int]:
        line = bisect.bisect_right(self.starts, offset)
        return line, offset - self.starts[line - 1] + 1


@functools.lru_cache(maxsize=4)  # Each step asks again about the same few versions of a file.
def _line_starts(text: str) -> tuple[int, ...]:
    return (0, *map(re.Match.end, NEWLINE.finditer(text)))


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


def inverse(text: str, edits: Iterable[Edit]) -> list[Edit]:
    """The edits that turn the edited text back into `text`."""
    undoing, growth = [], 0
    for edit in sorted(edits, key=lambda edit: (edit.start, edit.end)):
        start = edit.start + growth
        undoing.append(Edit(start, start + len(edit.text), text[edit.start : edit.end]))
        growth += len(edit.text) - (edit.end - edit.start)
    return undoing


def compose(text: str, first: Iterable[Edit], second: Iterable[Edit]) -> list[Edit]:
    """Edits of `text` with the effect of `first`, followed by `second` on the result."""
    first = list(first)
    middle = apply_edits(text, first)
    both = [(edit, True) for edit in inverse(text, first)] + [(edit, False) for edit in second]
    both.sort(key=lambda item: (item[0].start, item[0].end))

    # Edits that touch in the middle text become one.
    composed, growth, index = [], 0, 0
    while index < len(both):
        start = end = both[index][0].start
        old_start, later = start - growth, []
        while index < len(both) and both[index][0].start <= end:
            edit, is_first = both[index]
            end, index = max(end, edit.end), index + 1
            if is_first:
                growth += edit.end - edit.start - len(edit.text)
            else:
                later.append(Edit(edit.start - start, edit.end - start, edit.text))
        composed.append(Edit(old_start, end - growth, apply_edits(middle[start:end], later)))
    return composed
