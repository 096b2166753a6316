"""Locates values in JSON text, and edits a notebook's multi-line strings in place."""

import json
import re
from collections.abc import Iterable, Iterator

from ..base.findings import Edit, apply_edits

_DECODER = json.JSONDecoder()
_PUNCTUATION = re.compile(r"[\s,:]*")
_CHARACTER = re.compile(r"\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.IGNORECASE | re.DOTALL)


def items(text: str, start: int) -> Iterator[range]:
    """The span of each element of the array at `start`, or each key and value of an object."""
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        _, end = _DECODER.raw_decode(text, position)
        yield range(position, end)
        position = _skip(text, end)


def member(text: str, start: int, key: str) -> int:
    """The offset of `key`'s value in the object at `start`. As in `json`, the last key wins."""
    places = list(items(text, start))
    keys = [_DECODER.raw_decode(text, place.start)[0] for place in places[::2]]
    return dict(zip(keys, places[1::2], strict=True))[key].start


def edit_lines(text: str, start: int, edits: Iterable[Edit], ensure_ascii: bool) -> Edit:
    """Edits the non-empty text at `start`, which is one JSON string or a list of lines.

    The edits' offsets assume a newline after the last line, whether or not there is one. Characters
    outside the edits keep their JSON escapes.
    """
    if text[start] == "[":
        strings = list(items(text, start))
        indent = text[start + 1 : strings[0].start]
        between = text[strings[0].stop : strings[1].start] if strings[1:] else f",{indent}"
        next_string = f'"{between}"'
        strings = [string for string in strings if len(string) > len('""')]
    else:
        strings, next_string = [range(start, _DECODER.raw_decode(text, start)[1])], ""

    first, last = strings[0].start + 1, strings[-1].stop - 1
    offsets = [
        character.start() - first
        for string in strings
        for character in _CHARACTER.finditer(text, string.start + 1, string.stop - 1)
    ]
    body = text[first:last]
    lacks_line_end = json.loads(f'"{body[offsets[-1] :]}"') != "\n"
    if lacks_line_end:
        offsets.append(len(body))
        body += r"\n"
    body += next_string
    offsets.append(len(body))

    def spell(new: str) -> str:
        lines = (json.dumps(line, ensure_ascii=ensure_ascii)[1:-1] for line in new.split("\n"))
        return rf"\n{next_string}".join(lines)

    body = apply_edits(body, (Edit(offsets[e.start], offsets[e.end], spell(e.text)) for e in edits))
    body = body.removesuffix(next_string)
    if lacks_line_end:
        body = re.sub(r"(?<!\\)((?:\\\\)*)(?:\\r)?\\n\Z", r"\1", body)
    return Edit(first, last, body)


def _skip(text: str, position: int) -> int:
    punctuation = _PUNCTUATION.match(text, position)
    return punctuation.end() if punctuation else position
