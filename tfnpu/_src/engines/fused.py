"""A compiled step and its backward program, as plain TensorFlow ops."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from .. import compat
from ..compiler import CompiledStep
from ..compiler.stages import loop_cost
from . import compiled
from .call import Call
from .graph_ops import layouts, passes
from .sequences import Sequences

# From these sizes on, one step's product runs about as fast as the product for all steps.
_MANY_ROWS, _MANY_PRODUCTS = 48, 100_000

obstacle = compiled.obstacle


def run(call: Call) -> tuple[Any, Any]:
    return compiled.run(call, functools.partial(_run_step, call.on_npu))


def _run_step(
    on_npu: bool, step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    # Packing makes shapes depend on data, which neither XLA nor an NPU can compile.
    packs = sequences.lengths is not None and not (on_npu or compat.inside_xla())
    rows, products = sequences.static_batch or 0, loop_cost(step.program).products
    large_steps = not packs and rows >= _MANY_ROWS and products >= _MANY_PRODUCTS
    # A session drops the unused parts of a v1 loop, such as the backward pass's records.
    inline = compat.building_session_graph() and not compat.control_flow_v2()
    layout = (layouts.Packed if packs else layouts.Padded)(sequences)
    forward, backward = _pass(large_steps, inline), _pass(False, inline)
    return layouts.run_step(step, sequences, state, layout, forward, backward)


@functools.lru_cache(maxsize=None)
def _pass(in_one_loop: bool, inline: bool) -> passes.Run:
    run = functools.partial(passes.run, in_one_loop=in_one_loop)
    return run if inline else passes.traced_once(run)
