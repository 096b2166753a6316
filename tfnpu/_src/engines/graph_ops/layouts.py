"""The ways to lay a padded batch out as rows for `passes`, and to run a step in one of them."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ...compiler import CompiledStep, Program, Programs, with_backward
from ...compiler.bundles import with_bundled_records
from ...compiler.padding import with_padding
from ...compiler.program import SEQUENCE, STATE
from ..gradient import Passes, Tensors, differentiable
from ..sequences import Sequences
from . import passes


class Padded:
    """Every row at every step, so no shape depends on the lengths. The padding is computed too.

    Args:
        multiple: Add steps of padding until their number is a multiple of this.
    """

    def __init__(self, sequences: Sequences, multiple: int = 1) -> None:
        self._sequences, self._multiple = sequences, multiple
        steps = sequences.steps
        self._steps = steps if multiple == 1 else (steps + multiple - 1) // multiple * multiple
        self.counts = tf.convert_to_tensor(self._steps, tf.int32)

    def inputs(self) -> Any:
        inputs, lengths = self._sequences.finite_inputs(), self._sequences.lengths
        if lengths is None:
            return inputs
        # The loop stops after the longest row, so it meets no pole in the steps after that.
        reached = tf.range(self._sequences.steps) < tf.reduce_max(lengths)

        def repeat_first_step(leaf: tf.Tensor) -> tf.Tensor:
            mask = reached[(..., *[None] * (leaf.shape.rank - 1))]
            return tf.compat.v2.where(mask, leaf, leaf[:1])

        return tf.nest.map_structure(repeat_first_step, inputs)

    def running(self) -> tf.Tensor | None:
        """Which of the rows are real, unless all are."""
        if self._sequences.lengths is None and self._multiple == 1:
            return None
        running = tf.pad(self._sequences.running(), [[0, self._added_steps()], [0, 0]])
        return tf.reshape(running, [-1, 1])

    def rows(self, sequence: tf.Tensor, width: int) -> tf.Tensor:
        if self._multiple > 1:
            # Not zeros, at which a cell may have a pole. Its NaN would survive a zero gradient.
            added = tf.tile(sequence[:1], [self._added_steps(), 1, 1])
            sequence = tf.concat([sequence, added], 0)
        return tf.reshape(sequence, [-1, width])

    def sequence(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        sequence = tf.reshape(rows, [self._steps, self._sequences.batch, width])
        return sequence[: self._sequences.steps] if self._multiple > 1 else sequence

    def first_state(self, state: tf.Tensor) -> tf.Tensor:
        return state

    def last_state(self, state: tf.Tensor) -> tf.Tensor:
        return state

    def _added_steps(self) -> Any:
        return self._steps - self._sequences.steps


class Packed(Padded):
    """Only the rows that are still running, longest first, so padding costs nothing."""

    def __init__(self, sequences: Sequences) -> None:
        super().__init__(sequences)
        lengths, self._order = tf.math.top_k(sequences.lengths, sequences.batch)
        # At least one step, if only of no rows.
        times = tf.range(tf.maximum(tf.reduce_max(lengths), 1))
        running = times[:, None] < lengths
        # OpenVINO refuses this op. With a sum here, it would take the loop and overrun its memory.
        self.counts = tf.raw_ops.LowerBound(sorted_inputs=-lengths[None], values=-times[None])[0]
        time, rank = tf.unstack(tf.cast(tf.where(running), tf.int32), axis=1)
        self._places = tf.stack([time, tf.gather(self._order, rank)], 1)

    def inputs(self) -> Any:
        return self._sequences.inputs

    def running(self) -> None:
        return None

    def rows(self, sequence: tf.Tensor, width: int) -> tf.Tensor:
        rows = tf.gather_nd(sequence, self._places)
        rows.set_shape([None, width])
        return rows

    def sequence(self, rows: tf.Tensor, width: int) -> tf.Tensor:
        return tf.scatter_nd(self._places, rows, [self._steps, self._sequences.batch, width])

    def first_state(self, state: tf.Tensor) -> tf.Tensor:
        return _reordered(state, self._order)

    def last_state(self, state: tf.Tensor) -> tf.Tensor:
        return _reordered(state, tf.math.invert_permutation(self._order))


def _reordered(rows: tf.Tensor, order: tf.Tensor) -> tf.Tensor:
    # The extra axis makes the gradient dense. A sparse one breaks the gradient of a loaded
    # SavedModel, and that of a loop on TensorFlow 1.15.
    return tf.gather_nd(rows, order[None, :, None])[0]


def laid_out(
    step: CompiledStep, sequences: Sequences, state: Tensors, layout: Padded
) -> tuple[Program, list[tf.Tensor]]:
    """The step's program and its operands, for the rows of `layout`."""
    operands = step.operands(layout.inputs(), state, sequences.steps, sequences.batch)
    program, operands = step.program, _in_rows([step.program], operands, layout)
    running = layout.running()
    if running is not None:
        program, operands = with_padding(program, len(operands)), [*operands, running]
    return program, operands


