"""What Huawei's fused ops return, computed by our engines.

The loop gives only the states. The gates follow from those, for all steps at once, and a graph
that does not use them never computes them. As in Huawei's gradients, only `y` and the last step
of `output_h` and `output_c` pass one.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import tensorflow as tf

from ..cells import equations
from ..engines.sequences import Sequences
from ..loop.arguments import as_sequences
from ..loop.dynamic_rnn import npu_dynamic_rnn


@dataclasses.dataclass(eq=False)
class _Cell:
    step: Callable[[Any, Any], Any]
    state_size: Any

    def __call__(self, inputs: Any, state: Any) -> Any:
        return self.step(inputs, state)


def lstm(
    x: tf.Tensor, w: tf.Tensor, b: tf.Tensor, lengths: Any, h: Any, c: Any, forget_bias: float
) -> tuple[tf.Tensor, ...]:
    """y, output_h, output_c, i, j, f, o and tanhc, from states of the shape `[batch, units]`."""

    def values(inputs: tf.Tensor, h: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return equations.lstm_step(c, _affine(tf.concat([inputs, h], -1), w, b), forget_bias)

    def step(inputs: tf.Tensor, state: Any) -> Any:
        new = values(inputs, *state)[:2]
        return new, new

    units, sequences = h.shape.as_list()[-1], as_sequences(x, lengths, time_major=True)
    cell = _Cell(step, (units, units))
    (y, all_c), (last_h, last_c) = npu_dynamic_rnn(cell, x, (h, c), sequence_length=lengths)
    gates = values(sequences.finite_inputs(), _before(h, y), _before(c, all_c))[2:]
    states = _states(sequences, y, last_h), _states(sequences, all_c, last_c)
    return (y, *states, *(tf.stop_gradient(sequences.zero_padding(gate)) for gate in gates))


def gru(
    x: tf.Tensor, weights: list[tf.Tensor], lengths: Any, h: tf.Tensor, order: str
) -> tuple[tf.Tensor, ...]:
    """y, output_h, update, reset, new and hidden_new."""
    weight_input, weight_hidden, bias_input, bias_hidden = weights

    def values(inputs: tf.Tensor, h: tf.Tensor) -> tuple[tf.Tensor, ...]:
        of_inputs = _affine(inputs, weight_input, bias_input)
        return equations.fused_gru_step(h, of_inputs, _affine(h, weight_hidden, bias_hidden), order)

    sequences = as_sequences(x, lengths, time_major=True)
    cell = _Cell(lambda inputs, state: values(inputs, state)[:1] * 2, h.shape.as_list()[-1])
    y, last = npu_dynamic_rnn(cell, x, h, sequence_length=lengths)
    gates = values(sequences.finite_inputs(), _before(h, y))[1:]
    states = _carried(sequences, y, last), _states(sequences, y, last)
    return (*states, *(tf.stop_gradient(sequences.zero_padding(gate)) for gate in gates))


def _affine(rows: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
    """Of one step's rows, or of all steps'."""
    if rows.shape.rank == 2:
        return equations.affine(rows, kernel, bias)
    return tf.tensordot(rows, kernel, 1) + bias


def _before(first: tf.Tensor, states: tf.Tensor) -> tf.Tensor:
    """The state that each step starts from."""
    return tf.concat([first[None], states], 0)[:-1]


def _carried(sequences: Sequences, states: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    """`states`, with each row's last one repeated past its length."""
    if sequences.lengths is None:
        return states
    return tf.compat.v2.where(sequences.running()[:, :, None], states, last[None])


def _states(sequences: Sequences, states: tf.Tensor, last: tf.Tensor) -> tf.Tensor:
    """`_carried`, with a gradient at only the last step."""
    earlier = tf.stop_gradient(_carried(sequences, states, last))
    is_last = tf.equal(tf.range(sequences.steps), sequences.steps - 1)[:, None, None]
    result = tf.compat.v2.where(is_last, last[None], earlier)
    result.set_shape(states.shape)
    return result
