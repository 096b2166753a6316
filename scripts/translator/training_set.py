"""A run's training corpus, encoded and ready to be read in batches."""

from __future__ import annotations

import itertools
import tempfile
from pathlib import Path
from typing import Iterator, Sequence

import tensorflow as tf

from . import batches, corpus
from .config import Config
from .errors import UsageError
from .vocabulary import UNKNOWN, Vocabulary

_HOPELESS = 0.5  # With this share of unknown tokens, a model has little to learn from.


def training_pairs(config: Config) -> Iterator[tuple[str, str]]:
    return itertools.islice(corpus.read_pairs(*config.training_files()), config.held_out, None)


def held_out_pairs(config: Config) -> Iterator[tuple[str, str]]:
    return itertools.islice(corpus.read_pairs(*config.training_files()), config.held_out)


class TrainingSet:
    """Keeps its examples in a temporary folder until the end of its `with` block."""

    def __init__(
        self, config: Config, vocabularies: Sequence[Vocabulary], fixed_shapes: bool
    ) -> None:
        self._config, self._fixed_shapes = config, fixed_shapes
        self._vocabularies = vocabularies
        self._folder = tempfile.TemporaryDirectory(prefix="nmt-examples-")
        tokens, unknown = [0, 0], [0, 0]

        def encode(side: int, sentence: str) -> list[int]:
            ids = vocabularies[side].encode(sentence)
            tokens[side] += len(ids)
            unknown[side] += ids.count(UNKNOWN)
            return ids

        encoded = ((encode(0, a), encode(1, b)) for a, b in training_pairs(config))
        self.counts = batches.write_examples(
            encoded, Path(self._folder.name), config.max_length, config.seed
        )
        self.unknown_shares = [count / (total or 1) for count, total in zip(unknown, tokens)]
        if not self.counts.kept:
            raise UsageError(f"Nothing to train on: {self}. Check the corpus and the settings.")

    def __enter__(self) -> TrainingSet:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def __str__(self) -> str:
        kept, empty, too_long = self.counts
        return (
            f"{kept} pairs; skipped {empty} empty and {too_long} with more than "
            f"{self._config.max_length} tokens; held out {self._config.held_out}"
        )

    @property
    def dev_unknown_shares(self) -> list[float]:
        sides = zip(self._vocabularies, zip(*corpus.read_test_set(*self._config.dev_files())))
        ids = [[id for line in lines for id in known.encode(line)] for known, lines in sides]
        return [side.count(UNKNOWN) / (len(side) or 1) for side in ids]

    def require_known_tokens(self, is_fine_tuning: bool) -> None:
        # Only the dev set shows a vocabulary whose "words" are whole training sentences.
        shares = [*self.unknown_shares, *self.dev_unknown_shares]
        advice = (
            "Give the languages of the run in --init-from, split into words as its corpus was."
            if is_fine_tuning
            else "Text without spaces between its words, such as raw Japanese, needs --tokens "
            "pieces. Otherwise check the languages, or use a larger vocabulary or --min-count 1."
        )
        for side, share in zip(("source", "target", "dev source", "dev target"), shares):
            if share > _HOPELESS:
                raise UsageError(
                    f"{share:.0%} of the {side} tokens are unknown to the vocabulary. {advice}"
                )

    def batches(self, epoch: int, skip: int = 0) -> tf.data.Dataset:
        return batches.epoch_batches(
            Path(self._folder.name),
            batch_size=self._config.batch_size,
            max_length=self._config.max_length,
            seed=self._config.seed,
            epoch=epoch,
            skip=skip,
            fixed_shapes=self._fixed_shapes,
        )
