"""What the fast GRU engines share: recognising the cell, and attaching a backward pass."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import tensorflow as tf

from .. import compat
from ..cell import CudnnCompatibleGRUCell
from . import gru_passes
from .call import Call
from .gru_passes import Operands


class Passes(NamedTuple):
    """A forward and a backward pass, with the signatures of those in `gru_passes`."""

    forward: Callable[..., Any]
    backward: Callable[..., Any]


def obstacle(call: Call) -> str | None:
    cell, inputs = call.cell, call.sequences.inputs
    if not isinstance(cell, CudnnCompatibleGRUCell):
        return f"{type(cell).__name__} is not CudnnCompatibleGRUCell"
    for method in ("__call__", "call"):
        inherited = getattr(type(cell), method) is getattr(CudnnCompatibleGRUCell, method)
        if not inherited or method in vars(cell):
            return f"{type(cell).__name__} has a `{method}` of its own"
    if cell.activity_regularizer is not None:
        return "the cell has an activity regularizer"
    if not (tf.is_tensor(inputs) and inputs.shape.rank == 3 and inputs.dtype.is_floating):
        return "`inputs` is not one floating-point tensor of rank 3"
    state = tf.nest.flatten(call.initial_state)
    state_shape = [call.sequences.static_batch, cell.state_size]
    if len(state) != 1 or not state[0].shape.is_compatible_with(state_shape):
        return f"`initial_state` is not one tensor of shape {state_shape}"
    if cell._step_dtype(state[0].dtype) != cell._step_dtype(inputs.dtype):
        return "`inputs` and the state differ in dtype"
    return None


def run(call: Call, passes: Passes) -> tuple[Any, Any]:
    cell, sequences = call.cell, call.sequences
    (state,) = tf.nest.flatten(call.initial_state)
    if not cell.built:
        # Only a real call gives the variables their scope. Its result is dropped.
        cell(sequences.inputs[0], state)
    cell._check_inputs(sequences.inputs.shape[1:])
    operands = _operands(
        cell, sequences.inputs, tf.reshape(state, [sequences.batch, cell.state_size])
    )
    outputs, state = _differentiable(passes, operands, sequences.lengths)
    outputs.set_shape([None, None, cell.state_size])
    state.set_shape([sequences.static_batch, cell.state_size])
    return outputs, tf.nest.pack_sequence_as(call.initial_state, [state])


def _operands(cell: CudnnCompatibleGRUCell, inputs: tf.Tensor, state: tf.Tensor) -> Operands:
    dtype = cell._step_dtype(inputs.dtype)
    weights = cell._read_weights(dtype)
    input_gates, state_gates = tf.split(weights.gate_kernel, [-1, cell.state_size])
    return Operands(
        inputs=tf.cast(inputs, dtype),
        state=tf.cast(state, dtype),
        input_kernel=tf.concat([input_gates, weights.input_kernel], 1),
        state_kernel=tf.concat([state_gates, weights.state_kernel], 1),
        input_bias=tf.concat([weights.gate_bias, weights.input_bias], 0),
        state_bias=weights.state_bias,
    )


def _differentiable(passes: Passes, operands: Operands, lengths: tf.Tensor | None) -> Any:
    """`passes.forward`, with `passes.backward` as its gradient."""
    count = len(operands)

    @tf.custom_gradient
    def forward(*tensors: tf.Tensor) -> Any:
        outputs, state, saved = passes.forward(Operands(*_untaped(tensors)), lengths)

        @tf.custom_gradient
        def backward(*both: tf.Tensor) -> Any:
            values = _untaped(both)
            gradients = passes.backward(Operands(*values[:count]), lengths, saved, *values[count:])
            for gradient, tensor in zip(gradients, tensors):
                gradient.set_shape(tensor.shape)
            return list(gradients), lambda *upstream: _second_order(both, upstream, lengths)

        def gradient(*upstream: Any) -> Any:
            return backward(*tensors, *_dense(upstream, [outputs, state]))

        return [outputs, state], gradient

    return forward(*operands)


def _second_order(both: Sequence[tf.Tensor], upstream: Sequence[Any], lengths: Any) -> Any:
    """The gradient of the backward pass. It is rarely needed, so TensorFlow derives it."""
    count = len(Operands._fields)

    # In a graph, because TensorFlow 1.15's tapes do not see through a loop's gradient.
    @tf.function(autograph=False)
    def derive(both: list[tf.Tensor], upstream: list[tf.Tensor]) -> Any:
        outputs, state, _ = gru_passes.forward(Operands(*both[:count]), lengths)
        first = _dense(tf.gradients([outputs, state], both[:count], both[count:]), both[:count])
        return _dense(tf.gradients(first, both, upstream), both)

    return derive(list(both), _dense(upstream, both[:count]))


def _untaped(tensors: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    # A tape that saw these would make TensorFlow derive, and feed, a backward pass of its own.
    return [compat.hide_from_tapes(tensor) for tensor in tensors]


def _dense(gradients: Sequence[Any], results: Sequence[tf.Tensor]) -> list[tf.Tensor]:
    """An unused result has no gradient, and a gathered one has a sparse gradient."""
    return [
        tf.zeros_like(result) if gradient is None else tf.convert_to_tensor(gradient)
        for gradient, result in zip(gradients, results)
    ]
