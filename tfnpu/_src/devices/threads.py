"""How many threads TensorFlow gives one op. Our C kernel cannot ask through the C API."""

from __future__ import annotations

import os
from typing import Callable

import tensorflow as tf

# From the latest `session_config`. As in TensorFlow, 0 means that no number was set.
_session_count = 0
_listeners: list[Callable[[], None]] = []


def count() -> int:
    """The number that the program has set, for a session or in `tf.config`, else the default."""
    configured = _session_count or tf.config.threading.get_intra_op_parallelism_threads()
    return configured or default_count()


def default_count() -> int:
    variable = os.environ.get("TF_NUM_INTRAOP_THREADS", "").strip()
    return (int(variable) if variable.isdecimal() else 0) or len(os.sched_getaffinity(0))


def set_session_count(number: int) -> None:
    global _session_count
    _session_count = number
    for listener in _listeners:
        listener()


def on_new_session(listener: Callable[[], None]) -> None:
    """Call `listener` for each session config. A graph is often built before its session is."""
    _listeners.append(listener)
