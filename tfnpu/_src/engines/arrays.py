"""Where the plain loop reads its inputs and collects its outputs."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

import tensorflow as tf

from .. import compat
from .call import Call


def form_for(call: Call) -> Arrays:
    if compat.in_vectorized_map():
        return _Vectorizable(call)
    return _Exportable(call) if call.for_export else Arrays(call)


class Arrays:
    """A `TensorArray` for each tensor.

    Attributes:
        lag: How far a step's place in the arrays is behind its time.
    """

    lag = 0

    def __init__(self, call: Call) -> None:
        self._sequences = call.sequences

    def source(self, sequence: tf.Tensor) -> Any:
        return self._array(sequence.dtype, sequence.shape[1:]).unstack(sequence)

    def sink(self, first: tf.Tensor) -> Any:
        """An array for the outputs, given the first step's."""
        return self._array(first.dtype, first.shape).write(0, first)

    def stacked(self, sink: Any, first: tf.Tensor, end: Any) -> tf.Tensor:
        """The outputs of all steps, with zeros from the time `end` on."""
        return sink.stack()

    def _array(self, dtype: tf.DType, step_shape: tf.TensorShape) -> tf.TensorArray:
        return tf.TensorArray(dtype, size=self._sequences.steps, element_shape=step_shape)


class _Exportable(Arrays):
    """In ONNX, a sink starts empty and ends with one row for each turn that the loop took."""

    lag = 1

    def source(self, sequence: tf.Tensor) -> Any:
        # tf2onnx may put an LSTM or GRU node in place of the loop. That node reads the whole array,
        # whatever the loop's index was, so the first step must not be in it.
        later = dataclasses.replace(self._sequences, inputs=sequence).after_first()
        array = tf.TensorArray(sequence.dtype, later.steps, element_shape=sequence.shape[1:])
        return array.unstack(later.inputs)

    def sink(self, first: tf.Tensor) -> Any:
        return self._array(first.dtype, first.shape)

    def stacked(self, sink: Any, first: tf.Tensor, end: Any) -> tf.Tensor:
        # `sink.stack()` would claim a fixed number of rows, and has no shape if none was written.
        shape = first.shape.as_list() if first.shape.is_fully_defined() else tf.shape(first)
        later = tf.raw_ops.TensorListStack(
            input_handle=sink.flow,
            element_shape=tf.cast(shape, tf.int32),
            element_dtype=first.dtype,
        )
        rows = tf.concat([tf.zeros_like(first)[None], first[None], later], 0)
        times = tf.range(self._sequences.steps)
        return tf.gather(rows, (times + 1) * tf.cast(times < end, tf.int32))


class _Vectorizable(Arrays):
    """`tf.vectorized_map` fails on the zeros that a tape makes for a `TensorArray`."""

    def source(self, sequence: tf.Tensor) -> Any:
        return _DenseArray(sequence)

    def sink(self, first: tf.Tensor) -> Any:
        # The write broadcasts these to the shape of a step.
        zeros = tf.zeros([self._sequences.steps, *[1] * first.shape.rank], first.dtype)
        return _DenseArray(zeros).write(0, first)


class _DenseArray(NamedTuple):
    """What the loop needs of a `TensorArray`, in one plain tensor. Each write copies it all."""

    flow: tf.Tensor

    def stack(self) -> tf.Tensor:
        return self.flow

    def read(self, time: tf.Tensor) -> tf.Tensor:
        return self.flow[time]

    def write(self, time: Any, value: tf.Tensor) -> _DenseArray:
        is_now = tf.equal(tf.range(tf.shape(self.flow)[0]), time)
        written = tf.compat.v2.where(is_now[(..., *[None] * value.shape.rank)], value, self.flow)
        written.set_shape(self.flow.shape[:1].concatenate(value.shape))
        return _DenseArray(written)
