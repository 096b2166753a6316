"""The three ways to run a cell over time-major inputs, and a step made of one."""

from __future__ import annotations

from typing import Any, Callable, Sequence

import tensorflow as tf

from tfnpu import npu_dynamic_rnn


def ours(cell: Any, inputs: Any, lengths: Any, **options: Any) -> Any:
    return npu_dynamic_rnn(cell, inputs, None, tf.float32, lengths, **options)[0]


def static_rnn(cell: Any, inputs: Any, lengths: Any) -> Any:
    outputs, _ = tf.compat.v1.nn.static_rnn(
        cell, tf.unstack(inputs), dtype=tf.float32, sequence_length=lengths
    )
    return tf.stack(outputs)


def dynamic_rnn(cell: Any, inputs: Any, lengths: Any) -> Any:
    return tf.compat.v1.nn.dynamic_rnn(
        cell, inputs, dtype=tf.float32, sequence_length=lengths, time_major=True
    )[0]


def make_step(
    forward: Callable[[Any, Any], Any], weights: Sequence[Any], training: bool
) -> Callable[..., list[Any]]:
    """A function that gives the outputs and, in training, the input and weight gradients."""

    def infer(inputs: Any, lengths: Any, upstream: Any) -> list[Any]:
        return [forward(inputs, lengths)]

    def train(inputs: Any, lengths: Any, upstream: Any) -> list[Any]:
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            outputs = forward(inputs, lengths)
        return [outputs, *tape.gradient(outputs, [inputs, *weights], upstream)]

    return train if training else infer


def use_threads(threads: int) -> None:
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    tf.get_logger().setLevel("ERROR")  # The peers are deprecated, and retracing is on purpose.
