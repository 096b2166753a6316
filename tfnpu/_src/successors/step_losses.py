"""The losses of `tf.contrib.legacy_seq2seq`, which take a list item for each step."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """Each row's weighted cross-entropy, summed over the steps.

    Args:
        logits: For each step, `[batch, classes]`.
        targets: For each step, the right classes `[batch]`.
        weights: For each step, `[batch]`.
        average_across_timesteps: Whether to divide by the sum of the row's weights.
        softmax_loss_function: Replaces the cross-entropy. It gets `labels=` and `logits=`.
        name: The name scope.
    """
    if not len(logits) == len(targets) == len(weights):
        raise ValueError(
            "`logits`, `targets` and `weights` must each have an item for every step, but have "
            f"{len(logits)}, {len(targets)} and {len(weights)}."
        )
    loss_of = softmax_loss_function or _cross_entropy
    with tf.compat.v1.name_scope(name, "sequence_loss_by_example", [*logits, *targets, *weights]):
        steps = zip(logits, targets, weights)
        total = tf.add_n([loss_of(labels=y, logits=x) * weight for x, y, weight in steps])
        # The small term gives a row with no weight a loss of zero.
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Callable[..., Any] | None = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean of `sequence_loss_by_example`, or its sum if not `average_across_batch`."""
    with tf.compat.v1.name_scope(name, "sequence_loss", [*logits, *targets, *weights]):
        by_row = sequence_loss_by_example(
            logits, targets, weights, average_across_timesteps, softmax_loss_function
        )
        total = tf.reduce_sum(by_row)
        if not average_across_batch:
            return total
        return total / tf.cast(tf.shape(targets[0])[0], total.dtype)


def _cross_entropy(labels: Any, logits: Any) -> tf.Tensor:
    labels = tf.reshape(labels, [-1])
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
