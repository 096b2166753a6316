"""A unified diff in the file's own encoding and line ends, so that `patch` can apply it."""

import bisect
import difflib
import io
import os
import re
from collections.abc import Iterator

from ..base.positions import Shift
from ..pipeline.outcome import Change

_NO_NEWLINE = b"\n\\ No newline at end of file\n"


def unified_diff(path: str, change: Change) -> bytes:
    old, new = io.BytesIO(change.before.data).readlines(), io.BytesIO(change.after).readlines()
    name = _quoted(path)
    lines = [b"--- %s\n" % name, b"+++ %s\n" % name]
    for hunk in _EditMatcher(change, old, new).get_grouped_opcodes():
        old_range, new_range = _range(hunk[0][1], hunk[-1][2]), _range(hunk[0][3], hunk[-1][4])
        lines.append(b"@@ -%s +%s @@\n" % (old_range, new_range))
        for tag, old_start, old_end, new_start, new_end in hunk:
            if tag == "equal":
                lines += [b" " + line for line in old[old_start:old_end]]
            else:
                lines += [b"-" + line for line in old[old_start:old_end]]
                lines += [b"+" + line for line in new[new_start:new_end]]
    return b"".join(line if line.endswith(b"\n") else line + _NO_NEWLINE for line in lines)


class _EditMatcher(difflib.SequenceMatcher):  # type: ignore[type-arg]
    """Compares only the lines that the edits touch, since a full diff takes quadratic time."""

    def __init__(self, change: Change, old: list[bytes], new: list[bytes]) -> None:
        super().__init__()
        self._change, self._old, self._new = change, old, new

    def get_matching_blocks(self) -> list[difflib.Match]:
        blocks: list[difflib.Match] = []
        for i, j, size in self._matches():
            if blocks and (blocks[-1].a + blocks[-1].size, blocks[-1].b + blocks[-1].size) == (
                i,
                j,
            ):
                blocks[-1] = blocks[-1]._replace(size=blocks[-1].size + size)
            elif size:
                blocks.append(difflib.Match(i, j, size))
        return [*blocks, difflib.Match(len(self._old), len(self._new), 0)]

    def _matches(self) -> Iterator[tuple[int, int, int]]:
        i = j = 0
        for next_i, next_j in [*self._untouched_lines(), (len(self._old), len(self._new))]:
            if (i, j) != (next_i, next_j):
                between = difflib.SequenceMatcher(None, self._old[i:next_i], self._new[j:next_j])
                yield from ((i + a, j + b, size) for a, b, size in between.get_matching_blocks())
            if next_i < len(self._old):
                yield next_i, next_j, 1
            i, j = next_i + 1, next_j + 1

    def _untouched_lines(self) -> Iterator[tuple[int, int]]:
        """Yields the old and the new index of each line that no edit changed."""
        before, shift = self._change.before, Shift(self._change.edits)
        new_starts = _line_starts(self._change.after.decode(before.encoding))
        previous = -1
        for i, start in enumerate(_line_starts(before.text)):
            moved = shift.of_character(start)
            j = bisect.bisect_left(new_starts, moved)
            if j > previous and new_starts[j : j + 1] == [moved] and self._old[i] == self._new[j]:
                previous = j
                yield i, j


def _line_starts(text: str) -> list[int]:
    return [line.start() for line in re.finditer(r"[^\n]*\n|[^\n]+", text)]


def _range(start: int, end: int) -> bytes:
    if end - start == 1:
        return b"%d" % end
    return b"%d,%d" % (start + (end > start), end - start)


def _quoted(path: str) -> bytes:
    """The path, quoted as a C string if needed. Both `patch` and `git apply` read that form."""
    name = os.fsencode(path)
    if path.isprintable() and not re.search(r'[ "]', path):
        return name
    return b'"%s"' % re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%03o" % ord(byte[0]), name)
