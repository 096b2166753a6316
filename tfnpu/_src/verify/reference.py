"""What `static_rnn` and `static_bidirectional_rnn` compute, independently of the engines.

TensorFlow's own functions will not do: they do not pass `training`, or accept Keras 3 cells.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..cells import protocol
from .request import Request

_map = tf.nest.map_structure
_where = tf.compat.v1.where


class Unrolled:
    """One copy of the cell for each of `steps` steps. The inputs may have fewer.

    Attributes:
        time: The step that is being computed, or that failed.
    """

    def __init__(self, steps: int) -> None:
        self._steps = steps
        self.time = 0

    def __call__(self, request: Request) -> tuple[Any, ...]:
        inputs = request.inputs if request.time_major else _map(_swap_axes, request.inputs)
        first = tf.nest.flatten(inputs)[0]
        input_steps, batch = _size(first, 0), _size(first, 1)
        lengths = None
        if request.sequence_length is not None:
            lengths = tf.clip_by_value(tf.cast(request.sequence_length, tf.int32), 0, input_steps)
        if not isinstance(input_steps, int):
            lengths = tf.fill([batch], input_steps) if lengths is None else lengths
            inputs = _map(self._padded, inputs)

        def run(side: int, inputs: Any) -> tuple[Any, Any]:
            cell, state = request.cells[side], request.initial_states[side]
            if state is None:
                state = protocol.zero_state(cell, batch, tf.as_dtype(request.dtype))
            protocol.reset_dropout_masks(cell)
            step = protocol.step_function(cell, request.training)
            return self._unroll(step, inputs, state, lengths)

        with tf.compat.v1.variable_scope(request.scope):
            if len(request.cells) == 1:
                outputs, *states = run(0, inputs)
            else:
                with tf.compat.v1.variable_scope("fw"):
                    ahead, state_fw = run(0, inputs)
                with tf.compat.v1.variable_scope("bw"):
                    behind, state_bw = run(1, _reversed(inputs, lengths))
                behind, states = _reversed(behind, lengths), [state_fw, state_bw]
                outputs = _map(lambda *both: tf.concat(both, 2), ahead, behind, check_types=False)
        outputs = _map(lambda leaf: leaf[:input_steps], outputs)
        return (outputs if request.time_major else _map(_swap_axes, outputs), *states)

    def _unroll(self, step: Any, inputs: Any, state: Any, lengths: Any) -> tuple[Any, Any]:
        columns = [tf.unstack(leaf, self._steps) for leaf in tf.nest.flatten(inputs)]
        outputs = []
        for time, leaves in enumerate(zip(*columns)):
            self.time = time
            if lengths is not None:
                leaves = tuple(_finite_if_ended(leaf, time >= lengths) for leaf in leaves)
            output, new_state = step(tf.nest.pack_sequence_as(inputs, leaves), state)
            tf.compat.v1.get_variable_scope().reuse_variables()
            if lengths is not None:
                output = _unless(time >= lengths, output, _map(tf.zeros_like, output))
                new_state = _unless(time >= lengths, new_state, state)
            outputs.append(output)
            state = new_state
        return _map(lambda *steps: tf.stack(steps), *outputs, check_types=False), state

    def _padded(self, leaf: tf.Tensor) -> tf.Tensor:
        """Pad by repeating the last step, since a cell's gradient may be undefined at zero."""
        zeros = tf.zeros(tf.concat([[1], tf.shape(leaf)[1:]], 0), leaf.dtype)
        times = tf.minimum(tf.range(self._steps), tf.maximum(tf.shape(leaf)[0] - 1, 0))
        padded = tf.gather(tf.concat([leaf, zeros], 0), times)
        padded.set_shape([self._steps, *leaf.shape.as_list()[1:]])
        return padded


def _unless(ended: tf.Tensor, new: Any, old: Any) -> Any:
    def pick(new: Any, old: Any) -> Any:
        if isinstance(new, tf.TensorArray):
            return new
        new = tf.convert_to_tensor(new)
        rows = tf.reduce_all(ended) if new.shape.rank == 0 else ended
        return _where(rows, tf.cast(old, new.dtype), new)

    pairs = zip(tf.nest.flatten(new), tf.nest.flatten(old))
    return tf.nest.pack_sequence_as(new, [pick(*pair) for pair in pairs])


def _finite_if_ended(step: tf.Tensor, ended: tf.Tensor) -> tf.Tensor:
    """Zero any NaN in the padding, as the loop does, so that it is not reported as a difference."""
    if not step.dtype.is_floating:
        return step
    return _where(ended, _where(tf.math.is_finite(step), step, tf.zeros_like(step)), step)


def _reversed(tensors: Any, lengths: Any) -> Any:
    if lengths is None:
        return _map(lambda leaf: leaf[::-1], tensors)
    return _map(lambda leaf: tf.reverse_sequence(leaf, lengths, seq_axis=0, batch_axis=1), tensors)


def _swap_axes(leaf: tf.Tensor) -> tf.Tensor:
    return tf.transpose(leaf, [1, 0, *range(2, leaf.shape.rank)])


def _size(tensor: tf.Tensor, axis: int) -> Any:
    known = tensor.shape.as_list()[axis]
    return tf.shape(tensor)[axis] if known is None else known
