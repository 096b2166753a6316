"""What an engine is given: one direction of an RNN, and the ways to call its cell."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .. import compat, compiler
from ..cells import protocol
from .sequences import Sequences


class Call:
    """One direction of an RNN, with checked arguments and at least one step."""

    def __init__(
        self, cell: Any, sequences: Sequences, initial_state: Any, training: Any, on_npu: bool
    ) -> None:
        self.cell, self.sequences, self.initial_state = cell, sequences, initial_state
        self.training, self.on_npu = training, on_npu
        self.for_export = not on_npu and compat.traced_for_export()
        self._step = protocol.step_function(cell, training)
        self._recording = compiler.Recording(cell)
        self._first: compiler.StepCall | None = None
        self._compiled: compiler.CompiledStep | compiler.Obstacle | None = None

    def first_step(self) -> compiler.StepCall:
        """The cell's first call, which is made once, whichever engines are tried.

        It creates the variables and the dropout masks. It also shows what the cell really returns,
        which `output_size` and the initial state may not.
        """
        if self._first is None:
            arguments = self.sequences.first_inputs(), self.initial_state
            with self._recording.of_step(arguments):
                self._first = compiler.StepCall(*arguments, *self._step(*arguments))
            tf.compat.v1.get_variable_scope().reuse_variables()  # As static_rnn does.
        return self._first

    def compiled(self) -> compiler.CompiledStep | compiler.Obstacle:
        if self._compiled is None:
            self.first_step()
            self._compiled = self._recording.earlier_step() or self._compile()
        return self._compiled

    def _compile(self) -> compiler.CompiledStep | compiler.Obstacle:
        first, batch = self.first_step(), self.sequences.static_batch
        try:
            step = compiler.lower(compiler.trace(self.cell, self._step, first, batch))
        except compiler.Obstacle as obstacle:
            return obstacle
        self._recording.keep(step)
        return step

    def has_no_effects(self) -> bool:
        """Whether one more call of the cell is sure to go unnoticed."""
        try:
            compiler.trace(self.cell, self._step, self.first_step(), self.sequences.static_batch)
        except compiler.Obstacle:
            return False
        return True

    def masked_first_step(self) -> tuple[Any, Any]:
        return self._masked(0, *self.first_step()[1:])

    def masked_step(self, time: Any, inputs: Any, state: Any) -> tuple[Any, Any]:
        """A later step's output and state. Rows that have ended give zeros and keep their state."""
        return self._masked(time, state, *self._step(inputs, state))

    def _masked(self, time: Any, state: Any, output: Any, new_state: Any) -> tuple[Any, Any]:
        if self.sequences.lengths is None:
            return output, new_state
        running = time < self.sequences.lengths
        output = tf.nest.map_structure(lambda new: _pick(running, new, tf.zeros_like(new)), output)
        return output, keep_state(running, new_state, state)


def first_steps(count: Any, outputs: Any, state: Any, old_state: Any) -> tuple[Any, Any]:
    """The results of `count` steps, from those of a run that had one step if `count` is 0."""
    outputs = tf.nest.map_structure(lambda leaf: leaf[:count], outputs)
    return outputs, keep_state(tf.greater(count, 0), state, old_state)


def keep_state(running: tf.Tensor, new_state: Any, old_state: Any) -> Any:
    """`new_state` in the running rows and `old_state` in the rest, in the new one's structure."""
    new_leaves, old_leaves = tf.nest.flatten(new_state), tf.nest.flatten(old_state)
    if len(new_leaves) != len(old_leaves):
        raise ValueError(
            f"The cell was given a state of {len(old_leaves)} tensors and returned one of "
            f"{len(new_leaves)}. Give `initial_state` the structure of the cell's `state_size`."
        )
    kept = [_pick(running, new, old) for new, old in zip(new_leaves, old_leaves)]
    return tf.nest.pack_sequence_as(new_state, kept)


def _pick(running: tf.Tensor, new: Any, old: Any) -> Any:
    if isinstance(new, tf.TensorArray):
        return new
    new = tf.convert_to_tensor(new)
    if new.shape.rank == 0:
        # A scalar, such as a step count, belongs to no row. It advances while any row does.
        running = tf.reduce_any(running)
    # The v1 op takes a vector as a choice of rows. The cast is for cells in mixed precision.
    return tf.compat.v1.where(running, new, tf.cast(old, new.dtype))
