"""The output layer's loss, written so that it passes over the logits as seldom as it can.

Shapes: N rows, H units, V target vocabulary.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def logits_of(rows: tf.Tensor, embedding: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """[N, H], [V, H] and [V] give [N, V]."""
    return tf.nn.bias_add(tf.matmul(rows, embedding, transpose_b=True), bias)


def cross_entropy(
    rows: tf.Tensor, embedding: tf.Tensor, bias: tf.Tensor, labels: tf.Tensor, smoothing: float
) -> tf.Tensor:
    """Each row's loss against its label, with `smoothing` spread over all tokens.

    That is the log of the softmax's divisor, less the logits weighted by the wanted distribution.
    The second part needs only the label's embedding and the mean embedding.
    """
    embedding, bias = tf.convert_to_tensor(embedding), tf.convert_to_tensor(bias)

    @tf.custom_gradient
    def losses(rows: tf.Tensor, embedding: tf.Tensor, bias: tf.Tensor) -> Any:
        logits = logits_of(rows, embedding, bias)
        odds = tf.nn.softmax(logits)
        log_divisor = tf.reduce_max(logits, 1) - tf.math.log(tf.reduce_max(odds, 1))
        size = embedding.shape[0]
        wanted_rows, wanted_bias = (
            (1 - smoothing) * tf.gather(each, labels) + smoothing * tf.reduce_mean(each, 0)
            for each in (embedding, bias)
        )

        def gradient(weights: tf.Tensor) -> Any:
            weights = weights[:, None]
            to_rows = weights * (tf.matmul(odds, embedding) - wanted_rows)
            # The bias is like a further column of the embedding, which meets a 1 in every row.
            weighted = tf.concat([weights * rows, weights], 1)
            to_both = tf.matmul(odds, weighted, transpose_a=True)
            to_both -= smoothing / size * tf.reduce_sum(weighted, 0)
            to_both = tf.tensor_scatter_nd_sub(to_both, labels[:, None], (1 - smoothing) * weighted)
            return to_rows, to_both[:, :-1], to_both[:, -1]

        return log_divisor - tf.reduce_sum(rows * wanted_rows, 1) - wanted_bias, gradient

    return losses(rows, embedding, bias)
