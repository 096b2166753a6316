"""CudnnCompatibleGRUCell on cuDNN's own kernels.

This has never run on a GPU. It is tested with a stand-in for the kernels and against buffers that
cuDNN recorded, and its graphs are built with the real ops. So "auto" does not pick it.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf

from .. import compat
from ..cells.gru_cell import CellWeights, CudnnCompatibleGRUCell
from .call import Call
from .gradient import Passes, Tensors, differentiable
from .sequences import Sequences


def obstacle(call: Call) -> str | None:
    if call.on_npu:
        return "an Ascend NPU does not use cuDNN"
    if compat.inside_xla():
        return "XLA cannot compile cuDNN's kernels"
    reason = _cell_obstacle(call)
    if reason is not None:
        return reason
    dtype = compat.compute_dtype(call.cell, call.sequences.inputs.dtype)
    if not _op_takes(dtype):
        return f"this TensorFlow has no cuDNN kernel for {dtype.name}"
    if call.sequences.static_batch == 0:
        return "the batch has no rows"
    if not tf.config.experimental.get_visible_devices("GPU"):
        return "TensorFlow sees no GPU"
    if not tf.test.is_built_with_cuda():
        return "this TensorFlow is not built for CUDA, and ROCm orders the gates differently"
    return None


def run(call: Call) -> tuple[Any, Any]:
    """Run each cell over all steps before the next, which gives the same as step by step."""
    sequences, structure = call.sequences, call.first_step().new_state
    dtype = compat.compute_dtype(call.cell, sequences.inputs.dtype)
    outputs, last_states = tf.cast(sequences.inputs, dtype), []
    for cell, state in zip(_cells(call), tf.nest.flatten(call.initial_state)):
        state = tf.reshape(tf.cast(state, dtype), [sequences.batch, cell.state_size])
        outputs = _layer(sequences, outputs, state, cell._read_weights(dtype))
        outputs.set_shape([sequences.static_steps, sequences.static_batch, cell.state_size])
        last_states.append(sequences.last(outputs, state))
    return outputs, tf.nest.pack_sequence_as(structure, last_states)


def pack(cells: Sequence[CellWeights]) -> tf.Tensor:
    """cuDNN's flat parameter buffer, for cells given by layer, forward before backward.

    All matrices come first, then all biases. Each cell has six of either, in the order reset,
    update, candidate: three for the input, then three for the state. A matrix is `[units, depth]`.
    """
    matrices, biases = [], []
    for cell in cells:
        depth = int(cell.input_kernel.shape[0])
        for gates, candidate in [
            (cell.gate_kernel[:depth], cell.input_kernel),
            (cell.gate_kernel[depth:], cell.state_kernel),
        ]:
            matrices.append(tf.reshape(tf.transpose(tf.concat([gates, candidate], 1)), [-1]))
        # cuDNN adds two biases to each gate, and the cell holds their sum.
        biases += [cell.gate_bias, cell.input_bias, tf.zeros_like(cell.gate_bias), cell.state_bias]
    return tf.concat(matrices + biases, 0)


@functools.lru_cache(maxsize=None)
def _op_takes(dtype: tf.DType, op: Any = tf.raw_ops.CudnnRNNV3) -> bool:
    """Ask the op itself, because only newer versions take bfloat16."""
    with tf.Graph().as_default():
        values = tf.compat.v1.placeholder(dtype)
        try:
            op(input=values, input_h=values, input_c=values, params=values, sequence_lengths=[1])
        except TypeError:
            return False
    return True


def _cells(call: Call) -> list[Any]:
    """The call's cell, or the cells of its stack from the bottom up."""
    return compat.stacked_cells(call.cell) or [call.cell]


