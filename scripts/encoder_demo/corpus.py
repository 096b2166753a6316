"""From a text file to batches of word numbers."""

from __future__ import annotations

import collections
import itertools
from pathlib import Path
from typing import Iterator, NamedTuple, Sequence

BATCH_SIZE = 16
MAX_WORDS = 32  # static_rnn's graph, and the time to build it, grow with each word.
MAX_VOCABULARY = 256  # Any larger, and the softmax is what gets timed.

END, RARE = 0, 1
_FIRST_WORD = 2


class TextError(Exception):
    """The file cannot serve as sentences. The message names it and the cause."""


class Batch(NamedTuple):
    words: list[list[int]]  # [batch, steps], padded with END
    next_words: list[list[int]]
    lengths: list[int]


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
    """Sentences cut to `MAX_WORDS`, with a number for each of the commonest words."""

    def __init__(self, sentences: Sequence[Sequence[str]]) -> None:
        self._sentences = [sentence[:MAX_WORDS] for sentence in sentences]
        counts = collections.Counter(itertools.chain.from_iterable(self._sentences))
        common = counts.most_common(MAX_VOCABULARY - _FIRST_WORD)
        self._numbers = {word: number for number, (word, _) in enumerate(common, _FIRST_WORD)}
        self.vocabulary_size = _FIRST_WORD + len(common)
        self.steps = max(map(len, self._sentences))

    def batches(self) -> Iterator[Batch]:
        """Batches of one shape, in the file's order, over and over."""
        sentences = itertools.cycle(self._sentences)
        while True:
            chosen = list(itertools.islice(sentences, BATCH_SIZE))
            yield Batch(
                [self._encode(sentence) for sentence in chosen],
                [self._encode(sentence[1:]) for sentence in chosen],
                [len(sentence) for sentence in chosen],
            )

    def _encode(self, words: Sequence[str]) -> list[int]:
        return [self._numbers.get(word, RARE) for word in words] + [END] * (self.steps - len(words))
