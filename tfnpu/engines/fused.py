"""CudnnCompatibleGRUCell with a hand-written backward pass, on plain TensorFlow ops."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from . import gru, gru_passes
from .call import Call

obstacle = gru.obstacle


def run(call: Call) -> tuple[Any, Any]:
    return gru.run(call, _passes())


@functools.lru_cache(maxsize=None)
def _passes() -> gru.Passes:
    # As functions, the loops are single ops to whatever control flow surrounds them.
    as_function = functools.partial(tf.function, autograph=False)
    return gru.Passes(as_function(gru_passes.forward), as_function(gru_passes.backward))
