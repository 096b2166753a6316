"""The fused GRU passes, compiled by XLA."""

from __future__ import annotations

import collections
import functools
from typing import Any

import tensorflow as tf

from .. import compat
from . import gru, gru_chunks, gru_passes
from .call import Call
from .gru_gradient import Passes
from .layouts import Padded
from .tracing import traced_once

_WHOLE = Passes(
    traced_once(gru_passes.forward, jit_compile=True),
    traced_once(gru_passes.backward, jit_compile=True),
)
_CHUNKED = Passes(
    traced_once(functools.partial(gru_chunks.forward, _WHOLE.forward)),
    traced_once(functools.partial(gru_chunks.backward, _WHOLE.backward)),
)

# A model has few lengths, such as the source's and the target's. More mean that T is changing.
_MOST_LENGTHS = 2
_lengths_by_size: dict[Any, set[int | None]] = collections.defaultdict(set)

# The cost of a step on a CPU, in multiplications at "fused"'s rate. docs/engines.md has the source.
_DISPATCH = 600_000
_WHOLE_SLOWDOWN = 1.15
_CHUNKED_SLOWDOWN = 2.0
_RAGGED_SHARE = 0.6
_FEWEST_STEPS = 16


def obstacle(call: Call) -> str | None:
    if not compat.HAS_XLA:
        return "it needs TensorFlow 2"
    if call.on_npu:
        return "an Ascend NPU does not use XLA"
    return gru.obstacle(call)


def drawback(call: Call) -> str | None:
    """Why "fused" is the better choice for a call that both engines can run, if it is."""
    sequences = call.sequences
    if compat.inside_xla():
        return "XLA already compiles the function around this call"
    if tf.executing_eagerly() or sequences.static_batch is None:
        return "XLA would compile again for each batch size"
    if tf.config.get_visible_devices("GPU"):
        return None
    if (sequences.static_steps or _FEWEST_STEPS) < _FEWEST_STEPS:
        return "there are too few steps to repay compiling them"
    # Each step costs "fused" its dispatch, and XLA slower arithmetic and the padding.
    products = max(3 * sequences.static_batch * cell.state_size**2 for cell in gru.cells(call))
    xla = products * (_WHOLE_SLOWDOWN if _may_compile_whole(call) else _CHUNKED_SLOWDOWN)
    fused = products * (1 if sequences.lengths is None else _RAGGED_SHARE) + _DISPATCH
    return None if xla < fused else "the steps are large, so arithmetic counts more than dispatch"


def run(call: Call) -> tuple[Any, Any]:
    whole = compat.inside_xla() or _may_compile_whole(call)
    if whole:
        _lengths_compiled(call).add(call.sequences.static_steps)
    return gru.run(call, gru.layer_of(_WHOLE if whole else _CHUNKED, Padded(call.sequences)))


def _may_compile_whole(call: Call) -> bool:
    """A whole sequence runs faster than its chunks, but each new length is compiled anew."""
    steps, lengths = call.sequences.static_steps, _lengths_compiled(call)
    return steps is not None and (steps in lengths or len(lengths) < _MOST_LENGTHS)


def _lengths_compiled(call: Call) -> set[int | None]:
    return _lengths_by_size[call.sequences.static_batch, gru.cells(call)[0].state_size]
