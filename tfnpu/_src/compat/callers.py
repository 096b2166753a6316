"""Who is tracing the current graph. No API tells, so this reads the names on Python's stack."""

from __future__ import annotations

import collections
import inspect
from typing import Iterator

import tensorflow as tf

from .graphs import enclosing_functions, inside_xla
from .tracing import tape_is_recording
from .versions import KERAS_3, keras

_KERAS_LOOPS = {"fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"}
# What Keras itself hands to tf.function. A user may do so with its `train_step`, for example.
_KERAS_STEPS = (
    {
        "one_step_on_data",
        "one_step_on_data_distributed",
        "multi_step_on_data",
        "multi_step_on_iterator",
    }
    if KERAS_3
    else {"train_function", "test_function", "predict_function"}
)


def in_keras_step() -> bool:
    """Whether new ops go only into the functions that `fit`, `evaluate` or `predict` is tracing.

    Keras leaves those out of whatever it saves. If Keras renames them, the answer is no.
    """
    traced = collections.Counter(graph.name for graph in enclosing_functions())
    running = list(_running_functions(keras.Model.fit.__module__))
    own = collections.Counter(name for name in running if name in _KERAS_STEPS)
    return bool(traced) and not _KERAS_LOOPS.isdisjoint(running) and not traced - own


def in_keras_3_layer() -> bool:
    """Whether a layer of Keras 3 is running, which tracks only Keras's own variables."""
    return KERAS_3 and any(_running_functions(keras.layers.Layer.__module__))


def traced_for_export() -> bool:
    """Whether new ops go into a function that is traced for its graph, and not by a call.

    Every exporter and converter gets its graph from `get_concrete_function`. A function that
    trains, or that XLA compiles, is beyond the converters whatever we put in it.
    """
    if not enclosing_functions() or inside_xla() or tape_is_recording():
        return False
    # Private: `tf.saved_model.save` goes straight to this, the inside of `get_concrete_function`.
    return "_get_concrete_function_garbage_collected" in _running_functions(tf.function.__module__)


def in_onnx_export() -> bool:
    """Whether Keras's `export` or tf2onnx is tracing a function to write it as ONNX."""
    modules = "keras.src.export.onnx", "tf2onnx.convert"
    return traced_for_export() and any(any(_running_functions(module)) for module in modules)


def in_vectorized_map() -> bool:
    """Whether `tf.vectorized_map` is going to rewrite the ops that are made now."""
    # Private: it builds them in the caller's own graph, with nothing to mark them.
    return "_pfor_impl" in _running_functions(tf.vectorized_map.__module__)


def _running_functions(module: str) -> Iterator[str]:
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__") == module:
            name = frame.f_code.co_name
            yield name[len("tf__") :] if name.startswith("tf__") else name  # AutoGraph's prefix.
        frame = frame.f_back
