"""Who is tracing the current graph. No API tells, so this reads the names on Python's stack."""

from __future__ import annotations

import collections
import inspect
from typing import Iterator

import tensorflow as tf

from .graphs import enclosing_functions
from .versions import keras

_KERAS_LOOPS = {"fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch"}


def in_keras_step() -> bool:
    """Whether new ops go only into the functions that `fit`, `evaluate` or `predict` is tracing.

    Keras leaves those out of whatever it saves. If Keras renames them, the answer is no.
    """
    traced = collections.Counter(graph.name for graph in enclosing_functions())
    running = collections.Counter(_running_functions(keras.Model.fit.__module__))
    return bool(traced) and not _KERAS_LOOPS.isdisjoint(running) and not traced - running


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
