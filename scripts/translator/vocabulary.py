"""Turns sentences into ids and back, by whole words or by SentencePiece pieces."""

from __future__ import annotations

import heapq
import io
import random
import re
from abc import ABC, abstractmethod
from collections import Counter
from pathlib import Path
from typing import Iterable, Sequence

import sentencepiece

from . import corpus
from .errors import UsageError

PAD, UNKNOWN, START, END = 0, 1, 2, 3
_SPECIALS = ("<pad>", "<unk>", "<s>", "</s>")
_OTHER_SPECIALS = ("<blank>", "<PAD>", "<UNK>")  # As other toolkits list them
# SentencePiece holds its training text in memory, so it gets a sample of this many sentences.
_SAMPLE_SIZE = 100_000


class Vocabulary(ABC):
    """The tokens of one language. No text encodes to PAD, START or END."""

    @abstractmethod
    def __len__(self) -> int:
        """Returns the number of ids, the special ones included."""

    @abstractmethod
    def encode(self, sentence: str) -> list[int]:
        """Returns the ids of a sentence, without START or END."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """Returns one line of text. UNKNOWN shows as <unk>; the other special ids do not show."""

    @abstractmethod
    def split(self, sentence: str) -> list[str]:
        """Returns the text behind each id of `encode`."""

    @abstractmethod
    def token(self, id: int) -> str:
        """Returns the spelling of an id."""


class Words(Vocabulary):
    suffix = ".words"

    def __init__(self, saved: bytes) -> None:
        self._tokens = saved.decode().split()
        first = len(_SPECIALS)
        # Without the specials, so that a word spelled like one stays a word.
        self._ids = {word: id for id, word in enumerate(self._tokens[first:], first)}
        whole = saved.endswith(b"\n") and saved.count(b"\n") == first + len(self._ids) == len(self)
        if not whole or tuple(self._tokens[:first]) != _SPECIALS:
            raise ValueError("not the special tokens followed by distinct words, one a line")

    @staticmethod
    def train(sentences: Iterable[str], size: int, min_count: int) -> bytes:
        counts = Counter(word for sentence in sentences for word in sentence.split())
        words = [word for word, count in counts.items() if count >= min_count]
        words.sort(key=lambda word: (-counts[word], word))
        return _listed(words[: size - len(_SPECIALS)])

    @staticmethod
    def adopt(path: Path) -> bytes:
        rows = [line.split() for line in corpus.read_file(path) if line]
        for row in rows:
            if len(row) > 2 or not re.fullmatch(r"[-+.\de]*", "".join(row[1:])):
                raise UsageError(
                    f"{path} has the line {' '.join(row)!r}. A vocabulary has one word a line, "
                    "perhaps followed by its count."
                )
        words = dict.fromkeys(row[0] for row in rows)
        return _listed([word for word in words if word not in _SPECIALS + _OTHER_SPECIALS])

    def __len__(self) -> int:
        return len(self._tokens)

    def encode(self, sentence: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in sentence.split()]

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._tokens[id] for id in ids if id not in (PAD, START, END))

    def split(self, sentence: str) -> list[str]:
        return sentence.split()

    def token(self, id: int) -> str:
        return self._tokens[id]


class Pieces(Vocabulary):
    suffix = ".model"

    def __init__(self, saved: bytes) -> None:
        self._model = sentencepiece.SentencePieceProcessor()
        self._model.LoadFromSerializedProto(saved)
        model = self._model
        specials = [model.pad_id(), model.unk_id(), model.bos_id(), model.eos_id()]
        # A file of ours that is cut off between two pieces parses, but has lost its special ids.
        if model.id_to_piece(0) == "\tpad" and specials != [PAD, UNKNOWN, START, END]:
            raise ValueError("not the special ids that the translator uses")
        # A user's model numbers the special tokens in its own way, and has -1 for any it lacks.
        self.pieces = specials + [piece for piece in range(len(model)) if piece not in specials]
        self.ids = {piece: id for id, piece in enumerate(self.pieces)}
        self.saved = saved

    @staticmethod
    def adopt(path: Path) -> bytes:
        try:
            return Pieces(path.read_bytes()).saved
        except (RuntimeError, ValueError, IndexError) as error:
            raise UsageError(
                f"{path} is no SentencePiece model ({error}). With pieces, give a .model file."
            ) from None

    @staticmethod
    def train(sentences: Iterable[str], size: int, min_count: int) -> bytes:
        rng = random.Random(0)
        sample = heapq.nsmallest(_SAMPLE_SIZE, filter(None, sentences), key=lambda _: rng.random())
        if not sample:
            raise UsageError("There is no text to learn pieces from. Give a corpus with sentences.")
        # A piece for each character, the mark that starts a word among them.
        needed = len(_SPECIALS) + len({*"".join(sample).replace(" ", "▁"), "▁"})
        if size < needed:
            raise UsageError(
                f"A vocabulary of {size} pieces cannot hold the characters of the corpus. "
                f"Raise its size to at least {needed}."
            )
        saved = io.BytesIO()
        try:
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=iter(sample),
                model_writer=saved,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                # Normalised output would no longer match the references.
                normalization_rule_name="identity",
                pad_id=PAD,
                unk_id=UNKNOWN,
                bos_id=START,
                eos_id=END,
                # The trainer cuts these names out of the corpus. With a tab they match no text.
                pad_piece="\tpad",
                unk_piece="\tunk",
                bos_piece="\tstart",
                eos_piece="\tend",
                unk_surface=_SPECIALS[UNKNOWN],
                num_threads=1,
                minloglevel=2,
            )
        except RuntimeError as error:
            raise UsageError(
                f"SentencePiece cannot learn from the corpus ({error}). "
                "Check that it has one sentence a line."
            ) from None
        return saved.getvalue()

    def __len__(self) -> int:
        return len(self.pieces)

    def encode(self, sentence: str) -> list[int]:
        return [self.ids[piece] for piece in self._model.encode(sentence)]

    def decode(self, ids: Sequence[int]) -> str:
        pieces = [self.pieces[id] for id in ids if id not in (PAD, START, END)]
        return " ".join(self._model.decode(pieces).split())

    def split(self, sentence: str) -> list[str]:
        return list(self._model.encode(sentence, out_type=str))

    def token(self, id: int) -> str:
        return (
            _SPECIALS[id] if id < len(_SPECIALS) else str(self._model.id_to_piece(self.pieces[id]))
        )


_KINDS: dict[str, type[Words] | type[Pieces]] = {"words": Words, "pieces": Pieces}


def learn(kind: str, sentences: Iterable[str], size: int, min_count: int, stem: Path) -> Vocabulary:
    """Learns at most `size` "words" or "pieces", specials included, and saves them at `stem`.

    `min_count` is how often a word must occur. It does not apply to pieces.
    """
    if size <= len(_SPECIALS):
        raise UsageError(
            f"A vocabulary of {size} has no room beside the {len(_SPECIALS)} special tokens. "
            "Raise its size."
        )
    _path(kind, stem).write_bytes(_KINDS[kind].train(sentences, size, min_count))
    return load(kind, stem)


def adopt(kind: str, own: Path, stem: Path) -> None:
    """Saves the user's word list or SentencePiece model at `stem`."""
    if kind == "words" and own.suffix.lower() == ".model":
        raise UsageError(f"{own} is a SentencePiece model. Use it with --tokens pieces.")
    _path(kind, stem).write_bytes(_KINDS[kind].adopt(own))


def is_same(kind: str, own: Path, stem: Path) -> bool:
    """Whether `adopt` would save what is at `stem`."""
    return _KINDS[kind].adopt(own) == _path(kind, stem).read_bytes()


def copy(kind: str, source: Path, stem: Path) -> None:
    _path(kind, stem).write_bytes(_path(kind, source).read_bytes())


def load(kind: str, stem: Path) -> Vocabulary:
    """Reads the vocabulary that `learn` saved at `stem`."""
    path = _path(kind, stem)
    try:
        return _KINDS[kind](path.read_bytes())
    except (OSError, RuntimeError, ValueError, IndexError) as error:
        raise UsageError(
            f"The vocabulary {path} is missing or damaged ({error}). "
            "Restore it from a copy, or train again in a new folder."
        ) from None


def _listed(words: Sequence[str]) -> bytes:
    return "".join(f"{token}\n" for token in [*_SPECIALS, *words]).encode()


def _path(kind: str, stem: Path) -> Path:
    return stem.with_name(stem.name + _KINDS[kind].suffix)
