"""CudnnCompatibleGRUCell with a hand-written backward pass, on plain TensorFlow ops."""

from __future__ import annotations

from typing import Any

from .. import compat
from . import gru, gru_passes
from .call import Call
from .gru_gradient import Passes
from .layouts import Packed, Padded
from .tracing import traced_once

_PASSES = Passes(traced_once(gru_passes.forward), traced_once(gru_passes.backward))

obstacle = gru.obstacle


def run(call: Call) -> tuple[Any, Any]:
    # Packing makes shapes depend on data, which neither XLA nor an NPU can compile.
    packs = call.sequences.lengths is not None and not (call.on_npu or compat.inside_xla())
    layout = (Packed if packs else Padded)(call.sequences)
    return gru.run(call, gru.layer_of(_PASSES, layout))
