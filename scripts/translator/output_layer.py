"""The output layer's loss, written so that it passes over the logits as seldom as it can.

Shapes: N rows, H units, V target vocabulary.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

# float16, which an NPU may use, holds little less. It bounds the reported loss, not the gradient.
_LEAST_ODDS = 1e-7


def logits_of(rows: tf.Tensor, embedding: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """[N, H], [V, H] and [V] give [N, V]."""
    return tf.nn.bias_add(tf.matmul(rows, embedding, transpose_b=True), bias)


def cross_entropy(
    rows: tf.Tensor,
    embedding: tf.Tensor,
    bias: tf.Tensor,
    labels: tf.Tensor,
    smoothing: float,
    dtype: str,
) -> tf.Tensor:
    """Each row's loss against its label, with `smoothing` spread over all tokens.

    Smoothing adds its share of the label's logit less the mean logit. That needs only the label's
    embedding and the mean embedding. `dtype` is that of the [N, V] values and their products.
    """

    @tf.custom_gradient
    def losses(rows: tf.Tensor, embedding: tf.Tensor, bias: tf.Tensor) -> Any:
        size, narrow = embedding.shape[0], tf.cast(embedding, dtype)
        odds = tf.nn.softmax(logits_of(tf.cast(rows, dtype), narrow, tf.cast(bias, dtype)))
        places = tf.range(tf.size(labels)) * size + labels
        label_odds = tf.cast(tf.gather(tf.reshape(odds, [-1]), places), tf.float32)
        label_rows = tf.gather(embedding, labels)
        spread = smoothing * (label_rows - tf.reduce_mean(embedding, 0))
        added = tf.reduce_sum(rows * spread, 1)
        added += smoothing * (tf.gather(bias, labels) - tf.reduce_mean(bias))

        def gradient(weights: tf.Tensor) -> Any:
            weights = weights[:, None]
            expected = tf.cast(tf.matmul(odds, narrow), tf.float32)
            # The bias is like a further column of the embedding, which meets a 1 in every row.
            weighted = tf.concat([weights * rows, weights], 1)
            to_both = tf.matmul(odds, tf.cast(weighted, dtype), transpose_a=True)
            to_both = tf.cast(to_both, tf.float32) - smoothing / size * tf.reduce_sum(weighted, 0)
            to_both = tf.tensor_scatter_nd_sub(to_both, labels[:, None], (1 - smoothing) * weighted)
            return weights * (expected - label_rows + spread), to_both[:, :-1], to_both[:, -1]

        return added - tf.math.log(tf.maximum(label_odds, _LEAST_ODDS)), gradient

    return losses(rows, tf.convert_to_tensor(embedding), tf.convert_to_tensor(bias))
