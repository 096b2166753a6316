"""A cell as Keras's `RNN` calls it, and whether our loop can be sure to get Keras's result."""

from __future__ import annotations

import inspect
from typing import Any

import tensorflow as tf

from .. import compat, compiler
from ..cells.authorship import is_users
from ..cells.gru_cell import CudnnCompatibleGRUCell
from ..compiler.tracing import DRAWS

keras = compat.keras


class KerasStep:
    """A cell for our loop, with a flat state.

    It is no Keras layer, so the loop leaves alone the dropout masks that Keras has already drawn.
    """

    def __init__(self, cell: Any, state: Any, training: Any) -> None:
        self.cell, self.state_size = cell, cell.state_size
        self._structure = tuple(state)
        is_layer = isinstance(cell, keras.layers.Layer)
        takes_training = is_layer and "training" in inspect.signature(cell.call).parameters
        self._options = {"training": training} if takes_training else {}

    def __call__(self, inputs: tf.Tensor, state: list[tf.Tensor]) -> tuple[Any, list[tf.Tensor]]:
        output, new_state = self.cell(inputs, self.nested(state), **self._options)
        return output, keras.tree.flatten(new_state)

    def nested(self, state: list[tf.Tensor]) -> Any:
        return keras.tree.pack_sequence_as(self._structure, state)

    def obstacle(self, sequences: tf.Tensor) -> str | None:
        """Why our loop might not give Keras's result on these `[batch, T, depth]` inputs.

        Keras calls a cell once more than there are steps, and on masked steps too, and we move the
        rows' steps against each other. None of that shows if the step has no effect, draws nothing
        and keeps its rows apart, which compiling it proves.
        """
        state, rows = keras.tree.flatten(self._structure), sequences.shape[:1]
        if len(state) != len(keras.tree.flatten(self.state_size)):
            return "the initial state does not have the structure of the cell's `state_size`"
        if not all(leaf.shape[:1].is_compatible_with(rows) for leaf in state):
            return "the initial state does not have a row for each sequence"
        if _is_known(self.cell):
            return None
        if not isinstance(self.cell, keras.layers.Layer):
            return "the cell is not a Keras layer"
        if not _is_built(self.cell):
            return "the cell holds a layer that its `build` has not built"
        try:
            self._compile(sequences)
        except compiler.Obstacle as obstacle:
            return str(obstacle)
        return None

    def _compile(self, sequences: tf.Tensor) -> None:
        state = keras.tree.flatten(self._structure)
        # Even one real call would be one more than Keras makes, so the output is a stand-in.
        width = getattr(self.cell, "output_size", None) or keras.tree.flatten(self.state_size)[0]
        if not (state and isinstance(width, int)):
            raise compiler.Obstacle("the cell has no state, or its output is not a vector")
        inputs = sequences[:, 0]
        output = tf.zeros([tf.shape(inputs)[0], width], state[0].dtype)
        first = compiler.StepCall(inputs, state, output, state)
        # This scope catches losses and updates, which would otherwise reach a scope further out.
        with compat.trial_scope() as scope:
            trace = compiler.trace(self.cell, self, first, sequences.shape[0])
        if scope.losses or scope.state_mapping:
            raise compiler.Obstacle("the step adds a loss, updates a variable or advances a seed")
        if any(operation.type in DRAWS for operation in trace.operations):
            raise compiler.Obstacle("the step draws random numbers")
        compiler.lower(trace)


def _is_known(cell: Any) -> bool:
    """Whether all of the cell's code is Keras's or ours, which spares an eager call the proof."""
    layers = keras.layers
    if getattr(cell, "activity_regularizer", None) is not None:
        return False
    # A program may have replaced `call`, on the cell or on its class.
    namespace = getattr(getattr(cell.call, "__func__", None), "__globals__", None)
    if namespace is None or is_users(namespace.get("__name__")):
        return False
    if type(cell) is layers.StackedRNNCells:
        return all(map(_is_known, cell.cells))
    known = (layers.SimpleRNNCell, layers.GRUCell, layers.LSTMCell, CudnnCompatibleGRUCell)
    functions = [getattr(cell, name, tf.tanh) for name in ("activation", "recurrent_activation")]
    return type(cell) in known and all(map(_is_stock_activation, functions))


def _is_stock_activation(function: Any) -> bool:
    # Not by `__module__`: a user's lambda that Keras has loaded names one of Keras's modules.
    name = getattr(function, "__name__", "")
    if not hasattr(keras.activations, name):  # Some of `tf.nn`, such as `l2_normalize`, mix rows.
        return False
    return any(getattr(module, name, None) is function for module in (keras.activations, tf.nn))


def _is_built(layer: Any) -> bool:
    return layer.built and all(map(_is_built, compat.inner_layers(layer)))
