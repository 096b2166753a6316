"""Reads text of one sentence a line, without holding a file in memory."""

from __future__ import annotations

import hashlib
import unicodedata
from itertools import zip_longest
from pathlib import Path
from typing import BinaryIO, Iterator

from .errors import UsageError


def read_lines(stream: BinaryIO, name: str) -> Iterator[str]:
    """Yields each line of UTF-8 in NFC, with single spaces between words. `name` is for errors.

    Only a line feed ends a line. Any other line break is a space, so it cannot shift the pairs.
    """
    for number, line in enumerate(stream, 1):
        try:
            text = line.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise _not_utf8(name, number, f"byte 0x{error.object[error.start]:02x}") from None
        if "\0" in text:  # ASCII saved as UTF-16 is valid UTF-8.
            raise _not_utf8(name, number, "a NUL byte, as in UTF-16")
        yield " ".join(unicodedata.normalize("NFC", text).split())


def read_file(path: Path) -> Iterator[str]:
    """Yields the lines of a file as `read_lines` does."""
    try:
        with path.open("rb") as stream:
            yield from read_lines(stream, str(path))
    except OSError as error:
        raise UsageError(
            f"Cannot read {path}: {error.strerror}. Give the path of a readable text file."
        ) from None


def read_pairs(source: Path, target: Path) -> Iterator[tuple[str, str]]:
    """Yields the lines of two files side by side. Either may have extra blank lines at its end."""
    for number, (left, right) in enumerate(zip_longest(read_file(source), read_file(target)), 1):
        if left is not None and right is not None:
            yield left, right
        elif left or right:
            longer, shorter = (source, target) if left else (target, source)
            raise UsageError(
                f"{longer}, line {number}: {shorter} ends before this line. "
                "Give two files with a line for each sentence, in the same order."
            )


def fingerprint(path: Path) -> str:
    """Returns the SHA-256 of the cleaned lines, which a messy copy of the file shares."""
    digest = hashlib.sha256()
    blanks = 0  # Held back until a sentence shows that they do not trail the file.
    for line in read_file(path):
        if line:
            digest.update(b"\n" * blanks + line.encode() + b"\n")
        blanks = 0 if line else blanks + 1
    return digest.hexdigest()


def _not_utf8(name: str, number: int, found: str) -> UsageError:
    return UsageError(
        f"{name}, line {number}: not UTF-8 text (found {found}). "
        "Save it as UTF-8, or convert it with `iconv -f ENCODING -t UTF-8`."
    )


def read_test_set(source: Path, target: Path) -> list[tuple[str, str]]:
    """The pairs to score on. A line that is blank on both sides is none."""
    pairs = [pair for pair in read_pairs(source, target) if any(pair)]
    if not pairs:
        raise UsageError(f"{source} and {target} are empty. BLEU needs at least one pair.")
    return pairs
