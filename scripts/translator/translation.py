"""Sentences in, sentences out."""

from __future__ import annotations

import functools
import math
from typing import Any, Callable, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from .batches import Batch, pad
from .config import Config
from .ensemble import Ensemble
from .errors import UsageError
from .search import Results, beam_search, rewarded
from .vocabulary import END, PAD, Vocabulary

_ROWS = 32  # Sentences that are searched at once.


class Alignment(NamedTuple):
    source: list[str]
    target: list[str]
    attention: np.ndarray  # [target, source]


class Hypothesis(NamedTuple):
    text: str
    score: float


def search(
    model: Any, ids: tf.Tensor, lengths: tf.Tensor, config: Config, width: int, n_best: int
) -> Results:
    """Translate padded `ids`, which end in END, with a model's `encode` and `step`."""
    memory, states = model.encode(ids, lengths)
    rows, units = tf.shape(ids)[0], tf.nest.flatten(states)[0].shape[1]

    def by_row(values: tf.Tensor) -> tf.Tensor:
        return tf.reshape(values, [rows, width, values.shape[1]])

    def advance(states: Any, tokens: tf.Tensor) -> tuple[tf.Tensor, Any]:
        states = tf.nest.map_structure(lambda part: tf.reshape(part, [-1, units]), states)
        odds, states = model.step(memory, tokens, states)
        return by_row(odds), tf.nest.map_structure(by_row, states)

    limits = tf.where(lengths > 1, 2 * lengths + 10, 0)
    count = width if config.token_reward else n_best
    found = beam_search(advance, states, limits, width, config.length_penalty, count)
    return rewarded(found, config.token_reward, n_best)


class _Traced(NamedTuple):
    encode: Callable[..., Any]
    step: Callable[..., Any]


class Translator:
    """A model with its vocabularies."""

    def __init__(
        self,
        model: Ensemble,
        config: Config,
        vocabularies: Sequence[Vocabulary],
        fixed_shapes: bool,
    ) -> None:
        self._model = model
        self._source, self._target = vocabularies
        self._config = config
        self._fixed_width = config.max_length + 1 if fixed_shapes else None
        self._searcher = functools.lru_cache(maxsize=None)(self._make_searcher)

    def translate(self, sentences: Sequence[str], beam_width: int) -> list[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        return [found[0].text for found in self.hypotheses(sentences, beam_width, 1)]

    def hypotheses(
        self, sentences: Sequence[str], beam_width: int, n_best: int
    ) -> list[list[Hypothesis]]:
        """Up to `n_best` translations of each sentence, best first."""
        encoded = [self._source.encode(sentence) for sentence in sentences]
        # Sorted by length, so that the searches of a batch end together.
        order = sorted(range(len(encoded)), key=lambda n: len(encoded[n]))
        results: dict[int, list[tuple[list[int], float]]] = {}
        for start in range(0, len(order), _ROWS):
            places = order[start : start + _ROWS]
            results.update(
                zip(places, self._search([encoded[n] for n in places], beam_width, n_best))
            )
        return [
            [Hypothesis(self._target.decode(ids), score) for ids, score in results[n]]
            for n in range(len(encoded))
        ]

    def align(self, sentence: str, beam_width: int) -> Alignment:
        """Where each token of the translation looked."""
        source = self._source.encode(sentence)
        target, _ = self._search([source], beam_width, 1)[0][0]
        batch = Batch(*map(tf.constant, (*pad([source], 1), *pad([target], 1))))
        attention = self._model.attention(batch)
        labels = [self._target.token(token) for token in [*target, END]]
        return Alignment([*self._source.split(sentence), labels[-1]], labels, attention[0].numpy())

    def _search(
        self, sources: list[list[int]], beam_width: int, n_best: int
    ) -> list[list[tuple[list[int], float]]]:
        if self._fixed_width is None:
            ids, lengths = pad(sources, len(sources))
        else:
            # A sentence that is too long for the usual shape takes a multiple of it.
            multiple = max(map(len, sources)) // self._fixed_width + 1
            ids, lengths = pad(sources, _ROWS, multiple * self._fixed_width)
        found = self._searcher(beam_width, n_best)(tf.constant(ids), tf.constant(lengths))
        tokens, scores = (part.numpy()[: len(sources)] for part in found)
        if np.isnan(scores).any():
            raise UsageError(
                "The model gives NaN, so its training diverged. Try another --checkpoint, or "
                "train in a new folder with a lower --learning-rate."
            )
        return [
            [
                (row[row != PAD].tolist(), float(score))
                for row, score in zip(*each)
                if score > -math.inf
            ]
            for each in zip(tokens, scores)
        ]

    def _make_searcher(self, beam_width: int, n_best: int) -> Callable[..., Results]:
        def on(model: Any) -> Callable[..., Results]:
            return lambda ids, lengths: search(
                model, ids, lengths, self._config, beam_width, n_best
            )

        if self._fixed_width is None:
            signature = [tf.TensorSpec([None] * rank, tf.int32) for rank in (2, 1)]
            return tf.function(on(self._model), input_signature=signature, autograph=False)
        # An NPU gets a graph for each shape of the model's two parts, and the search stays eager.
        parts = self._model.encode, self._model.step
        return on(_Traced(*(tf.function(part, autograph=False) for part in parts)))
