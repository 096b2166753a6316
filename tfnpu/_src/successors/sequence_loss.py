"""The successor of `tf.contrib.seq2seq.sequence_loss`."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    sum_over_timesteps: bool = False,
    sum_over_batch: bool = False,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross-entropy of a batch of sequences.

    An `average_across_*` option sums over that axis and divides by the sum of the weights. A
    `sum_over_*` option divides by the number of weights that are not zero instead, and has no
    effect while the other axis is averaged. Where all weights are zero, so is the loss.

    Args:
        logits: `[batch, steps, classes]`.
        targets: The right classes, `[batch, steps]`.
        weights: `[batch, steps]`, such as a `tf.sequence_mask` of floats.
        softmax_loss_function: Replaces the cross-entropy. It gets `labels=` and `logits=`, with
            the batch and the steps merged into one axis.
        name: The name scope.
    """
    averaged = _axes(average_across_batch, average_across_timesteps)
    counted = _axes(sum_over_batch, sum_over_timesteps)
    for axis in set(averaged) & set(counted):
        word = ("batch", "timesteps")[axis]
        raise ValueError(f"With sum_over_{word}=True, also pass average_across_{word}=False.")
    with tf.compat.v1.name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits = _with_axes("logits", logits, ["batch", "steps", "classes"])
        targets = _with_axes("targets", targets, ["batch", "steps"])
        weights = _with_axes("weights", weights, ["batch", "steps"])
        loss_of = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        shape = tf.shape(logits)
        losses = loss_of(
            labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, shape[2]])
        )
        losses *= tf.reshape(weights, [-1])
        axes = averaged or counted
        if len(axes) < 2:  # Otherwise a custom loss may have any shape.
            losses = tf.reshape(losses, shape[:2])
        if not axes:
            return losses
        shares = weights if averaged else tf.cast(tf.not_equal(weights, 0), tf.int64)
        total = tf.reduce_sum(losses, axes if len(axes) < 2 else None)
        return tf.math.divide_no_nan(total, tf.cast(tf.reduce_sum(shares, axes), total.dtype))


def _axes(batch: bool, steps: bool) -> list[int]:
    return [axis for axis, chosen in enumerate([batch, steps]) if chosen]


def _with_axes(name: str, value: Any, axes: list[str]) -> tf.Tensor:
    tensor = tf.convert_to_tensor(value)
    if tensor.shape.rank != len(axes):
        raise ValueError(f"`{name}` must have the shape [{', '.join(axes)}], not {tensor.shape}.")
    return tensor
