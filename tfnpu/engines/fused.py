"""CudnnCompatibleGRUCell with a hand-written backward pass, on plain TensorFlow ops."""

from __future__ import annotations

import functools
from typing import Any

from .. import compat
from . import gru, gru_passes
from .call import Call
from .gru_gradient import Passes
from .layouts import Packed, Padded
from .tracing import traced_once

_PASSES = Passes(traced_once(gru_passes.forward), traced_once(gru_passes.backward))
_LARGE_STEP_PASSES = _PASSES._replace(
    forward=traced_once(functools.partial(gru_passes.forward, projects_in_loop=True))
)

# From these sizes on, one step's product runs about as fast as the product for all steps.
_MANY_ROWS, _MANY_UNITS = 48, 192

obstacle = gru.obstacle


def run(call: Call) -> tuple[Any, Any]:
    sequences = call.sequences
    # Packing makes shapes depend on data, which neither XLA nor an NPU can compile.
    if sequences.lengths is not None and not (call.on_npu or compat.inside_xla()):
        return gru.run(call, gru.layer_of(_PASSES, Packed(sequences)))
    rows, units = sequences.static_batch or _MANY_ROWS, gru.cells(call)[0].state_size
    passes = _LARGE_STEP_PASSES if rows >= _MANY_ROWS and units >= _MANY_UNITS else _PASSES
    return gru.run(call, gru.layer_of(passes, Padded(sequences)))
