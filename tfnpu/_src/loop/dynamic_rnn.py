"""`static_rnn` and `static_bidirectional_rnn` as loops over tensors."""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Iterator

import tensorflow as tf

from .. import compat, devices, engines
from ..cells import protocol
from ..engines.call import Call, first_steps
from ..engines.sequences import Sequences, swap_time_and_batch
from .arguments import as_sequences, as_state
from .hook import interceptable


@compat.skip_autograph
@interceptable
def npu_dynamic_rnn(
    cell: Any,
    inputs: Any,
    initial_state: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
    *,
    time_major: bool = True,
    training: Any = None,
    engine: str = "auto",
) -> tuple[Any, Any]:
    """Compute what `static_rnn` does, in a graph whose size does not depend on the steps.

    >>> from tfnpu import CudnnCompatibleGRUCell
    >>> outputs, state = npu_dynamic_rnn(
    ...     CudnnCompatibleGRUCell(4), tf.ones([5, 2, 3]), dtype=tf.float32, sequence_length=[5, 2]
    ... )
    >>> outputs.shape.as_list(), state.shape.as_list()
    ([5, 2, 4], [2, 4])

    Args:
        cell: Any TF1 or Keras cell.
        inputs: A tensor `[T, batch, ...]`, or a nest of them. For a list of steps, see
            `stack_steps`.
        initial_state: The state before the first step. The default is the cell's zero state.
        dtype: The dtype of that zero state. Needed unless `initial_state` is given.
        sequence_length: `[batch]`. Past its length, a row gives zeros and keeps its state.
        scope: The variable scope, by default "rnn".
        time_major: If false, `inputs` and the outputs are `[batch, T, ...]`.
        training: Passed to a cell that takes it, such as a Keras cell with dropout.
        engine: How to run the steps: "auto", or one of the engines in docs/engines.md.

    Returns:
        The outputs `[T, batch, ...]` and each row's last state.

    Raises:
        TypeError: If `cell` is not a cell.
        ValueError: If an argument is missing or has the wrong shape, or `engine` cannot run
            this call.
    """
    _check_cell("cell", cell, "initial_state", initial_state, dtype)
    with _explain_misshapen(inputs):
        sequences = as_sequences(inputs, sequence_length, time_major)
        outputs, state = _run(
            cell, sequences, initial_state, dtype, scope or "rnn", training, engine
        )
    return outputs if time_major else swap_time_and_batch(outputs), state


@compat.skip_autograph
@interceptable
def npu_bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    sequence_length: Any = None,
    scope: Any = None,
    *,
    time_major: bool = True,
    training: Any = None,
    engine: str = "auto",
) -> tuple[Any, Any, Any]:
    """Compute what `static_bidirectional_rnn` does, as two loops.

    The arguments and errors are those of `npu_dynamic_rnn`, and the default scope is
    "bidirectional_rnn". The backward cell reads each row from its own last step.

    Returns:
        The outputs `[T, batch, forward width + backward width]`, the last forward state and the
        last backward state.
    """
    _check_cell("cell_fw", cell_fw, "initial_state_fw", initial_state_fw, dtype)
    _check_cell("cell_bw", cell_bw, "initial_state_bw", initial_state_bw, dtype)
    with _explain_misshapen(inputs), tf.compat.v1.variable_scope(scope or "bidirectional_rnn"):
        ahead = as_sequences(inputs, sequence_length, time_major)
        behind = dataclasses.replace(ahead, inputs=ahead.reverse(ahead.inputs))
        outputs_fw, state_fw = _run(cell_fw, ahead, initial_state_fw, dtype, "fw", training, engine)
        outputs_bw, state_bw = _run(
            cell_bw, behind, initial_state_bw, dtype, "bw", training, engine
        )
        # static_bidirectional_rnn joins on the axis after the batch, even if more follow.
        outputs = tf.nest.map_structure(
            lambda *pair: tf.concat(pair, 2),
            outputs_fw,
            ahead.reverse(outputs_bw),
            check_types=False,
        )
    return outputs if time_major else swap_time_and_batch(outputs), state_fw, state_bw


def _check_cell(name: str, cell: Any, state_name: str, initial_state: Any, dtype: Any) -> None:
    protocol.check_cell(name, cell)
    if initial_state is None and dtype is None:
        raise ValueError(
            f"`dtype` is needed to make a zero state. Pass dtype=tf.float32, or `{state_name}`."
        )


def _run(
    cell: Any,
    sequences: Sequences,
    initial_state: Any,
    dtype: Any,
    scope: Any,
    training: Any,
    engine: str,
) -> tuple[Any, Any]:
    """Run one direction."""
    with tf.compat.v1.variable_scope(scope) as variables:
        # As in static_rnn: fetch the weights from a parameter server once, not at every step.
        if variables.caching_device is None and compat.building_session_graph():
            variables.set_caching_device(lambda op: op.device)
        if initial_state is None:
            start = protocol.zero_state(cell, sequences.batch, tf.as_dtype(dtype))
        else:
            start = as_state(initial_state, sequences)
        # The engines are spared the case of no steps: they run one of zeros, which is dropped.
        padded = sequences if sequences.static_steps else sequences.with_a_step()
        call = Call(cell, padded, start, training, devices.npu_expected())
        protocol.reset_dropout_masks(cell)
        try:
            outputs, state = engines.run(call, engine)
        finally:
            protocol.reset_dropout_masks(cell)
            compat.forget_loop_body(cell)
        if padded is not sequences:
            outputs, state = first_steps(sequences.steps, outputs, state, start)
    for leaf in tf.nest.flatten(outputs):
        leaf.set_shape(tf.TensorShape([sequences.static_steps]).concatenate(leaf.shape[1:]))
        # An output need not have rows: it may be a cost that is summed over the batch.
        with_rows = tf.TensorShape([None, sequences.static_batch]).concatenate(leaf.shape[2:])
        if leaf.shape.is_compatible_with(with_rows):
            leaf.set_shape(with_rows)
    return outputs, protocol.final_state(cell, state, initial_state)


@contextlib.contextmanager
def _explain_misshapen(inputs: Any) -> Iterator[None]:
    """If a call with unusual `inputs` fails, name the likely mistake.

    Lists, and ranks other than 3, are right for some cells, so they cannot be refused up front.
    """
    try:
        yield
    except (ValueError, TypeError, AttributeError, IndexError, tf.errors.OpError) as error:
        advice = _advice(inputs)
        if advice is None:
            raise
        raise ValueError(f"{advice}\nThe call failed with: {error}") from error


def _advice(inputs: Any) -> str | None:
    if isinstance(inputs, (list, tuple)):
        return (
            f"`inputs` is a {type(inputs).__name__}, which is read as a nest of time-major "
            "tensors. If it holds steps, as for static_rnn, pass npu_rnn.stack_steps(inputs); "
            "npu_rnn.unstack_steps(outputs) gives a list back."
        )
    shape = tf.TensorShape(getattr(inputs, "shape", None))
    if shape.rank is not None and shape.rank not in (0, 1, 3):
        return (
            f"`inputs` has the shape {shape}, and most cells need rank 3: steps, batch and depth. "
            "Add a missing axis with tf.expand_dims, or merge extra ones with tf.reshape."
        )
    return None
