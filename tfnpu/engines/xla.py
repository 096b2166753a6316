"""The fused GRU passes, compiled by XLA."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from .. import compat
from . import gru, gru_passes
from .call import Call

# Below this many multiplications in a step, dispatching its ops takes longer than running them.
_SMALL_STEP = 1_000_000


def obstacle(call: Call) -> str | None:
    if not compat.HAS_XLA:
        return "it needs TensorFlow 2"
    if call.on_npu:
        return "an Ascend NPU does not use XLA"
    return gru.obstacle(call)


def pays_off(call: Call) -> bool:
    """XLA compiles once for each shape, so it is worth it only in a graph of one small shape."""
    steps, batch = call.sequences.static_steps, call.sequences.static_batch
    if tf.executing_eagerly() or steps is None or batch is None:
        return False
    return batch * 3 * call.cell.state_size**2 < _SMALL_STEP


def run(call: Call) -> tuple[Any, Any]:
    return gru.run(call, _passes())


@functools.lru_cache(maxsize=None)
def _passes() -> gru.Passes:
    compiled = functools.partial(tf.function, autograph=False, jit_compile=True)
    return gru.Passes(compiled(gru_passes.forward), compiled(gru_passes.backward))
