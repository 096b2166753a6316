"""The comments that turn a rule off for one statement or for a whole file."""

import re
import tokenize
from collections import defaultdict

from .tokens import tokens

_CODES = r"(?P<codes>[A-Z]+\d+(?:[,\s]+[A-Z]+\d+)*)"
# A `noqa` comment with no code was written for some linter, so it is ignored.
_FOR_STATEMENT = re.compile(rf"#\s*noqa\s*:\s*{_CODES}", re.IGNORECASE)
_FOR_FILE = re.compile(rf"#\s*tfnpu-migrate\s*:\s*noqa\b(?:\s*:\s*{_CODES})?", re.IGNORECASE)
_EVERY_RULE = "*"


class Noqa:
    def __init__(self, text: str) -> None:
        self._in_file: set[str] = set()
        self._on_line: dict[int, set[str]] = defaultdict(set)
        if "noqa" not in text.lower():
            return

        first_line = 0
        codes: set[str] = set()
        for token in tokens(text):
            if token.type == tokenize.COMMENT:
                if match := _FOR_FILE.search(token.string):
                    self._in_file |= _codes(match)
                elif match := _FOR_STATEMENT.search(token.string):
                    self._on_line[token.start[0]] |= _codes(match)
                    codes |= _codes(match) if first_line else set()
            elif token.type == tokenize.NEWLINE:
                for line in range(first_line, token.start[0] + 1) if codes else ():
                    self._on_line[line] |= codes
                first_line, codes = 0, set()
            elif token.string.strip():
                first_line = first_line or token.start[0]

    def silences(self, code: str, line: int) -> bool:
        return bool(self._in_file & {code, _EVERY_RULE}) or code in self._on_line.get(line, ())


def _codes(match: re.Match[str]) -> set[str]:
    return set(re.split(r"[,\s]+", (match["codes"] or _EVERY_RULE).upper()))
