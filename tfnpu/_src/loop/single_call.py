"""Decides whether a cell that was written for one call of its Python may be called again.

`tf.nn.dynamic_rnn` calls a cell once and repeats the ops that it built. Our engines call it for the
first step and again for the rest, which is the same only if every call builds the same ops and the
later ones change nothing.
"""

from __future__ import annotations

import numbers
from typing import Any

import tensorflow as tf

from .. import compat, compiler
from ..cells import protocol
from ..cells.python_state import Snapshot


def is_stock(cell: Any, scope: Any) -> bool:
    """Whether the cell is known to be safe without being tried: it is made of plain TF1 cells."""
    # A getter runs inside TensorFlow's loop, where it may add new noise to a weight at each step.
    scopes = scope, tf.compat.v1.get_variable_scope()
    if any(getattr(each, "custom_getter", None) for each in scopes):
        return False
    try:
        reach, sizes = Snapshot([cell]), tf.nest.flatten(cell.state_size)
    except Exception:  # It reads whatever objects the cell can reach.
        return False
    # A Keras layer names its variables after the ops around it, such as "rnn/while/gru_cell". A
    # state with other shapes is an attention wrapper's, whose functions are out of reach.
    return (
        not (reach.reaches_users_code() or reach.holds_a_seed())
        and all(hasattr(layer, "zero_state") for layer in reach.layers())
        and not any(map(compat.keeps_a_custom_getter, reach.layers()))
        and all(isinstance(size, (numbers.Integral, tf.compat.v1.Dimension)) for size in sizes)
    )


class Watched:
    """Takes a cell's place in TensorFlow's loop, and records its zero state and its one call."""

    def __init__(self, cell: Any) -> None:
        protocol.check_cell("cell", cell)
        self._cell = cell
        self._step = protocol.step_function(cell, None)
        self.zero_state: Any = None

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def get_initial_state(self, inputs: None, batch_size: Any, dtype: Any) -> Any:
        self.zero_state = protocol.zero_state(self._cell, batch_size, dtype)
        return self.zero_state

    def __call__(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        output, new_state = self._step(inputs, state)
        new_state = protocol.final_state(self._cell, new_state, state)
        self._call = compiler.StepCall(inputs, state, output, new_state)
        return output, new_state

    def obstacle(self, must_compile: bool) -> str | None:
        """Why our engines should not take over from the recorded call. It leaves no effect."""
        compat.forget_loop_body(self._cell)
        try:
            trace = self._trace_again()
            if must_compile:
                compiler.lower(trace)
            # The scope was entered anew, so only now would an unnamed layer become "dense_1".
            self._trace_again()
        except compiler.Obstacle as obstacle:
            return str(obstacle)
        return None

    def _trace_again(self) -> compiler.Trace:
        if protocol.shares_dropout_masks(self._cell):
            raise compiler.Obstacle("our engines would give a Keras cell one dropout mask")
        step_input = tf.nest.flatten(self._call.inputs)[0]
        batch = step_input.shape.as_list()[0]
        trace = compiler.trace(self._cell, self._step, self._call, batch, adds_a_call=True)
        if trace.has_seeds():
            raise compiler.Obstacle("the step has a random op with a seed")
        if any(leaf.shape.rank == 0 for leaf in trace.call.state):
            raise compiler.Obstacle("the state holds a scalar, which the loops mask differently")
        if any(_place(tensor) == _place(step_input) for tensor in trace.captures.values()):
            raise compiler.Obstacle("the cell keeps a tensor from its first call")
        if not trace.repeats(self._call):
            raise compiler.Obstacle("a second call of the cell would build other ops")
        return trace


def _place(tensor: tf.Tensor) -> tuple[Any, Any] | None:
    """The body that a tensor was made in, under either generation of control flow."""
    if not hasattr(tensor, "op"):
        return None
    return tensor.graph, compat.control_flow_context(tensor.op)
