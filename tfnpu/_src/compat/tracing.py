"""Workarounds for how AutoGraph, gradient tapes and XLA treat our code on each stack."""

from __future__ import annotations

import inspect
import sys
from typing import Any, Callable, TypeVar

import tensorflow as tf

from .versions import HAS_XLA, TENSORFLOW_1, UP_TO_2_6

_Function = TypeVar("_Function", bound=Callable[..., Any])


def skip_autograph(function: _Function) -> _Function:
    """Keep AutoGraph out of `function`, as it keeps out of TensorFlow's own `static_rnn`.

    Converting our code would take longer than tracing it.
    """
    if TENSORFLOW_1:
        wrapper = tf.autograph.experimental.do_not_convert()(function)
        # Keras would see the wrapper's `**kwargs`, and pass `training` to a `call` that has none.
        wrapper.__signature__ = inspect.signature(function)
        return wrapper
    # Private: `do_not_convert` would also switch AutoGraph off for the user's cell, which may need
    # it. This attribute only marks the function as already converted.
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def hide_from_tapes(tensor: tf.Tensor) -> tf.Tensor:
    """The same values, in a tensor whose uses no `tf.GradientTape` records."""
    if not UP_TO_2_6:
        return tf.stop_gradient(tensor)
    # Older tapes still record what follows a stop_gradient, but they ignore integer tensors. So
    # bitcast to integers and back, which copies nothing.
    integers = {2: tf.int16, 4: tf.int32, 8: tf.int64}[tensor.dtype.size]
    return tf.bitcast(tf.bitcast(tf.stop_gradient(tensor), integers), tensor.dtype)


def custom_gradient_would_fail() -> bool:
    """Whether this is a v2 loop's body or a branch on TensorFlow 1.15.

    It differentiates those in another graph, where a custom gradient cannot reach its own tensors.
    """
    graph = tf.compat.v1.get_default_graph() if TENSORFLOW_1 else None
    while graph is not None:
        # Private: the names of its classes are all that marks these graphs.
        if type(graph).__name__ in ("WhileBodyFuncGraph", "CondBranchFuncGraph"):
            return True
        graph = getattr(graph, "outer_graph", None)
    return False


def tape_is_recording() -> bool:
    """Whether the caller is inside a `tf.GradientTape`, in this function or around it."""
    return bool(_tapes().could_possibly_record())


def tapes_ignore(tensors: list[tf.Tensor]) -> bool:
    """Whether a tape is recording, and none of `tensors` comes from what it watches."""
    tapes = _tapes()
    watches = getattr(tapes, "should_record_backprop", None) or tapes.should_record
    return tape_is_recording() and not watches(tensors)


def _tapes() -> Any:
    # Private: a tape does not announce itself. tf.custom_gradient asks the same module.
    users = sys.modules[tf.custom_gradient.__module__]
    return getattr(users, "record", None) or users.tape_lib


def step_of(values: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """`values[time]`, in a loop that XLA may compile."""
    # Indexing copies nothing, but in TensorFlow 2.6's XLA it can crash the process.
    return tf.gather(values, time) if HAS_XLA and UP_TO_2_6 else values[time]


def has_exact_custom_gradient(operation: tf.Operation) -> bool:
    """Whether this is the custom gradient of TensorFlow's own swish, or of its tanh in float64.

    These only save memory or digits, so differentiating the ops inside gives the same.
    """
    # Private: the op names a function in a registry, whose closure holds the one that was written.
    try:
        function = sys.modules[tf.RegisterGradient.__module__].get_gradient_function(operation)
        for name in ("tape_grad_fn", "grad_fn"):
            function = inspect.getclosurevars(function).nonlocals[name]
        package, author = function.__module__.split(".")[0], function.__qualname__.split(".")[0]
    except (AttributeError, LookupError, TypeError):
        return False
    return package == "tensorflow" and author in ("swish", "tanh")


def keep_custom_gradient_unsaved(operation: tf.Operation) -> None:
    """Keep the op that `tf.custom_gradient` made working here, but save it as a plain identity."""
    # Private: the attribute names a function that only this process has, so `tf.gradients` would
    # fail on an imported graph. It asks the op for the name, and the op can answer from Python.
    name, get_attr = operation.get_attr("_gradient_op_type"), operation.get_attr
    operation._clear_attr("_gradient_op_type")
    operation.get_attr = lambda key: name if key == "_gradient_op_type" else get_attr(key)
