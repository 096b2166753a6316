"""What the fast GRU engines share: recognising our cell, alone or stacked, and running it."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow as tf

from .. import compat
from ..cells import protocol
from ..cells.gru_cell import CellWeights, CudnnCompatibleGRUCell
from .call import Call
from .gru_gradient import Passes, differentiable
from .gru_passes import Operands
from .layouts import Padded
from .sequences import Sequences

# (inputs [steps, batch, depth], state, weights) -> outputs, with zeros in the padding
Layer = Callable[[tf.Tensor, tf.Tensor, CellWeights], tf.Tensor]


def cells(call: Call) -> list[Any]:
    """The call's cell, or the cells of its stack from the bottom up."""
    return compat.stacked_cells(call.cell) or [call.cell]


def obstacle(call: Call) -> str | None:
    for cell in cells(call):
        if not isinstance(cell, CudnnCompatibleGRUCell):
            return f"{type(cell).__name__} is not CudnnCompatibleGRUCell"
        for method in ("__call__", "call"):
            if getattr(type(cell), method) is not getattr(CudnnCompatibleGRUCell, method):
                return f"{type(cell).__name__} has a `{method}` of its own"
    for layer in (call.cell, *cells(call)):
        if "call" in vars(layer):
            return f"this {type(layer).__name__} has a `call` of its own"
        if layer.activity_regularizer is not None:
            return "the cell has an activity regularizer"
    inputs, states = call.sequences.inputs, tf.nest.flatten(call.initial_state)
    if not (tf.is_tensor(inputs) and inputs.shape.rank == 3 and inputs.dtype.is_floating):
        return "`inputs` is not one floating-point tensor of rank 3"
    shapes = [[call.sequences.static_batch, cell.state_size] for cell in cells(call)]
    if len(states) != len(shapes) or not all(
        state.shape.is_compatible_with(shape) for state, shape in zip(states, shapes)
    ):
        return f"`initial_state` does not have the shapes {shapes}"
    if len({compat.compute_dtype(c, inputs.dtype) for c in (call.cell, *cells(call))}) > 1:
        return "the stack and its cells compute in different dtypes"
    return None


def run(call: Call, layer: Layer) -> tuple[Any, Any]:
    """Run each cell over all steps before the next, which gives the same as step by step."""
    sequences, structure = call.sequences, call.initial_state
    if compat.stacked_cells(call.cell) or not call.cell.built:
        # Only a real call gives the variables their scopes and shows how a stack nests its state.
        step = protocol.step_function(call.cell, call.training)
        _, structure = step(sequences.inputs[0], call.initial_state)
    dtype = compat.compute_dtype(call.cell, sequences.inputs.dtype)
    outputs, last_states = tf.cast(sequences.inputs, dtype), []
    for cell, state in zip(cells(call), tf.nest.flatten(call.initial_state)):
        cell._check_inputs(outputs.shape[1:])
        state = tf.reshape(tf.cast(state, dtype), [sequences.batch, cell.state_size])
        outputs = layer(outputs, state, cell._read_weights(dtype))
        outputs.set_shape([sequences.static_steps, sequences.static_batch, cell.state_size])
        last_states.append(_last_state(sequences, outputs, state))
    return outputs, tf.nest.pack_sequence_as(structure, last_states)


def layer_of(passes: Passes, layout: Padded) -> Layer:
    def layer(inputs: tf.Tensor, state: tf.Tensor, weights: CellWeights) -> tf.Tensor:
        depth, units = weights.input_kernel.shape.as_list()
        inputs.set_shape([None, None, depth])
        for_inputs, for_state = tf.split(weights.gate_kernel, [depth, units])
        rows, state = layout.rows(inputs), layout.first_state(state)
        operands = Operands(rows, state, for_inputs, for_state, *weights[1:])
        return layout.outputs(differentiable(passes, operands, layout.counts))

    return layer


def _last_state(sequences: Sequences, outputs: tf.Tensor, initial: tf.Tensor) -> tf.Tensor:
    if sequences.lengths is None:
        return outputs[-1]
    places = tf.stack([tf.maximum(sequences.lengths - 1, 0), tf.range(sequences.batch)], 1)
    state = tf.compat.v1.where(sequences.lengths > 0, tf.gather_nd(outputs, places), initial)
    state.set_shape(initial.shape)
    return state