def _cell_obstacle(call: Call) -> str | None:
    cells = _cells(call)
    for cell in cells:
        if not isinstance(cell, CudnnCompatibleGRUCell):
            return f"{type(cell).__name__} is not CudnnCompatibleGRUCell"
        for method in ("__call__", "call"):
            if getattr(type(cell), method) is not getattr(CudnnCompatibleGRUCell, method):
                return f"{type(cell).__name__} has a `{method}` of its own"
        if cell._activation is not CudnnCompatibleGRUCell._activation:
            return f"this {type(cell).__name__} has an activation of its own"
    for layer in (call.cell, *cells):
        if "call" in vars(layer):
            return f"this {type(layer).__name__} has a `call` of its own"
        if layer.activity_regularizer is not None:
            return "the cell has an activity regularizer"
    inputs, states = call.sequences.inputs, tf.nest.flatten(call.initial_state)
    if not (tf.is_tensor(inputs) and inputs.shape.rank == 3 and inputs.dtype.is_floating):
        return "`inputs` is not one floating-point tensor of rank 3"
    shapes = [[call.sequences.static_batch, cell.state_size] for cell in cells]
    if len(states) != len(shapes) or not all(
        state.shape.is_compatible_with(shape) for state, shape in zip(states, shapes)
    ):
        return f"`initial_state` does not have the shapes {shapes}"
    if len({compat.compute_dtype(cell, inputs.dtype) for cell in (call.cell, *cells)}) > 1:
        return "the stack and its cells compute in different dtypes"
    return None


def _layer(
    sequences: Sequences, inputs: tf.Tensor, state: tf.Tensor, weights: CellWeights
) -> tf.Tensor:
    if sequences.lengths is None:
        lengths = tf.fill([sequences.batch], sequences.steps)
    else:
        # cuDNN refuses an empty row, so such a row runs one step of its padding.
        lengths = tf.maximum(sequences.lengths, 1)
    # Zeroing the padding on the way in and out keeps it out of the gradients too.
    operands = [sequences.zero_padding(inputs), state, *weights, lengths]
    passes = Passes(_forward, _backward, range(len(operands) - 1), _in_plain_ops)
    (outputs,) = differentiable(passes, operands)
    return sequences.zero_padding(outputs)


def _forward(operands: Tensors) -> tuple[Tensors, Any]:
    inputs, state, *weights, lengths = operands
    arguments = {
        "input": inputs,
        "input_h": state[None],
        "input_c": tf.zeros([], inputs.dtype),  # Only an LSTM reads it.
        "params": pack([CellWeights(*weights)]),
        "sequence_lengths": lengths,
    }
    # Whether a gradient will be taken is not known yet, and it needs the training kernel's records.
    results = tf.raw_ops.CudnnRNNV3(**arguments, rnn_mode="gru", is_training=True, time_major=True)
    names = ("output", "output_h", "output_c", "reserve_space", "host_reserved")
    return [results[0]], {**arguments, **dict(zip(names, results))}


def _backward(operands: Tensors, saved: Any, upstream: Tensors) -> Tensors:
    d_inputs, d_state, _, d_buffer = tf.raw_ops.CudnnRNNBackpropV3(
        # cuDNN overwrites the reserve space, which another gradient of this pass may yet need.
        **{**saved, "reserve_space": tf.raw_ops.DeepCopy(x=saved["reserve_space"])},
        output_backprop=upstream[0],
        # The last state is taken from the outputs, so its gradient is in theirs.
        output_h_backprop=tf.zeros_like(saved["output_h"]),
        output_c_backprop=tf.zeros_like(saved["output_c"]),
        rnn_mode="gru",
        time_major=True,
    )
    depth, units = CellWeights(*operands[2:-1]).input_kernel.shape.as_list()
    gates_and_candidate = [2 * units, units]
    *matrices, biases = tf.split(d_buffer, [3 * units * depth, 3 * units * units, 6 * units])
    (gate_input_kernel, input_kernel), (gate_state_kernel, state_kernel) = (
        tf.split(tf.transpose(tf.reshape(matrix, [3 * units, -1])), gates_and_candidate, 1)
        for matrix in matrices
    )
    gate_bias, input_bias, _, state_bias = tf.split(biases, 2 * gates_and_candidate)
    gate_kernel = tf.concat([gate_input_kernel, gate_state_kernel], 0)
    weights = CellWeights(
        gate_kernel, gate_bias, input_kernel, state_kernel, input_bias, state_bias
    )
    return [d_inputs, d_state[0], *weights]


def _in_plain_ops(operands: Tensors) -> Tensors:
    (inputs, state), weights = operands[:2], CellWeights(*operands[2:-1])
    return [tf.scan(lambda old, step_inputs: weights.step(step_inputs, old), inputs, state)]
