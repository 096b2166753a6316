"""The passes of "fused", compiled by XLA."""

from __future__ import annotations

import collections
import functools
from typing import Any

import tensorflow as tf

from .. import compat
from ..compiler import CompiledStep
from ..compiler.stages import loop_cost
from . import compiled
from .call import Call
from .graph_ops import chunks, layouts, passes
from .sequences import Sequences

_WHOLE = passes.traced_once(passes.run, jit_compile=True)
_CHUNKED = passes.traced_once(functools.partial(chunks.run, _WHOLE))

# A model has few lengths, such as the source's and the target's. More mean that T is changing.
_MOST_LENGTHS = 2
_lengths_by_size: dict[Any, set[int | None]] = collections.defaultdict(set)

# The cost of a step on a CPU, in multiplications at "fused"'s rate. docs/engines.md has the source.
_DISPATCH_PER_OP = 40_000
_WHOLE_SLOWDOWN = 1.15
_CHUNKED_SLOWDOWN = 2.0
_RAGGED_SHARE = 0.6
_FEWEST_STEPS = 16


def obstacle(call: Call) -> str | None:
    if not compat.HAS_XLA:
        return "it needs TensorFlow 2"
    if call.on_npu:
        return "an Ascend NPU does not use XLA"
    return compiled.obstacle(call)


def drawback(call: Call) -> str | None:
    """Why "fused" is the better choice for a call that both engines can run, if it is."""
    sequences = call.sequences
    if compat.inside_xla():
        return "XLA already compiles the function around this call"
    if tf.executing_eagerly() or sequences.static_batch is None:
        return "XLA would compile again for each batch size"
    if compat.control_flow_context(tf.compat.v1.get_default_graph()) is not None:
        return "inside v1 control flow, TensorFlow may build an invalid gradient around XLA code"
    if tf.config.get_visible_devices("GPU"):
        return None
    if (sequences.static_steps or _FEWEST_STEPS) < _FEWEST_STEPS:
        return "there are too few steps to repay compiling them"
    # Each step costs "fused" its dispatch, and XLA slower arithmetic and the padding.
    cost = loop_cost(compiled.step_of(call).program)
    products, dispatch = sequences.static_batch * cost.products, _DISPATCH_PER_OP * cost.ops
    xla = products * (_WHOLE_SLOWDOWN if _may_compile_whole(call) else _CHUNKED_SLOWDOWN)
    fused = products * (1 if sequences.lengths is None else _RAGGED_SHARE) + dispatch
    return None if xla < fused else "the steps are large, so arithmetic counts more than dispatch"


def run(call: Call) -> tuple[Any, Any]:
    whole = compat.inside_xla() or _may_compile_whole(call)
    if whole:
        _lengths_compiled(call).add(call.sequences.static_steps)
    return compiled.run(call, functools.partial(_run_step, whole))


def _run_step(
    whole: bool, step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    layout = layouts.Padded(sequences, 1 if whole else chunks.STEPS)
    return layouts.run_step(step, sequences, state, layout, _WHOLE if whole else _CHUNKED)


def _may_compile_whole(call: Call) -> bool:
    """A whole sequence runs faster than its chunks, but each new length is compiled anew."""
    steps, lengths = call.sequences.static_steps, _lengths_compiled(call)
    return steps is not None and (steps in lengths or len(lengths) < _MOST_LENGTHS)


def _lengths_compiled(call: Call) -> set[int | None]:
    return _lengths_by_size[call.sequences.static_batch, compiled.step_of(call).program]