def run_step(
    step: CompiledStep,
    sequences: Sequences,
    state: Tensors,
    layout: Padded,
    run: passes.Run,
    bundles: bool = False,
    is_inline: bool = False,
) -> list[tf.Tensor]:
    """The outputs and the last states, with the backward program as their gradient."""
    program, operands = laid_out(step, sequences, state, layout)
    programs = with_backward(program, len(operands), step.fixed)
    programs = with_bundled_records(programs) if bundles else programs

    # The counts travel as one more operand, after the program's own.
    def run_forward(operands: Tensors) -> Any:
        return run(programs.forward, passes.arguments(programs.forward, operands), operands[-1])

    def run_backward(operands: Tensors, records: Any, upstream: Tensors) -> Any:
        arguments = passes.arguments(programs.backward, [*operands[:-1], *upstream], records)
        return run(programs.backward, arguments, operands[-1])[0]

    def run_plain(operands: Tensors) -> Any:
        return passes.run(program, passes.arguments(program, operands), operands[-1])[0]

    both = Passes(run_forward, run_backward, programs.targets, run_plain, is_inline)
    return from_rows(program, differentiable(both, [*operands, layout.counts]), layout)


def run_plainly(program: Program, operands: Tensors, layout: Padded) -> list[tf.Tensor]:
    """The outputs and the last states, in ops that TensorFlow differentiates by itself."""
    arguments = passes.arguments(program, _in_rows([program], operands, layout))
    return from_rows(program, passes.run(program, arguments, layout.counts)[0], layout)


def run_backward(
    programs: Programs, operands: Tensors, upstream: Tensors, layout: Padded
) -> list[tf.Tensor]:
    """The results of the backward program, where the forward program's records are not at hand."""
    forward, backward, _ = programs
    operands = _in_rows([forward, backward], [*operands, *upstream], layout)
    _, records = passes.run(forward, passes.arguments(forward, operands), layout.counts)
    results, _ = passes.run(backward, passes.arguments(backward, operands, records), layout.counts)
    return from_rows(backward, results, layout)


def _in_rows(programs: list[Program], operands: Tensors, layout: Padded) -> list[tf.Tensor]:
    rows = list(operands)
    for program in programs:
        for n, node in program.operands(SEQUENCE).items():
            rows[n] = layout.rows(operands[n], node.width)
        for n in program.operands(STATE):
            rows[n] = layout.first_state(operands[n])
    return rows


def from_rows(program: Program, results: Tensors, layout: Padded) -> list[tf.Tensor]:
    widths = [program.nodes[n].width for n in program.outputs]
    first_sum = len(widths) + len(program.updates)
    outputs = map(layout.sequence, results, widths)
    states = map(layout.last_state, results[len(widths) : first_sum])
    return [*outputs, *states, *results[first_sum:]]
