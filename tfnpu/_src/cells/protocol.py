"""One way to start and call a cell, over the conventions of TF1, Keras 2 and Keras 3."""

from __future__ import annotations

import contextlib
import functools
import inspect
from typing import Any, Callable, Iterator

import tensorflow as tf

from .. import compat
from .python_state import Snapshot


def check_cell(name: str, cell: Any) -> None:
    if isinstance(cell, type) or not callable(cell) or not _has(cell, "state_size"):
        raise TypeError(
            f"`{name}` must be an RNN cell object, callable and with a `state_size`, but is "
            f"{cell!r}. Pass a cell such as CudnnCompatibleGRUCell(128), not a class or a "
            "whole RNN layer; stack several with MultiRNNCell or StackedRNNCells."
        )


def zero_state(cell: Any, batch_size: int | tf.Tensor, dtype: tf.DType) -> Any:
    """The state that `static_rnn` would start from."""
    make_state = getattr(cell, "get_initial_state", None)
    if make_state is not None:
        if _accepts(make_state, "dtype"):
            return make_state(inputs=None, batch_size=batch_size, dtype=dtype)
        return make_state(batch_size=batch_size)
    if hasattr(cell, "zero_state"):
        return cell.zero_state(batch_size, dtype)
    return tf.nest.map_structure(
        lambda size: tf.zeros([batch_size, *tf.TensorShape(size).as_list()], dtype),
        cell.state_size,
    )


def step_function(cell: Any, training: Any) -> Callable[[Any, Any], tuple[Any, Any]]:
    """`(inputs, state) -> (output, state)`, with `training` for a cell that takes it."""
    takes_training = training is not None and all(
        _accepts(method, "training") for method in (cell.__call__, getattr(cell, "call", cell))
    )
    options = {"training": training} if takes_training else {}
    is_keras_cell = _is_keras_cell(cell)

    @functools.lru_cache(maxsize=None)
    def layers_in_reach() -> list[Any]:
        """Keras does not track a layer that a plain object, a closure or a global holds."""
        layers = list(_dropout_cells(cell))
        with contextlib.suppress(Exception):  # The search reads whatever objects the cell holds.
            layers += Snapshot([cell]).layers()
        return layers

    def step(inputs: Any, state: Any) -> tuple[Any, Any]:
        if is_keras_cell:
            state = state if tf.nest.is_nested(state) else [state]
            # Keras 3's cells would silently broadcast this over the batch.
            if tf.is_tensor(inputs) and inputs.shape.rank == 1 and inputs.dtype.is_floating:
                raise ValueError("A Keras cell needs steps of shape [batch, depth].")
        if not tf.executing_eagerly():
            for layer in layers_in_reach():
                compat.adopt_outer_dropout_masks(layer)
        return cell(inputs, state, **options)

    return step


def final_state(cell: Any, state: Any, initial_state: Any) -> Any:
    """Unwrap a Keras cell's only state from its list, wherever `static_rnn` does."""
    if not (_is_keras_cell(cell) and isinstance(state, (list, tuple)) and len(state) == 1):
        return state
    started_bare = not tf.nest.is_nested(
        cell.state_size if initial_state is None else initial_state
    )
    return state[0] if started_bare or compat.ALWAYS_UNWRAPS_KERAS_STATE else state


def reset_dropout_masks(cell: Any) -> None:
    """Make Keras cells draw new dropout masks; they keep one for all steps of a sequence."""
    for inner in _dropout_cells(cell):
        inner.reset_dropout_mask()
        inner.reset_recurrent_dropout_mask()


def shares_dropout_masks(cell: Any) -> bool:
    """Whether it is or holds a Keras cell with dropout, which keeps its masks between steps."""
    rates = ("dropout", "recurrent_dropout")
    return any(getattr(inner, rate, True) for inner in _dropout_cells(cell) for rate in rates)


def _dropout_cells(cell: Any) -> Iterator[Any]:
    if hasattr(cell, "reset_recurrent_dropout_mask"):
        yield cell
    if isinstance(cell, compat.keras.layers.Layer):
        for inner in compat.inner_layers(cell):
            yield from _dropout_cells(inner)


def _is_keras_cell(cell: Any) -> bool:
    # Cells in the TF1 style are Keras layers too, but only they have `zero_state`.
    return isinstance(cell, compat.keras.layers.Layer) and not hasattr(cell, "zero_state")


def _has(cell: Any, attribute: str) -> bool:
    # The class comes first, because a property may raise until the cell is built.
    return hasattr(type(cell), attribute) or hasattr(cell, attribute)


def _accepts(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())
