"""Turns a notebook's code cells into one script, which runs without IPython."""

from __future__ import annotations

import ast
import dataclasses
import json
import re
from pathlib import Path

_TIMER = re.compile(r"^(\s*(?:[\w.,() ]+=\s*)?)%time\s+")
_PYTHON_CELL = re.compile(r"\s*%%(time|capture|prun)\b")
_MAGIC = re.compile(r"(\s*)([\w.,() ]+=\s*)?([%!?]|[\w.]+\?+\s*$|(pip|conda|cd|ls) )")


@dataclasses.dataclass(frozen=True)
class Notebook:
    """`origins` has the cell and line of each line of `code`; `skipped`, the lines of magics."""

    code: str
    origins: list[tuple[int, int]]
    skipped: list[int]

    def place(self, line: int) -> str:
        return "cell {}:{}".format(*self.origins[line - 1])


def read(file: str, name: str) -> Notebook:
    try:
        cells = json.loads(Path(file).read_bytes())["cells"]
        sources = {
            number: "".join(cell["source"])
            for number, cell in enumerate(cells, 1)
            if cell["cell_type"] == "code"
        }
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{name!r} is not a notebook of format 4 ({error!r}). Save it again in Jupyter."
        ) from None
    code: list[str] = []
    origins, skipped = [], []
    for number, source in sources.items():
        lines, magics = _as_python(re.split(r"\r\n?|\n", source))
        skipped += [len(code) + index + 1 for index in magics]
        origins += [(number, index + 1) for index in range(len(lines))]
        code += lines
    return Notebook("\n".join(_without_futures(code)) + "\n", origins, skipped)


def _as_python(lines: list[str]) -> tuple[list[str], list[int]]:
    """A cell's lines with its magics taken out, and the indices of those."""
    first = next((index for index, line in enumerate(lines) if line.strip()), 0)
    if _PYTHON_CELL.match(lines[first]):
        lines[first] = ""
    elif lines[first].lstrip().startswith("%%"):
        return [""] * len(lines), [first]
    magics = []
    # Only a line that Python refuses is a magic: a `%` may also start a line inside brackets.
    for _ in lines:
        index = _first_error(lines)
        magic = _MAGIC.match(lines[index]) if index is not None else None
        if index is None or not magic:
            break
        lines[index], is_timed = _TIMER.subn(r"\1", lines[index])
        if not is_timed:
            magics.append(index)
            while lines[index].endswith("\\") and index + 1 < len(lines):
                lines[index], index = "", index + 1
            lines[index] = f"{magic[1]}pass"
    return lines, magics


def _first_error(lines: list[str]) -> int | None:
    try:
        ast.parse("\n".join(lines))
    except SyntaxError as error:
        return min(error.lineno or 1, len(lines)) - 1
    return None


def _without_futures(code: list[str]) -> list[str]:
    """Any cell may import from `__future__`, but a script may do so only at its start."""
    is_future = re.compile(r"from __future__ import [\w, ]+(#.*)?$").match
    # All the others are in force anyway.
    return ["" if is_future(line) and "annotations" not in line else line for line in code]
