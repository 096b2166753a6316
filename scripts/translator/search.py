"""Batched beam search in TensorFlow's ops, so that an export holds it. A beam of one is greedy.

Shapes: B rows, K hypotheses in the beam, N results for each row, V target vocabulary.
"""

from __future__ import annotations

import math
from typing import Any, Callable, NamedTuple, Tuple

import tensorflow as tf

from .vocabulary import END, PAD, START

# (state, tokens [B, K]) -> (log probabilities [B, K, V], state). Each tensor of a state is
# [B, K, width].
Advance = Callable[[Any, tf.Tensor], Tuple[tf.Tensor, Any]]


class Results(NamedTuple):
    """Each row's best hypotheses, best first. A place that none took has the score -inf."""

    tokens: tf.Tensor  # [B, N, longest], without END and filled with PAD
    scores: tf.Tensor  # [B, N]


def beam_search(
    advance: Advance,
    state: Any,
    limits: tf.Tensor,
    width: int,
    length_penalty: float,
    n_best: int = 1,
) -> Results:
    """Hypotheses of at most `limits[row]` tokens. A limit of 0 gives one, empty, that scores 0.

    A finished hypothesis of n tokens, END included, scores its log probability divided by
    `((5 + n) / 6) ** length_penalty` (Wu et al., 2016). No row depends on another. Where the model
    gives NaN, so does the best score.

    Args:
        state: The first, with tensors of the shape [B, width].
    """
    rows, longest = tf.shape(limits)[0], tf.reduce_max(tf.concat([limits, [0]], 0))
    never = tf.constant(-math.inf, tf.float64)  # It also marks a free place in the beam.

    def divisor(length: tf.Tensor) -> tf.Tensor:
        return (tf.cast(5 + length, tf.float64) / 6) ** length_penalty

    def only_first(places: int, in_rows: tf.Tensor) -> tf.Tensor:
        return tf.where(in_rows[:, None] & (tf.range(places) < 1), tf.zeros_like(never), never)

    def step(
        length: Any, scores: Any, tokens: Any, history: Any, state: Any, best: Any, sane: Any
    ) -> Any:
        odds, state = advance(state, tokens)
        sane &= ~tf.reduce_any(tf.math.is_nan(odds[:, :, END]), 1)
        size = tf.shape(odds)[2]
        ids = tf.range(size)
        allowed = tf.equal(ids, END) | ((ids != PAD) & (ids != START) & (length <= limits)[:, None])
        candidates = scores[:, :, None] + tf.cast(odds, tf.float64)
        candidates = tf.where((allowed & sane[:, None])[:, None], candidates, never)
        scores, chosen = tf.math.top_k(tf.reshape(candidates, [rows, width * size]), width)
        parents, tokens = chosen // size, chosen % size
        ended = tf.equal(tokens, END)
        history = tf.gather(history, parents, batch_dims=1)
        history += tf.where(ended, PAD, tokens)[:, :, None] * tf.one_hot(length - 1, longest, 1, 0)
        state = tf.nest.map_structure(lambda part: tf.gather(part, parents, batch_dims=1), state)

        finished = tf.where(ended, scores / divisor(length), never)
        best_scores, places = tf.math.top_k(tf.concat([best.scores, finished], 1), n_best)
        best_tokens = tf.gather(tf.concat([best.tokens, history], 1), places, batch_dims=1)
        # Going on only lowers a log probability, so this is the most that one can still reach.
        hopeless = scores / divisor(limits + 1)[:, None] <= best_scores[:, -1:]
        scores = tf.where(ended | hopeless, never, scores)
        return length + 1, scores, tokens, history, state, Results(best_tokens, best_scores), sane

    start = (
        tf.constant(1),
        only_first(width, limits > 0),
        tf.fill([rows, width], START),
        tf.fill([rows, width, longest], PAD),
        tf.nest.map_structure(lambda part: tf.tile(part[:, None], [1, width, 1]), state),
        Results(tf.fill([rows, n_best, longest], PAD), only_first(n_best, limits < 1)),
        tf.fill([rows], True),
    )
    *_, best, sane = tf.while_loop(
        lambda _, scores, *rest: tf.reduce_any(scores > never),
        step,
        start,
        shape_invariants=tf.nest.map_structure(
            lambda t: tf.TensorShape([None] * t.shape.rank), start
        ),
    )
    return Results(best.tokens, tf.where(sane[:, None], best.scores, never * 0))


def rewarded(results: Results, reward: float, n_best: int) -> Results:
    """The best `n_best` once each token has added `reward` to its hypothesis's score.

    It comes after the search, which would otherwise never stop adding cheap tokens.
    """
    counts = tf.math.count_nonzero(results.tokens != PAD, 2, dtype=tf.float64)
    scores, places = tf.math.top_k(results.scores + reward * counts, n_best)
    scores = tf.where(tf.math.is_nan(results.scores[:, :1]), results.scores[:, :1], scores)
    return Results(tf.gather(results.tokens, places, batch_dims=1), scores)
