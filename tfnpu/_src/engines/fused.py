"""A compiled step and its backward program, as plain TensorFlow ops."""

from __future__ import annotations

import functools
from typing import Any, Sequence

import tensorflow as tf

from .. import compat
from ..compiler import CompiledStep, Program
from . import compiled
from .call import Call
from .graph_ops import layouts, passes
from .graph_ops.steps import ArraySteps, TensorSteps
from .sequences import Sequences

_INLINE = functools.partial(passes.run, in_one_loop=True)
_AS_FUNCTION = passes.traced_once(_INLINE)
_IN_TENSORS = functools.partial(_INLINE, kind=TensorSteps)
_IN_TENSORS_AS_FUNCTION = passes.traced_once(_IN_TENSORS)

obstacle = compiled.obstacle


def run(call: Call) -> tuple[Any, Any]:
    if call.for_export:
        return compiled.run(call, _run_for_export)
    if call.on_npu and compat.control_flow_v2():
        return compiled.run(call, _run_for_npu)
    return compiled.run(call, functools.partial(_run_step, call.on_npu))


def _run_for_export(
    step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    """One loop with static shapes, which the converters need, and no records for them to keep."""
    layout = layouts.Padded(sequences)
    program, operands = layouts.laid_out(step, sequences, state, layout)
    arguments = passes.arguments(program, operands)
    results, _ = passes.run(program, arguments, layout.counts, in_one_loop=True, kind=ArraySteps)
    return layouts.from_rows(program, results, layout)


def _run_for_npu(
    step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    """One `While` over plain tensors for each pass, in ops that the card takes."""

    # A function of its own would lose the static shapes. And in a session, Huawei's adapter keeps
    # only the graph's own loops from being turned into v1 control flow.
    def inline(program: Program, arguments: Sequence[tf.Tensor], steps: tf.Tensor) -> Any:
        known = sequences.static_steps
        return _IN_TENSORS(program, arguments, steps if known is None else tf.constant(known))

    run_pass = _IN_TENSORS_AS_FUNCTION if tf.executing_eagerly() else inline
    layout = layouts.Padded(sequences)
    return layouts.run_step(step, sequences, state, layout, run_pass, bundles=True)


def _run_step(
    on_npu: bool, step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    # Packing makes shapes depend on data, which XLA, an NPU and tf.vectorized_map cannot take.
    needs_even_steps = on_npu or compat.inside_xla() or compat.in_vectorized_map()
    packs = sequences.lengths is not None and not needs_even_steps
    # A session drops the unused parts of a v1 loop, such as the backward pass's records.
    inline = compat.building_session_graph() and not compat.control_flow_v2()
    layout = (layouts.Packed if packs else layouts.Padded)(sequences)
    run_pass = _INLINE if inline else _AS_FUNCTION
    return layouts.run_step(
        step, sequences, state, layout, run_pass, bundles=True, is_inline=inline
    )
