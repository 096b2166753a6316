"""Joins a notebook's code cells into one Python text, and maps edits back to the JSON."""

import bisect
import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from ..base import limits
from ..base.errors import FileError
from ..base.findings import Edit
from ..base.positions import Lines
from . import json_text, magics
from .tokens import check_syntax


@dataclass(frozen=True)
class Cell:
    number: int
    """The cell's position, counted from 1 over cells of every kind."""
    source: str
    masked: magics.MaskedCell
    start: int
    """Where the cell begins in the joined code."""


class Notebook:
    """The code of a notebook, given its JSON.

    Attributes:
        source: The code cells as written. Each ends its last line, and a blank line follows.
        code: The same with the magics masked.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        sources = _code_cells(text)
        self.source = "".join(map(_with_separator, sources.values()))
        limits.check_code_size(self.source)

        self.cells: list[Cell] = []
        start = 0
        for number, source in sources.items():
            self.cells.append(Cell(number, source, magics.mask(source), start))
            start += len(_with_separator(source))
        self.cell_starts = tuple(cell.start for cell in self.cells)
        self.code = "".join(
            cell.masked.code + _with_separator(cell.source)[len(cell.source) :]
            for cell in self.cells
        )
        self._code_lines, self._source_lines = Lines(self.code), Lines(self.source)

    def check_syntax(self) -> None:
        """Checks each cell alone. In the joined code, an indented cell could continue a block."""
        for cell in self.cells:
            check_syntax(cell.masked.code, where=f" cell {cell.number}")

    def offset(self, line: int, column: int) -> int:
        """The offset in `code` of a line and column."""
        return self._code_lines.offset(line, column)

    def place(self, offset: int) -> tuple[int, int, int]:
        """The cell's number, the line in the cell, and the column."""
        cell = self.cells[self._index_at(offset)]
        line, column = self._source_lines.place(offset)
        return cell.number, line - self._source_lines.place(cell.start)[0] + 1, column

    def json_edits(self, edits: Iterable[Edit]) -> list[Edit]:
        by_cell = defaultdict(list)
        for edit in edits:
            number, edit_in_cell = self._into_cell(edit)
            by_cell[number].append(edit_in_cell)

        text, is_ascii = self._text, self._text.isascii()
        cells = list(json_text.items(text, json_text.member(text, text.index("{"), "cells")))
        return [
            json_text.edit_lines(
                text, json_text.member(text, cells[number - 1].start, "source"), changes, is_ascii
            )
            for number, changes in by_cell.items()
        ]

    def _index_at(self, offset: int) -> int:
        return bisect.bisect_right(self.cell_starts, offset) - 1

    def _into_cell(self, edit: Edit) -> tuple[int, Edit]:
        index = self._index_at(edit.start)
        cell = self.cells[index]
        start, end = edit.start - cell.start, edit.end - cell.start
        length = len(_with_separator(cell.source)) - 1
        if start == end:
            # A cell magic has to stay on the first line, and its body may not be Python.
            while (body_start := cell.masked.body_start) is None and index + 1 < len(self.cells):
                index += 1
                cell, start = self.cells[index], 0
            start = end = max(start, body_start or 0)
        elif end > length + 1:
            raise FileError(f"a bug in tfnpu-migrate: an edit runs out of cell {cell.number}")
        else:
            end = min(end, length)

        masks = cell.masked.masks
        nearest = bisect.bisect_right(masks, start, key=lambda mask: mask.stop)
        if cell.masked.body_start is None or (nearest < len(masks) and masks[nearest].start < end):
            raise FileError(
                f"cannot rewrite cell {cell.number}: a magic is in the way; "
                "move its code to a line of its own"
            )
        return cell.number, Edit(start, end, edit.text)


def _with_separator(source: str) -> str:
    return source + ("\n" if source.endswith("\n") else "\n\n")


def _code_cells(text: str) -> dict[int, str]:
    """The source of each code cell that is not blank, by the cell's number."""
    try:
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(json.loads(text)["cells"], start=1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, RecursionError) as error:
        raise FileError(f"cannot parse the notebook's JSON: {error}") from error
    except (KeyError, TypeError) as error:
        raise FileError(
            "cannot parse: not a notebook of format 4; open it in Jupyter and save it again"
        ) from error
    return {number: source for number, source in sources.items() if source.strip()}
