"""Sentences in, sentences out."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterable, Iterator, NamedTuple, Sequence

import numpy as np
import tensorflow as tf

from .batches import Batch, pad
from .config import Config
from .errors import UsageError
from .model import Memory, Model
from .search import beam_search
from .vocabulary import END, Vocabulary

_ROWS = 32  # Sentences that are searched at once.
_READ_AHEAD = 32 * _ROWS  # Sentences that are sorted by length, so that batches end together.


class Alignment(NamedTuple):
    source: list[str]
    target: list[str]
    attention: np.ndarray  # [target, source]


class Translator:
    """A model with its vocabularies."""

    def __init__(
        self,
        model: Model,
        config: Config,
        vocabularies: Sequence[Vocabulary],
        fixed_shapes: bool,
    ) -> None:
        self._model = model
        self._source, self._target = vocabularies
        self._length_penalty = config.length_penalty
        self._fixed_width = config.max_length + 1 if fixed_shapes else None
        ids, lengths = (tf.TensorSpec([None] * rank, tf.int32) for rank in (2, 1))
        units = config.num_units
        memory = Memory(*(tf.TensorSpec([None, None, n]) for n in (units, 2 * units, None)))
        states = [tf.TensorSpec([None, None, units])] * config.num_layers
        # With no signature, each shape gets its own graph.
        self._encode = _traced(model.encode, None if fixed_shapes else [ids, lengths])
        self._step = _traced(
            self._reorder_and_step, None if fixed_shapes else [memory, states, ids, ids]
        )

    def translate(
        self, sentences: Iterable[str], beam_width: int, one_by_one: bool = False
    ) -> Iterator[str]:
        """One translation for each sentence, in order. An empty sentence gives an empty one."""
        encoded = map(self._source.encode, sentences)
        read_ahead = 1 if one_by_one else _READ_AHEAD
        for chunk in iter(lambda: list(itertools.islice(encoded, read_ahead)), []):
            order = sorted(range(len(chunk)), key=lambda n: len(chunk[n]))
            results: dict[int, list[int]] = {}
            for start in range(0, len(order), _ROWS):
                places = order[start : start + _ROWS]
                results.update(zip(places, self._search([chunk[n] for n in places], beam_width)))
            yield from (self._target.decode(results[n]) for n in range(len(chunk)))

    def align(self, sentence: str, beam_width: int) -> Alignment:
        """Where each token of the translation looked."""
        source = self._source.encode(sentence)
        (target,) = self._search([source], beam_width)
        batch = Batch(*map(tf.constant, (*pad([source], 1), *pad([target], 1))))
        _, attention = self._model.force(batch)
        labels = [self._target.token(token) for token in [*target, END]]
        return Alignment([*self._source.split(sentence), labels[-1]], labels, attention[0].numpy())

    def _search(self, sources: list[list[int]], beam_width: int) -> list[list[int]]:
        if self._fixed_width is None:
            ids, lengths = pad(sources, len(sources))
        else:
            # A sentence that is too long for the usual shape takes a multiple of it.
            multiple = max(map(len, sources)) // self._fixed_width + 1
            ids, lengths = pad(sources, _ROWS, multiple * self._fixed_width)
        memory, first_states = self._encode(tf.constant(ids), tf.constant(lengths))
        states = [tf.tile(state[:, None], [1, beam_width, 1]) for state in first_states]

        def advance(parents: np.ndarray, tokens: np.ndarray) -> np.ndarray:
            nonlocal states
            scores, states = self._step(memory, states, tf.constant(parents), tf.constant(tokens))
            if np.isnan(scores).any():
                raise UsageError(
                    "The model gives NaN, so its training diverged. Try the other --checkpoint, or "
                    "train in a new folder with a lower --learning-rate."
                )
            return scores.numpy().reshape([*tokens.shape, -1])

        limits = np.where(lengths > 1, 2 * lengths + 10, 0)
        return beam_search(advance, limits, beam_width, self._length_penalty)[: len(sources)]

    def _reorder_and_step(
        self, memory: Memory, states: list[tf.Tensor], parents: tf.Tensor, tokens: tf.Tensor
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        shape, units = tf.shape(states[0]), states[0].shape[2]
        rows = [tf.reshape(tf.gather(s, parents, batch_dims=1), [-1, units]) for s in states]
        scores, new_states = self._model.step(memory, tokens, rows)
        return scores, [tf.reshape(state, shape) for state in new_states]


def _traced(function: Callable[..., Any], signature: list[Any] | None) -> Any:
    return tf.function(function, input_signature=signature, autograph=False)
