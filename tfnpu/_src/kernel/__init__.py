"""Loads the optional C kernel in this folder. `gru.h` is the place to start reading it."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

_FILE = Path(__file__).resolve().parent / "libgru.abi3.so"


class Kernel(NamedTuple):
    ops: Any
    library: ctypes.CDLL
    instruction_set: str

    def __str__(self) -> str:
        return f"ready, using {self.instruction_set}"


class Missing(NamedTuple):
    reason: str

    def __str__(self) -> str:
        return f"missing, because {self.reason}"


def _load() -> Kernel | Missing:
    if not _FILE.exists():
        return Missing(
            "its C kernel was not built when tfnpu was installed (install gcc or clang, then tfnpu "
            "again; `pip install -v` shows the compiler's messages)"
        )
    # Registering the ops twice would break them for both copies.
    if vars(sys).setdefault("_tfnpu_kernel", _FILE) != _FILE:
        return Missing("another copy of tfnpu in this process has loaded its C kernel")
    try:
        ops, library = tf.load_op_library(str(_FILE)), ctypes.CDLL(str(_FILE))
    except (OSError, tf.errors.OpError) as error:
        return Missing(f"its C kernel does not load ({error}; install tfnpu again on this machine)")
    library.tfnpu_instruction_set.restype = ctypes.c_char_p
    instruction_set = library.tfnpu_instruction_set()
    if instruction_set is None:
        return Missing("its C kernel did not find the C API of this TensorFlow build")
    return Kernel(ops, library, instruction_set.decode())


def follow_threads(of_session: int | None = None) -> None:
    """Give the kernel as many threads as TensorFlow gives an op, which its C API does not tell."""
    global _session_threads
    if of_session is not None:
        _session_threads = of_session
    _set_threads(_session_threads or tf.config.threading.get_intra_op_parallelism_threads())


def _set_threads(count: int) -> None:
    """0 stands for TensorFlow's default."""
    variable = os.environ.get("TF_NUM_INTRAOP_THREADS", "").strip()
    count = count or (int(variable) if variable.isdecimal() else 0)
    if isinstance(LOADED, Kernel):
        LOADED.library.tfnpu_set_threads(count or len(os.sched_getaffinity(0)))


_session_threads = 0
# On import, so that a saved model with the ops opens wherever tfnpu is imported.
LOADED = _load()
_set_threads(0)  # Asking tf.config would start CUDA before the program has chosen its GPUs.
