"""Loads the optional C kernel. Its source is in `kernel/`; start reading at `program.h`."""

from __future__ import annotations

import ctypes
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from ...devices import threads

_FILE = Path(__file__).resolve().parent / "libkernel.abi3.so"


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
    library.tfnpu_use_instruction_set.restype = ctypes.c_bool
    wanted = os.environ.get("TFNPU_INSTRUCTION_SET", "").strip().lower()
    if (
        wanted
        and library.tfnpu_instruction_set()
        and not library.tfnpu_use_instruction_set(wanted.encode())
    ):
        return Missing(
            f"TFNPU_INSTRUCTION_SET is {wanted!r}, which this CPU lacks (unset it, or set it to "
            "avx512, avx2 or baseline)"
        )
    instruction_set = library.tfnpu_instruction_set()
    if instruction_set is None:
        return Missing("its C kernel did not find the C API of this TensorFlow build")
    return Kernel(ops, library, instruction_set.decode())


def follow_threads() -> None:
    """Give the kernel as many threads as TensorFlow gives an op."""
    _set_threads(threads.count())


def _set_threads(count: int) -> None:
    if isinstance(LOADED, Kernel):
        LOADED.library.tfnpu_set_threads(count)


# On import, so that a saved model with the ops opens wherever tfnpu is imported.
LOADED = _load()
# Not `follow_threads`: asking tf.config would start CUDA before the program has chosen its GPUs.
_set_threads(threads.default_count())
threads.on_new_session(follow_threads)
