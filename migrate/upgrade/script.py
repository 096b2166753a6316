"""One file as the `--tf2` rules see it: its text, its names, its role and its opt-outs."""

import ast
import re
from typing import Any

from ..base.errors import FileError
from ..base.findings import Edit, Finding
from ..base.options import Options
from ..base.positions import NEWLINE, Lines
from ..base.project_facts import ProjectFacts
from ..sources import tokens
from ..sources.noqa import Noqa
from .symbols import Place, Symbols

_END_OF_LINE = re.compile(r"[ \t]*(?P<comment>#[^\r\n]*)?(?=[\r\n]|\Z)")


class Script:
    def __init__(self, text: str, options: Options, facts: ProjectFacts) -> None:
        assert facts.role
        self.text, self.options, self.role = text, options, facts.role
        self.facts = facts
        self.symbols = Symbols(tokens.parse(text))
        self._lines, self._noqa = Lines(text), Noqa(text)

    def allows(self, code: str, node: Any) -> bool:
        return self.options.selects(code) and not self._noqa.silences(code, node.lineno)

    def finding(
        self, node: Any, code: str, message: str, *fix: Edit, notes: tuple[str, ...] = ()
    ) -> Finding:
        return Finding(*self._lines.place(self.span(node)[0]), code, message, fix, notes=notes)

    def span(self, node: Any) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        # Before Python 3.12, `ast` can misplace the names in an f-string of several lines.
        if isinstance(node, ast.Name) and not self.text.startswith(node.id, start):
            raise FileError(f"cannot rewrite line {node.lineno}: move the code out of the f-string")
        return start, self._offset(node.end_lineno, node.end_col_offset)

    def before(self, statement: ast.stmt, lines: list[str]) -> Edit:
        """Inserts statements above a top-level one, and above its decorators."""
        decorators = getattr(statement, "decorator_list", ())
        start = self.span(statement)[0]
        if decorators:
            start = self.text.rindex("@", 0, self.span(decorators[0])[0])
        separator = "; " if start != self._line_start(start) else self._newline(start)
        return Edit(start, start, separator.join([*lines, ""]))

    def after(self, statement: ast.stmt, lines: list[str]) -> Edit:
        """Inserts statements after a simple one. In a notebook, they stay in its cell."""
        start, end = self.span(statement)
        if not (rest := self._rest_if_alone(start, end)):
            return Edit(end, end, "; ".join(["", *lines]))
        return Edit(rest.end(), rest.end(), self._break(start).join(["", *lines]))

    def replace(self, statement: ast.stmt, line: str, more: list[str]) -> list[Edit]:
        """Replaces an import, and keeps the comments that were inside it."""
        start, end = self.span(statement)
        comments = re.findall(r"#[^\r\n]*", self.text[start:end])
        kept = comments if self._rest_if_alone(start, end) else []
        edit = Edit(start, end, self._break(start).join([*kept, line]))
        return [edit, self.after(statement, more)] if more else [edit]

    def remove(self, place: Place, block_survives: bool) -> list[Edit]:
        start, end = self.span(place.statement)
        rest = self._rest_if_alone(start, end)
        if not (rest and block_survives) or "#" in self.text[start:end]:
            return self.replace(place.statement, "pass", [])
        if rest["comment"]:
            return [Edit(start, rest.start("comment"))]
        line_end = NEWLINE.match(self.text, rest.end())
        return [Edit(self._line_start(start), (line_end or rest).end())]

    def _rest_if_alone(self, start: int, end: int) -> re.Match[str] | None:
        """The rest of a statement's last line, unless it shares its lines with other code."""
        is_first = not self.text[self._line_start(start) : start].strip()
        return _END_OF_LINE.match(self.text, end) if is_first else None

    def _break(self, start: int) -> str:
        return self._newline(start) + self.text[self._line_start(start) : start]

    def _newline(self, offset: int) -> str:
        found = NEWLINE.search(self.text, offset) or NEWLINE.search(self.text)
        return found[0] if found else "\n"

    def _line_start(self, offset: int) -> int:
        return offset - self._lines.place(offset)[1] + 1

    def _offset(self, line: int, utf8_column: int) -> int:
        start = self._lines.starts[line - 1]
        return start + len(self.text[start : start + utf8_column].encode()[:utf8_column].decode())
