"""Reads text of one sentence a line, without holding a file in memory."""

from __future__ import annotations

import gzip
import hashlib
import itertools
import unicodedata
import zlib
from pathlib import Path
from typing import Any, Iterator, NamedTuple, Union

from .errors import UsageError

_CHUNK = 1 << 16  # Bytes, which hold about a thousand sentences


class Column(NamedTuple):
    """One side of a tab-separated file."""

    path: Path
    number: int  # From 1

    def __str__(self) -> str:
        return f"column {self.number} of {self.path}"


Text = Union[Path, Column]


def read_chunks(stream: Any, name: str, column: int | None = None) -> Iterator[list[str]]:
    """Yields the lines that have arrived, in NFC and with single spaces. `name` is for errors.

    Only a line feed ends a line, unless the text has none. Any other line break is a space, so it
    cannot shift the pairs.
    """
    numbers, width = itertools.count(1), 0
    for chunk in _raw_chunks(stream, name):
        lines = []
        for raw, number in zip(chunk, numbers):
            text = _decode(raw, name, number)
            if column is not None and text.strip():
                cells = text.split("\t")
                width = width or max(len(cells), column)
                if len(cells) != width:
                    raise UsageError(
                        f"{name}, line {number}: {len(cells)} tab-separated columns, not {width}. "
                        "Give every line the same columns, with no tab inside a sentence."
                    )
                text = cells[column - 1]
            lines.append(" ".join(unicodedata.normalize("NFC", text).split()))
        yield lines


def read_file_chunks(text: Text) -> Iterator[list[str]]:
    """Yields the lines of a file, which may be gzipped, as `read_chunks` does."""
    path, column = text if isinstance(text, Column) else (text, None)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            yield from read_chunks(stream, str(path), column)
    except (OSError, EOFError, zlib.error) as error:
        raise UsageError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}. Give the path of a "
            "readable text file, whose name ends in .gz only if it is a whole gzip file."
        ) from None


def read_file(text: Text) -> Iterator[str]:
    return itertools.chain.from_iterable(read_file_chunks(text))


def is_table(path: Path) -> bool:
    return path.name.lower().endswith((".tsv", ".tsv.gz"))


def read_pairs(source: Text, target: Text) -> Iterator[tuple[str, str]]:
    """Yields the lines of two files side by side. Either may have extra blank lines at its end."""
    sides = itertools.zip_longest(read_file(source), read_file(target))
    for number, (left, right) in enumerate(sides, 1):
        if left is not None and right is not None:
            yield left, right
        elif left or right:
            longer, shorter = (source, target) if left else (target, source)
            raise UsageError(
                f"{longer}, line {number}: {shorter} ends before this line. "
                "Give two files with a line for each sentence, in the same order."
            )


def fingerprint(text: Text) -> str:
    """Returns the SHA-256 of the cleaned lines, which a messy copy of the file shares."""
    digest = hashlib.sha256()
    blanks = 0  # Held back until a sentence shows that they do not trail the file.
    for line in read_file(text):
        if line:
            digest.update(b"\n" * blanks + line.encode() + b"\n")
        blanks = 0 if line else blanks + 1
    return digest.hexdigest()


def read_test_set(source: Text, target: Text) -> list[tuple[str, str]]:
    """The pairs to score on. A line that is blank on both sides is none."""
    pairs = [pair for pair in read_pairs(source, target) if any(pair)]
    if not pairs:
        raise UsageError(f"{source} and {target} are empty. BLEU needs at least one pair.")
    return pairs


def _raw_chunks(stream: Any, name: str) -> Iterator[list[bytes]]:
    rest, has_line_feed = b"", False
    for data in iter(lambda: stream.read1(_CHUNK), b""):
        *lines, rest = (rest + data).split(b"\n")
        if lines and not has_line_feed and lines[0].strip().count(b"\r") > 1:
            raise UsageError(
                f"{name}, line 1: it has carriage returns inside, so the text mixes two kinds of "
                "line end. Save it with one kind."
            )
        has_line_feed = has_line_feed or bool(lines)
        yield lines
    if rest:
        yield [rest] if has_line_feed else rest.splitlines()  # Classic Mac OS ends lines with CR.


def _decode(line: bytes, name: str, number: int) -> str:
    try:
        text = line.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise _not_utf8(name, number, f"byte 0x{error.object[error.start]:02x}") from None
    if "\0" in text:  # ASCII saved as UTF-16 is valid UTF-8.
        raise _not_utf8(name, number, "a NUL byte, as in UTF-16")
    return text


def _not_utf8(name: str, number: int, found: str) -> UsageError:
    return UsageError(
        f"{name}, line {number}: not UTF-8 text (found {found}). "
        "Save it as UTF-8, or convert it with `iconv -f ENCODING -t UTF-8`."
    )
