"""Reading and resetting the layers and cells of each Keras, which often takes a private API."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import random
from typing import Any, Iterator

import tensorflow as tf

from .versions import KERAS_3, TENSORFLOW_1, keras

# In a session, Keras 2 overlooks a plain module's weights. Keras 3 takes only its own variables.
_Tracked: Any = tf.Module if KERAS_3 else keras.layers.Layer


class WeightHolder(_Tracked):
    """An object whose weights Keras 2 trains and saves, once it is an attribute of a layer."""

    # Private: Keras sets this on what it adopts, because its optimizers take no other variables.
    _use_resource_variables: bool | None = None

    @property
    def use_resource(self) -> bool | None:
        """The argument of that name for `get_variable`."""
        return self._use_resource_variables


def keras_backend() -> str:
    """The framework that Keras runs on."""
    return keras.config.backend() if KERAS_3 else "tensorflow"


@contextlib.contextmanager
def trial_scope() -> Iterator[Any]:
    """A `StatelessScope` of Keras 3 that collects losses and updates, and leaves nothing behind."""
    # Private: the first unseeded draw makes Keras's global seed generator, from Python's `random`.
    # One that is made in this scope has no value, and would fail every later draw.
    state = importlib.import_module("keras.src.backend.common.global_state")
    name = "global_seed_generator"
    generator, python_state = state.get_global_attribute(name), random.getstate()
    try:
        with keras.StatelessScope(collect_losses=True, initialize_variables=False) as scope:
            yield scope
    finally:
        if state.get_global_attribute(name) is not generator:
            state.set_global_attribute(name, generator)
            random.setstate(python_state)


def inner_layers(layer: Any) -> list[Any]:
    """The layers that a Keras layer holds directly, such as the cells in a stack or wrapper."""
    # Private: only a Model lists its layers publicly.
    if not TENSORFLOW_1:
        return list(layer._flatten_layers(recursive=False, include_self=False))
    held = getattr(layer, "_layers", [])  # Many TF1 cells never call their base's constructor.
    return [inner for inner in tf.nest.flatten(held) if isinstance(inner, keras.layers.Layer)]


def keeps_a_custom_getter(layer: Any) -> bool:
    """Whether a TF1 layer's own variable scope, which all its later calls enter, has a getter."""

    def is_custom(getter: Any) -> bool:
        # Private: an RNNCell adds a getter that only lists its variables, and nested scopes join
        # their getters in a closure.
        name = getattr(getter, "__name__", None)
        if name == "wrapped_custom_getter":
            return any(map(is_custom, inspect.getclosurevars(getter).nonlocals.values()))
        return getter is not None and name != "_rnn_get_variable"

    return is_custom(getattr(getattr(layer, "_scope", None), "custom_getter", None))


def stacked_cells(cell: Any) -> list[Any] | None:
    """The cells in a `StackedRNNCells` or `MultiRNNCell`, or None for anything else."""
    if type(cell) is keras.layers.StackedRNNCells:
        return list(cell.cells)
    if not KERAS_3 and type(cell) is tf.compat.v1.nn.rnn_cell.MultiRNNCell:
        return list(cell._cells)  # Private: it has no public list of its cells.
    return None


def compute_dtype(layer: Any, input_dtype: tf.DType | None) -> tf.DType:
    """The dtype that a Keras layer computes in when it is given inputs of `input_dtype`."""
    # Private: Keras 2 has no public `autocast`, and TensorFlow 1.15 no public `compute_dtype`.
    if input_dtype is not None and not (layer.autocast if KERAS_3 else layer._autocast):
        return input_dtype
    own = layer.compute_dtype if KERAS_3 else layer._compute_dtype
    return tf.as_dtype(own or input_dtype or keras.backend.floatx())


def dtype_policy(layer: Any) -> Any:
    """The `dtype` argument that makes another layer compute as `layer` does."""
    return layer.dtype if TENSORFLOW_1 else layer.dtype_policy


def narrow_mask(outputs: tf.Tensor, mask: tf.Tensor) -> None:
    """Make the layers that read `outputs` also skip the steps where `mask` is false."""
    # Private: a mask travels in this attribute, which only `compute_mask` can set in public.
    given = getattr(outputs, "_keras_mask", None)
    outputs._keras_mask = mask if given is None else mask & tf.cast(given, tf.bool)


def include_in_checkpoints(layer: Any, cells: list[Any]) -> None:
    """Make `tf.train.Checkpoint` save and restore the cells that `layer` keeps in a list."""
    # Keras 3 turns the list into a class of its own, which checkpoints silently skip. They follow
    # a `tf.Module`, which Keras's own files ignore.
    if KERAS_3:
        layer._checkpointed = tf.Module()
        layer._checkpointed.cells = list(cells)


def adopt_outer_dropout_masks(cell: Any) -> None:
    """Give a Keras cell, inside a loop's body, the dropout masks that it drew outside."""
    # Private: Keras 2 on TensorFlow 2 caches the masks for each graph, and a loop's body is a new
    # graph. Without this, the body would draw new masks and differ from the first step.
    for name in ("_dropout_mask_cache", "_recurrent_dropout_mask_cache"):
        cache = getattr(cell, name, None)
        mask = None if cache is None else cache._get_recursive(cache._key())
        if cache is not None and mask is not None:
            cache.setdefault(default=mask)


def forget_loop_body(cell: Any) -> None:
    """Let a TF1 cell be called again after a `While` op has traced it in a session's graph."""
    # Private: the cell caches the variable scope of its second call, which was in the loop's body.
    # A later call would enter that scope, and so add its ops to the finished body's graph.
    if KERAS_3 or tf.executing_eagerly():
        return
    # Search the attributes, because not every TF1 wrapper tracks the cell that it wraps.
    pending, seen = [cell], set()
    while pending:
        holder = pending.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        attributes = getattr(holder, "__dict__", {})
        scope = attributes.get("_always_reuse_variable_scope")
        if getattr(getattr(scope, "_graph", None), "building_function", False):
            del attributes["_always_reuse_variable_scope"]
        for value in attributes.values():
            items = value if isinstance(value, (list, tuple)) else [value]
            pending += [item for item in items if isinstance(item, keras.layers.Layer)]
