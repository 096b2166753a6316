"""`tf.nn.dynamic_rnn` and `tf.nn.bidirectional_dynamic_rnn`, on our engines where that is safe."""

from __future__ import annotations

import copy
import functools
import logging
import warnings
from typing import Any

import tensorflow as tf

from .. import compat, devices, engines
from . import hook, single_call
from .arguments import as_tensors
from .dynamic_rnn import npu_dynamic_rnn

_logger = logging.getLogger("tfnpu")


@compat.skip_autograph
def dynamic_rnn(
    cell: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
    *,
    engine: str = "auto",
) -> tuple[Any, Any]:
    """Stand in for `tf.nn.dynamic_rnn`, with its arguments, variables and results.

    TensorFlow's function calls a cell's Python once, and `npu_dynamic_rnn` does so more often. A
    cell that could tell the difference stays on TensorFlow's own loop; see docs/loop.md.

    >>> from tfnpu import CudnnCompatibleGRUCell
    >>> cell, inputs = CudnnCompatibleGRUCell(4), tf.ones([2, 5, 3])
    >>> outputs, state = dynamic_rnn(cell, inputs, [5, 2], dtype=tf.float32, scope="drop_in")
    >>> outputs.shape.as_list(), state.shape.as_list()
    ([2, 5, 4], [2, 4])

    Args:
        engine: As for `npu_dynamic_rnn`.

    Raises:
        ValueError: If `engine` names one that cannot run this call. TensorFlow's own loop counts
            as "loop".
    """
    engines.check_name("`engine`", engine)
    theirs = functools.partial(
        tf.compat.v1.nn.dynamic_rnn,
        inputs=inputs,
        sequence_length=sequence_length,
        initial_state=initial_state,
        dtype=dtype,
        parallel_iterations=parallel_iterations,
        swap_memory=swap_memory,
        time_major=time_major,
        scope=scope,
    )

    def ours(start: Any, variables: Any) -> tuple[Any, Any]:
        lengths = None if sequence_length is None else tf.cast(sequence_length, tf.int32)
        start = None if start is None else as_tensors(start)
        outputs, state = npu_dynamic_rnn(
            cell, inputs, start, dtype, lengths, variables, time_major=time_major, engine=engine
        )
        return tf.nest.pack_sequence_as(cell.output_size, tf.nest.flatten(outputs)), state

    if compat.overrides_gradients():
        return _kept(cell, theirs(cell), "the call is inside a gradient_override_map", engine)
    if swap_memory and devices.gpus.visible():
        return _kept(cell, theirs(cell), "no other can move a GPU's tensors to the host", engine)
    if parallel_iterations is None and single_call.is_stock(cell, scope):
        # Our loop goes one name scope deeper, so that a stale name such as "rnn/while/Exit_3"
        # finds nothing, and not another tensor.
        with tf.compat.v1.variable_scope(scope or "rnn") as variables:
            return ours(initial_state, variables)
    if tf.executing_eagerly() or tf.compat.v1.get_default_graph().building_function:
        return _kept(cell, theirs(cell), "only a session's graph lets the cell be tried", engine)

    # TensorFlow's loop makes the variables and shows what the step is. If ours then takes over,
    # nothing depends on that loop, and a session never runs it.
    watched = single_call.Watched(cell)
    results = theirs(watched)
    with tf.name_scope("tfnpu"):
        with tf.compat.v1.variable_scope(scope or "rnn", auxiliary_name_scope=False) as entered:
            variables = copy.copy(entered)
        variables.reuse_variables()
        with tf.compat.v1.variable_scope(variables, auxiliary_name_scope=False):
            reason = watched.obstacle(must_compile=engine == "auto" and not devices.npu_expected())
        if reason is None:
            start = watched.zero_state if initial_state is None else initial_state
            return _shaped_like(results, ours(start, variables))
    return _kept(cell, results, reason, engine)


@compat.skip_autograph
def bidirectional_dynamic_rnn(
    cell_fw: Any,
    cell_bw: Any,
    inputs: Any,
    sequence_length: Any = None,
    initial_state_fw: Any = None,
    initial_state_bw: Any = None,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    swap_memory: bool = False,
    time_major: bool = False,
    scope: Any = None,
    *,
    engine: str = "auto",
) -> tuple[tuple[Any, Any], tuple[Any, Any]]:
    """Stand in for `tf.nn.bidirectional_dynamic_rnn`, as two calls of `dynamic_rnn`.

    Returns:
        The pair of forward and backward outputs, and the pair of last states.
    """
    time_axis = 0 if time_major else 1

    def reverse(tensor: Any) -> tf.Tensor:
        if sequence_length is None:
            return tf.reverse(tensor, [time_axis])
        return tf.reverse_sequence(
            tensor, sequence_length, seq_axis=time_axis, batch_axis=1 - time_axis
        )

    def run(cell: Any, steps: Any, start: Any, variables: Any) -> tuple[Any, Any]:
        options = dtype, parallel_iterations, swap_memory, time_major, variables
        return dynamic_rnn(cell, steps, sequence_length, start, *options, engine=engine)

    with tf.compat.v1.variable_scope(scope or "bidirectional_rnn"):
        with tf.compat.v1.variable_scope("fw") as variables:
            ahead, state_fw = run(cell_fw, inputs, initial_state_fw, variables)
        with tf.compat.v1.variable_scope("bw") as variables:
            backwards = tf.nest.map_structure(reverse, inputs)
            behind, state_bw = run(cell_bw, backwards, initial_state_bw, variables)
    # As in TensorFlow, this is outside the scope, and reads a tuple of outputs as one tensor.
    return (ahead, reverse(behind)), (state_fw, state_bw)


def _shaped_like(expected: Any, results: Any) -> Any:
    leaves = tf.nest.flatten(results)
    for leaf, model in zip(leaves, tf.nest.flatten(expected)):
        leaf.set_shape(model.shape)
    return tf.nest.pack_sequence_as(expected, leaves)


def _kept(cell: Any, results: Any, reason: str, engine: str) -> Any:
    """Return the results of TensorFlow's own loop, and say why it runs."""
    message = f"the call stays on TensorFlow's own loop: {reason}"
    if engine not in ("auto", "loop"):
        raise ValueError(f'engine="{engine}" cannot run, because {message}. Pass engine="auto".')
    _logger.info(message)
    if devices.npu_expected() and not tf.executing_eagerly():
        if compat.control_flow_v2():
            problem = f"TensorList ops may keep a whole loop off an Ascend NPU, but {message}."
        else:
            problem = (
                f"v1 control flow is unreliable on an Ascend NPU, but {message}. Call "
                "tf.compat.v1.enable_control_flow_v2() and "
                "tf.compat.v1.enable_resource_variables() before building the graph."
            )
        warnings.warn(problem, RuntimeWarning, stacklevel=3)
    return results if hook.on_kept is None else hook.on_kept(cell, results, message)
