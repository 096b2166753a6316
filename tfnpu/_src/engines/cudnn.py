"""CudnnCompatibleGRUCell on cuDNN's own kernels.

This has never run on a GPU. It is tested with a stand-in for the kernels and against buffers that
cuDNN recorded, and its graphs are built with the real ops. So "auto" does not pick it.
"""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf

from .. import compat
from ..cells.gru_cell import CellWeights
from . import gru
from .call import Call
from .gru_gradient import Passes
from .gru_passes import Operands
from .layouts import Padded


def obstacle(call: Call) -> str | None:
    if call.on_npu:
        return "an Ascend NPU does not use cuDNN"
    if compat.inside_xla():
        return "XLA cannot compile cuDNN's kernels"
    reason = gru.obstacle(call)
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
    sequences = call.sequences
    if sequences.lengths is None:
        lengths = tf.fill([sequences.batch], sequences.steps)
    else:
        # cuDNN refuses an empty row, so such a row runs one step of its padding.
        lengths = tf.maximum(sequences.lengths, 1)
    passes = Passes(functools.partial(_forward, lengths), _backward)
    # This layout zeroes the padding on the way in and out, in the gradients too.
    return gru.run(call, gru.layer_of(passes, Padded(sequences)))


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


def _forward(lengths: tf.Tensor, operands: Operands, steps: tf.Tensor) -> tuple[tf.Tensor, Any]:
    rows, state, gate_input_kernel, gate_state_kernel, *others = operands
    weights = CellWeights(tf.concat([gate_input_kernel, gate_state_kernel], 0), *others)
    depth, units = weights.input_kernel.shape.as_list()
    arguments = {
        "input": tf.reshape(rows, [steps, tf.shape(state)[0], depth]),
        "input_h": state[None],
        "input_c": tf.zeros([], rows.dtype),  # Only an LSTM reads it.
        "params": pack([weights]),
        "sequence_lengths": lengths,
    }
    # Whether a gradient will be taken is not known yet, and it needs the training kernel's records.
    results = tf.raw_ops.CudnnRNNV3(**arguments, rnn_mode="gru", is_training=True, time_major=True)
    names = ("output", "output_h", "output_c", "reserve_space", "host_reserved")
    return tf.reshape(results[0], [-1, units]), {**arguments, **dict(zip(names, results))}


def _backward(operands: Operands, steps: tf.Tensor, saved: Any, d_rows: tf.Tensor) -> Operands:
    d_inputs, d_state, _, d_buffer = tf.raw_ops.CudnnRNNBackpropV3(
        **saved,
        output_backprop=tf.reshape(d_rows, tf.shape(saved["output"])),
        # The last state is taken from the outputs, so its gradient is in theirs.
        output_h_backprop=tf.zeros_like(saved["output_h"]),
        output_c_backprop=tf.zeros_like(saved["output_c"]),
        rnn_mode="gru",
        time_major=True,
    )
    depth, units = operands.input_kernel.shape.as_list()
    gates_and_candidate = [2 * units, units]
    *matrices, biases = tf.split(d_buffer, [3 * units * depth, 3 * units * units, 6 * units])
    (gate_input_kernel, input_kernel), (gate_state_kernel, state_kernel) = (
        tf.split(tf.transpose(tf.reshape(matrix, [3 * units, -1])), gates_and_candidate, 1)
        for matrix in matrices
    )
    gate_bias, input_bias, _, state_bias = tf.split(biases, 2 * gates_and_candidate)
    return Operands(
        tf.reshape(d_inputs, [-1, depth]),
        d_state[0],
        gate_input_kernel,
        gate_state_kernel,
        gate_bias,
        input_kernel,
        state_kernel,
        input_bias,
        state_bias,
    )
