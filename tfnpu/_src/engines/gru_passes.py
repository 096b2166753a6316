"""A GRU's forward and backward pass over the rows of all steps, laid end to end.

Only the products with the state have to wait for the step before. So each weight's gradient, and
as a rule the input projection, is one large product for all steps.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import tensorflow as tf

from .. import compat
from ..cells.equations import affine, gru_step, gru_step_gradient


class Operands(NamedTuple):
    """The differentiable arguments of a GRU."""

    inputs: tf.Tensor  # [rows, depth]: the first step's rows, then the second's, and so on
    state: tf.Tensor  # [rows of the first step, units]
    input_gate_kernel: tf.Tensor  # [depth, 2 units]
    state_gate_kernel: tf.Tensor  # [units, 2 units]
    gate_bias: tf.Tensor  # [2 units]
    input_kernel: tf.Tensor  # [depth, units]
    state_kernel: tf.Tensor  # [units, units]
    input_bias: tf.Tensor  # [units]
    state_bias: tf.Tensor  # [units]


class Saved(NamedTuple):
    """What the backward pass needs of the forward pass, each `[rows, units]`."""

    old_state: tf.Tensor
    from_state: tf.Tensor
    reset: tf.Tensor
    update: tf.Tensor
    candidate: tf.Tensor


def forward(
    operands: Operands, counts: tf.Tensor, projects_in_loop: bool = False
) -> tuple[tf.Tensor, Saved]:
    """The new state in each row. `counts` is the number of steps, or each step's rows."""
    steps = _Steps.of(counts, operands.state)
    project = (_project_in_loop if projects_in_loop else _project_ahead)(operands, steps)
    state_kernel = tf.concat([operands.state_gate_kernel, operands.state_kernel], 1)

    def body(time: tf.Tensor, state: tf.Tensor, records: list[Any]) -> tuple[Any, ...]:
        state = steps.running(state, time)
        input_gates, from_input = project(time)
        state_gates, from_state = _gates_and_candidate(tf.matmul(state, state_kernel))
        from_state = tf.nn.bias_add(from_state, operands.state_bias)
        step = gru_step(state, input_gates + state_gates, from_input, from_state)
        values = (step.state, state, from_state, step.reset, step.update, step.candidate)
        records = [array.write(time, value) for array, value in zip(records, values)]
        return time + 1, steps.all_rows(step.state, time), records

    _, _, records = tf.while_loop(
        lambda time, *_: time < steps.count,
        body,
        (0, operands.state, [steps.array(1) for _ in range(1 + len(Saved._fields))]),
        maximum_iterations=steps.count,
    )
    outputs, *saved = (steps.joined(array, 1) for array in records)
    return outputs, Saved(*saved)


def backward(operands: Operands, counts: tf.Tensor, saved: Saved, d_outputs: tf.Tensor) -> Operands:
    """The gradient of each operand, given that of `forward`'s outputs."""
    steps = _Steps.of(counts, operands.state)
    readers, d_output = [steps.reader(values) for values in saved], steps.reader(d_outputs)
    gate_kernel = tf.transpose(operands.state_gate_kernel)
    state_kernel = tf.transpose(operands.state_kernel)

    def body(time: tf.Tensor, d_state: tf.Tensor, records: list[Any]) -> tuple[Any, ...]:
        upstream = steps.running(d_state, time) + d_output(time)
        d = gru_step_gradient(upstream, *(read(time) for read in readers))
        d_state = tf.add_n(
            [d.state, tf.matmul(d.gate_logits, gate_kernel), tf.matmul(d.from_state, state_kernel)]
        )
        values = (d.gate_logits, d.from_input, d.from_state)
        records = [array.write(time, value) for array, value in zip(records, values)]
        return time - 1, steps.all_rows(d_state, time), records

    widths = (2, 1, 1)
    _, d_state, records = tf.while_loop(
        lambda time, *_: time >= 0,
        body,
        (steps.count - 1, tf.zeros_like(operands.state), list(map(steps.array, widths))),
        maximum_iterations=steps.count,
    )
    d_gates, d_from_input, d_from_state = map(steps.joined, records, widths)
    return Operands(
        inputs=tf.matmul(d_gates, operands.input_gate_kernel, transpose_b=True)
        + tf.matmul(d_from_input, operands.input_kernel, transpose_b=True),
        state=d_state,
        input_gate_kernel=tf.matmul(operands.inputs, d_gates, transpose_a=True),
        state_gate_kernel=tf.matmul(saved.old_state, d_gates, transpose_a=True),
        gate_bias=_sum_rows(d_gates),
        input_kernel=tf.matmul(operands.inputs, d_from_input, transpose_a=True),
        state_kernel=tf.matmul(saved.old_state, d_from_state, transpose_a=True),
        input_bias=_sum_rows(d_from_input),
        state_bias=_sum_rows(d_from_state),
    )


