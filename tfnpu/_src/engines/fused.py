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

# From these sizes on, one step's product runs about as fast as the product for all steps.
_MANY_ROWS, _MANY_UNITS = 48, 192

obstacle = gru.obstacle


def run(call: Call) -> tuple[Any, Any]:
    sequences = call.sequences
    # Packing makes shapes depend on data, which neither XLA nor an NPU can compile.
    packs = sequences.lengths is not None and not (call.on_npu or compat.inside_xla())
    rows, units = sequences.static_batch or _MANY_ROWS, gru.cells(call)[0].state_size
    large_steps = not packs and rows >= _MANY_ROWS and units >= _MANY_UNITS
    # A session drops the unused parts of a v1 loop, such as the backward pass's records.
    inline = compat.building_session_graph() and not compat.control_flow_v2()
    layout = (Packed if packs else Padded)(sequences)
    return gru.run(call, gru.layer_of(_passes(large_steps, inline), layout))


@functools.lru_cache(maxsize=None)
def _passes(large_steps: bool, inline: bool) -> Passes:
    forward = functools.partial(gru_passes.forward, projects_in_loop=large_steps)
    if inline:
        return Passes(forward, gru_passes.backward)
    return Passes(traced_once(forward), traced_once(gru_passes.backward))
