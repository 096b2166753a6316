"""How a loop finds one step's rows among those of all steps, and collects what it computes."""

from __future__ import annotations

from typing import Callable

import tensorflow as tf

from ... import compat
from ...compiler.program import Node


class Steps:
    """Steps that all have the same number of rows."""

    # Whether TensorFlow may be asked for the loop's gradient.
    back_prop = True

    def __init__(self, count: tf.Tensor, state: tf.Tensor) -> None:
        self.count, self._batch = count, tf.shape(state)[0]
        self._static_rows = state.shape.as_list()[0]

    @classmethod
    def of(cls, counts: tf.Tensor, state: tf.Tensor) -> Steps:
        return (_ShrinkingSteps if counts.shape.rank == 1 else cls)(counts, state)

    def bound(self) -> tf.Tensor | None:
        """XLA needs `maximum_iterations` to differentiate a loop. Elsewhere it only adds ops."""
        return self.count if compat.inside_xla() else None

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        by_step = tf.reshape(rows, [self.count, self._batch, rows.shape.as_list()[1]])
        return lambda time: compat.step_of(by_step, time)

    def running(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Those rows of a state that step `time` has."""
        return state

    def updated(self, state: tf.Tensor, running: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """`state`, with new values in the rows that step `time` has."""
        running.set_shape(state.shape)
        return running

    def array(self, node: Node) -> tf.TensorArray:
        shape = [self._static_rows, node.width]
        dtype = tf.as_dtype(node.dtype)
        return tf.TensorArray(dtype, self.count, element_shape=shape, infer_shape=False)

    def written(self, array: tf.TensorArray, time: tf.Tensor, rows: tf.Tensor) -> tf.TensorArray:
        return array.write(time, rows)

    def joined(self, array: tf.TensorArray, node: Node) -> tf.Tensor:
        return tf.reshape(array.stack(), [-1, node.width])


class ArraySteps(Steps):
    """Steps that are read from a `TensorArray`, for a loop that TensorFlow may differentiate.

    The gradient of indexing would fill a whole sequence at every step.
    """

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        width = rows.shape.as_list()[1]
        array = tf.TensorArray(rows.dtype, self.count, element_shape=[self._static_rows, width])
        return array.unstack(tf.reshape(rows, [self.count, self._batch, width])).read


class TensorSteps(Steps):
    """Steps that are collected in plain tensors, because an NPU has no TensorList ops."""

    # Under Keras, a loop that may be differentiated saves all its values in TensorLists.
    back_prop = False

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        by_step = tf.reshape(rows, [self.count, self._batch, rows.shape.as_list()[1]])
        return lambda time: tf.gather(by_step, time)

    def array(self, node: Node) -> tf.Tensor:
        # Not every TensorFlow can scatter booleans.
        dtype = tf.int32 if node.dtype == "bool" else node.dtype
        batch = self._batch if self._static_rows is None else self._static_rows
        return tf.zeros([self.count, batch, node.width], dtype)

    def written(self, array: tf.Tensor, time: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        # InplaceUpdate would write into the zeros themselves, which an optimizer may share.
        place = tf.reshape(time, [1, 1])
        return tf.tensor_scatter_nd_update(array, place, tf.cast(rows, array.dtype)[None])

    def joined(self, array: tf.Tensor, node: Node) -> tf.Tensor:
        return tf.cast(tf.reshape(array, [-1, node.width]), node.dtype)


class _ShrinkingSteps(Steps):
    """Steps of `counts[time]` rows each, which continue the first rows of the step before.

    The loops still carry all rows. If a loop variable changes shape, TensorFlow's graph optimizer
    may take its last shape for every step's.
    """

    def __init__(self, counts: tf.Tensor, state: tf.Tensor) -> None:
        super().__init__(tf.size(counts), state)
        self._static_rows = None
        # The ops' arguments for every step, so that a step needs just one op to look each up.
        zeros = tf.zeros_like(counts)
        self._begins = tf.stack([tf.cumsum(counts, exclusive=True), zeros], 1)
        self._sizes = tf.stack([counts, zeros - 1], 1)
        self._ends = tf.stack([counts, zeros], 1)

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        return lambda time: _slice(rows, _at(self._begins, time), _at(self._sizes, time))

    def running(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        return _slice(state, [0, 0], _at(self._sizes, time))

    def updated(self, state: tf.Tensor, running: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        ended = _slice(state, _at(self._ends, time), [-1, -1])
        return super().updated(state, tf.concat([running, ended], 0), time)

    def joined(self, array: tf.TensorArray, node: Node) -> tf.Tensor:
        # TensorFlow cannot vectorize this op over uneven steps. Its error shows the op's name.
        return tf.reshape(array.concat(name="for_a_jacobian_pass_engine_loop"), [-1, node.width])


def _slice(rows: tf.Tensor, begin: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    part = tf.slice(rows, begin, size)
    part.set_shape([None, rows.shape.as_list()[1]])
    return part


def _at(table: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    # One op, where indexing makes four and takes several times as long to trace.
    return tf.raw_ops.Gather(params=table, indices=time)
