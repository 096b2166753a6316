"""The ways to run a cell over its steps, and the choice between them.

An engine is a module with two functions: `obstacle(call)` says why it cannot run a call, or
returns None, and `run(call)` returns the time-major outputs and the last state.
"""

from __future__ import annotations

import logging
import os
import warnings
from typing import Any, NamedTuple

import tensorflow as tf

from .. import compat
from . import ascend, compiled, cudnn, fused, loop, native, unroll, xla
from .call import Call

ENGINES = {
    "loop": loop,
    "unroll": unroll,
    "fused": fused,
    "xla": xla,
    "cudnn": cudnn,
    "native": native,
    "ascend": ascend,
}

CHOICE_MESSAGE = "engine %s: %s"
ASKED_FOR = "it was asked for"
_IN_KERAS_STEP = "the step compiles, and Keras does not export its own step functions"

_logger = logging.getLogger("tfnpu")


class Refusal(ValueError):
    """The engine that was asked for cannot run a call."""

    obstacle: str
    # AutoGraph raises an error again under its own class only if it has this constructor.
    __init__ = Exception.__init__


class Choice(NamedTuple):
    engine: str
    reason: str


def run(call: Call, requested: str) -> tuple[Any, Any]:
    choice = choose(call, requested)
    _logger.info(CHOICE_MESSAGE, *choice)
    if choice.reason == _IN_KERAS_STEP:  # The program can still take hold of such a function.
        compat.forbid_saving(
            "This function was traced by Keras's fit, evaluate or predict, so it holds tfnpu's C "
            "kernel and would not load without tfnpu. Save the model itself, or a tf.function "
            'that calls it. To save the kernel too, pass engine="native".'
        )
    return ENGINES[choice.engine].run(call)


def choose(call: Call, requested: str) -> Choice:
    """Say which engine runs `call` and why, given the `engine` argument."""
    check_name("`engine`", requested)
    necessity = unroll.necessity(call)
    if necessity is not None:
        return Choice("unroll", necessity)
    if requested != "auto":
        obstacle = ENGINES[requested].obstacle(call)
        if obstacle is not None:
            refusal = Refusal(
                f'engine="{requested}" cannot run this call: {obstacle}. Pass engine="auto".'
            )
            refusal.obstacle = obstacle
            raise refusal
        return Choice(requested, ASKED_FOR)
    override = os.environ.get("TFNPU_ENGINE", "").strip().lower() or "auto"
    check_name("TFNPU_ENGINE", override)
    if override != "auto" and ENGINES[override].obstacle(call) is None:
        return Choice(override, "TFNPU_ENGINE asks for it")
    if call.on_npu:
        return _safest_for_npu(call)
    if (call.for_export or compat.inside_xla()) and compiled.drawback(call) is not None:
        return Choice("unroll", "converters and XLA do best without a loop of so few steps")
    return _most_portable(call) if call.for_export else _fastest(call)


def check_name(source: str, name: str) -> None:
    if name not in ("auto", *ENGINES):
        raise ValueError(f"{source} is {name!r}. Use one of: auto, {', '.join(ENGINES)}.")


def _against_compiling(call: Call) -> str | None:
    if compat.custom_gradient_would_fail():
        return "TensorFlow 1.15 cannot differentiate a fast engine inside a v2 loop or branch"
    return compiled.drawback(call) or compiled.obstacle(call)


def _safest_for_npu(call: Call) -> Choice:
    """A graph that the card takes whole. That rules out v1 control flow, and "loop"'s arrays."""
    if compat.control_flow_v2():
        obstacle = _against_compiling(call)
        if obstacle is None:
            return Choice("fused", "the step compiles to a loop that an NPU takes")
        problem = (
            "This loop needs TensorList ops, which may keep all of it off an Ascend NPU, because "
            f"{obstacle}. Give the inputs a static number of steps."
        )
    else:
        obstacle = "v1 control flow is unreliable on an NPU"
        problem = (
            "This loop uses v1 control flow with an unknown number of steps, which fails on an "
            "Ascend NPU. Call tf.compat.v1.enable_control_flow_v2() and "
            "tf.compat.v1.enable_resource_variables() before building the graph."
        )
    if unroll.obstacle(call) is None:
        return Choice("unroll", obstacle)
    warnings.warn(problem, RuntimeWarning, stacklevel=2)
    return Choice("loop", "the number of steps is unknown")


def _most_portable(call: Call) -> Choice:
    obstacle = compiled.obstacle(call)
    if obstacle is not None:
        return Choice("loop", obstacle)
    return Choice("fused", "the step compiles, and the graph may be exported")


def _fastest(call: Call) -> Choice:
    obstacle = _against_compiling(call)
    if obstacle is not None:
        return Choice("loop", obstacle)
    if (native.obstacle(call) or native.drawback(call)) is None:
        if not tf.executing_eagerly():
            return Choice("native", _IN_KERAS_STEP)
        return Choice("native", "the step compiles, and an eager call leaves no graph to export")
    against_xla = xla.obstacle(call) or xla.drawback(call)
    if against_xla is not None:
        return Choice("fused", f'the step compiles, and not "xla" because {against_xla}')
    return Choice("xla", "the step compiles, and XLA saves more on it than it costs")