def _sum_rows(rows: tf.Tensor) -> tf.Tensor:
    """Sums half precision in float32. A 16-bit total soon grows too large to take in one row."""
    wide = tf.cast(rows, tf.float32) if rows.dtype.size < 4 else rows
    return tf.cast(tf.reduce_sum(wide, 0), rows.dtype)


def _project_ahead(operands: Operands, steps: _Steps) -> Callable[[tf.Tensor], Any]:
    gates = steps.reader(affine(operands.inputs, operands.input_gate_kernel, operands.gate_bias))
    candidate = steps.reader(affine(operands.inputs, operands.input_kernel, operands.input_bias))
    return lambda time: (gates(time), candidate(time))


def _project_in_loop(operands: Operands, steps: _Steps) -> Callable[[tf.Tensor], Any]:
    """For large steps: the result stays in the cache, and fills cores that the gates leave idle."""
    kernel = tf.concat([operands.input_gate_kernel, operands.input_kernel], 1)
    bias = tf.concat([operands.gate_bias, operands.input_bias], 0)
    inputs = steps.reader(operands.inputs)
    return lambda time: _gates_and_candidate(affine(inputs(time), kernel, bias))


def _gates_and_candidate(columns: tf.Tensor) -> list[tf.Tensor]:
    units = columns.shape.as_list()[1] // 3
    return tf.split(columns, [2 * units, units], 1)


class _Steps:
    """How the loops find a step's rows, when every step has the same number of them."""

    def __init__(self, count: tf.Tensor, state: tf.Tensor) -> None:
        self.count, self._state = count, state
        self._static_rows, self._units = state.shape.as_list()

    @staticmethod
    def of(counts: tf.Tensor, state: tf.Tensor) -> _Steps:
        return (_ShrinkingSteps if counts.shape.rank == 1 else _Steps)(counts, state)

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        shape = [self.count, tf.shape(self._state)[0], rows.shape.as_list()[1]]
        by_step = tf.reshape(rows, shape)
        return lambda time: compat.step_of(by_step, time)

    def running(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """Those rows of a state that step `time` has."""
        return state

    def all_rows(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        """The inverse of `running`, with zeros in the other rows."""
        state.set_shape(self._state.shape)
        return state

    def array(self, width: int) -> tf.TensorArray:
        """Room for one value of `width` times the units at each step."""
        shape = [self._static_rows, width * self._units]
        return tf.TensorArray(self._state.dtype, self.count, element_shape=shape, infer_shape=False)

    def joined(self, array: tf.TensorArray, width: int) -> tf.Tensor:
        return tf.reshape(array.stack(), [-1, width * self._units])


class _ShrinkingSteps(_Steps):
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
        self._paddings = tf.reshape(
            tf.stack([zeros, counts[0] - counts, zeros, zeros], 1), [-1, 2, 2]
        )

    def reader(self, rows: tf.Tensor) -> Callable[[tf.Tensor], tf.Tensor]:
        return lambda time: self._slice(rows, _at(self._begins, time), time)

    def running(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        return self._slice(state, [0, 0], time)

    def all_rows(self, state: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
        return super().all_rows(tf.pad(state, _at(self._paddings, time)), time)

    def joined(self, array: tf.TensorArray, width: int) -> tf.Tensor:
        # TensorFlow cannot vectorize this op over uneven steps. Its error shows the op's name.
        rows = array.concat(name="for_a_jacobian_pass_engine_loop")
        return tf.reshape(rows, [-1, width * self._units])

    def _slice(self, rows: tf.Tensor, begin: Any, time: tf.Tensor) -> tf.Tensor:
        part = tf.slice(rows, begin, _at(self._sizes, time))
        part.set_shape([None, rows.shape.as_list()[1]])
        return part


def _at(table: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    # One op, where indexing makes four and takes several times as long to trace.
    return tf.raw_ops.Gather(params=table, indices=time)
