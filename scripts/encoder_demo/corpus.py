"""From a text file to batches of word numbers."""

from __future__ import annotations

import collections
import itertools
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

BATCH_SIZE = 20
STEPS = 35
MAX_VOCABULARY = 256  # Any larger, and the softmax is what gets timed.

END, RARE = 0, 1
_FIRST_WORD = 2


class TextError(Exception):
    """The file cannot serve as sentences. The message names it and the cause."""


class Batch(NamedTuple):
    words: list[list[int]]  # [batch, steps]
    next_words: list[list[int]]


def read_sentences(path: Path) -> list[list[str]]:
    """The words of each line that has any."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise TextError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise TextError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    if "\0" in text:
        raise TextError(f"{path} has NUL bytes, so it is binary or UTF-16. Save it as UTF-8.")
    sentences = [line.split() for line in text.split("\n") if line.strip()]
    if not sentences:
        raise TextError(f"{path} is empty. It needs one sentence a line.")
    return sentences


class Corpus:
    """The sentences as one stream, each closed by `END`, with numbers for the commonest words."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        counts = collections.Counter(itertools.chain.from_iterable(sentences))
        common = counts.most_common(MAX_VOCABULARY - _FIRST_WORD)
        numbers = {word: number for number, (word, _) in enumerate(common, _FIRST_WORD)}
        self.vocabulary_size = _FIRST_WORD + len(common)
        self._stream: list[int] = []
        for sentence in sentences:
            self._stream += [*(numbers.get(word, RARE) for word in sentence), END]

    def batches(self) -> Iterator[Batch]:
        """Each row starts at its own part of the stream and reads on, around and around."""
        size = len(self._stream)
        starts = [row * size // BATCH_SIZE for row in range(BATCH_SIZE)]
        for offset in itertools.count(0, STEPS):
            window = range(offset, offset + STEPS + 1)
            rows = [[self._stream[(start + at) % size] for at in window] for start in starts]
            yield Batch([row[:-1] for row in rows], [row[1:] for row in rows])
