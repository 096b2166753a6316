"""Computes a call twice more, as a loop and unrolled. These are its two "forms".

It also reports the differences that show while the forms are built, before any numbers exist.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Callable

import tensorflow as tf

from .. import compat
from ..cells.python_state import Snapshot
from .gradients import Results, reaches_weights, results_of, values_of
from .reference import Unrolled
from .request import Request
from .sandbox import Sandbox, Variables
from .verdicts import first_line

# Where a graph does not know its number of steps, this many are unrolled and the rest masked.
STEPS_IF_UNKNOWN = 64

_MAKES_VARIABLES = "the cell makes a variable at each step, and a loop's steps all share one"
_SEEDED = (
    "a random operation has a seed of its own, so static_rnn repeats one draw, such as a dropout "
    "mask, at each step, and the loop draws anew"
)
_WRITES = "the cell writes to a variable, so it cannot be run again without changing the script"
# TensorFlow marks these ops as stateful, but they give the same result each time.
_REPEATABLE = (
    "Variable",
    "VarHandle",
    "ResourceGather",
    "TensorArray",
    "Stack",
    "Assert",
    "Stateless",
)


@dataclasses.dataclass
class Comparison:
    """What a call's copies showed, and the tensors that are still to be compared.

    Attributes:
        forms: Empty, or the results under "loop" and "unrolled". There may also be "unrolled
            again" and "own", the script's results, which show whether the cell is deterministic.
        steps_left_out: How many steps of a run the forms do not cover.
        python_state: The counters and the like that the forms leave different.
        unchecked: Why the call cannot pass, even if its forms agree.
    """

    forms: dict[str, Results] = dataclasses.field(default_factory=dict)
    steps_left_out: Any = 0
    differences: list[str] = dataclasses.field(default_factory=list)
    python_state: list[str] = dataclasses.field(default_factory=list)
    unchecked: str = ""
    notes: list[str] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Copy:
    sandbox: Sandbox
    results: Results | None = None
    error: Exception | None = None
    effects: dict[str, Any] = dataclasses.field(default_factory=dict)
    # The effects that hold parts of the graph, which the script can compute with afterwards.
    graph_effects: set[str] = dataclasses.field(default_factory=set)


class Copies:
    """Runs a call's cells again, each time from the state that the script's own call began in."""

    def __init__(self, request: Request, before: Snapshot, made: Variables) -> None:
        self._request, self._before, self._made = request, before, made
        self._rewinds = True

    def compare(self, returned: Any, traces_steps_once: bool) -> Comparison:
        """Build both forms of the call that gave `returned`.

        `traces_steps_once` is true if that call built a graph that repeats one step of the cell,
        and false if it unrolled the cell or ran eagerly.
        """
        request, steps, left_out = _unrollable(self._request.reusing_variables())
        obstacle = _obstacle(request, steps)
        if obstacle:
            return Comparison(unchecked=obstacle)
        graph = tf.compat.v1.get_default_graph()
        ops_before = len(graph.get_operations())
        reference = Unrolled(steps)
        unrolled = self._run(reference, request)
        if unrolled.error and not (unrolled.sandbox.lacked_variable or unrolled.sandbox.refused):
            # Rewinding may have undone something that the cell's `build` did. Try without it.
            self._rewinds = False
            unrolled = self._run(reference, request)
        if unrolled.sandbox.lacked_variable and reference.time and traces_steps_once:
            return Comparison(differences=[_MAKES_VARIABLES])
        if unrolled.results is None:
            return Comparison(unchecked=_why_not(unrolled, "unrolled"))
        may_vary = not traces_steps_once or any(map(_may_vary, graph.get_operations()[ops_before:]))

        loop = self._run(Request.run_loop, request)
        if loop.results is None:
            return Comparison(unchecked=_why_not(loop, "run a second time"))
        found = Comparison({"loop": loop.results, "unrolled": unrolled.results}, left_out)
        _compare_gradient_errors(loop.results, unrolled.results, found)
        if may_vary:
            again = self._run(Unrolled(steps), request)
            if again.results is None:
                return Comparison(unchecked=_why_not(again, "unrolled"))
            found.forms["unrolled again"] = again.results
        if unrolled.sandbox.skipped_writes:
            # The script's own writes would race with the copies' reads.
            found.forms, found.unchecked = {}, _WRITES
        elif unrolled.sandbox.fixed_draws:
            found.notes.append("both forms got the same random draws, such as dropout masks")
        else:
            found.forms["own"] = values_of(returned)
        if traces_steps_once:
            for name, effect in _different_effects(loop.effects, unrolled.effects).items():
                in_graph = name in loop.graph_effects | unrolled.graph_effects
                (found.differences if in_graph else found.python_state).append(effect)
            if unrolled.sandbox.most_uses_of_a_seed > loop.sandbox.most_uses_of_a_seed > 0:
                found.differences.append(_SEEDED)
        return found

    def why_only_the_loop_fails(self) -> list[str] | None:
        """After the script's call has failed: the likely causes, or None if unrolling fails too."""
        # If the call made no variable, it may have failed because `reuse` was off. Leave it off,
        # so that the unrolled form fails too and the loop is not blamed.
        request = self._request.reusing_variables() if self._made else self._request
        request, steps, _ = _unrollable(request)
        if _obstacle(request, steps):
            return None
        reference = Unrolled(steps)
        unrolled = self._run(reference, request)
        if unrolled.sandbox.lacked_variable and reference.time:
            return [_MAKES_VARIABLES]
        if unrolled.results is None:
            return None
        return [f"the cell's steps change {name}" for name in unrolled.effects]

    def _run(self, compute: Callable[[Request], Any], request: Request) -> _Copy:
        run, after = _Copy(Sandbox(self._made)), Snapshot(request.cells)
        try:
            if self._rewinds:
                self._before.rewind_steps()
            start = Snapshot(request.cells)
            with run.sandbox.entered():
                run.results = results_of(compute, request)
            run.effects = {**start.effects(), **run.sandbox.collected}
            run.graph_effects = {*run.effects} - start.plain_effects()
        except Exception as error:  # Whatever a cell raises here, the script must go on.
            run.error = error
        finally:
            after.restore()
        return run


def _unrollable(request: Request) -> tuple[Request, int, Any]:
    """The call cut to what can be unrolled, the steps to unroll, and the steps that were cut."""
    inputs = tf.nest.map_structure(tf.convert_to_tensor, request.inputs)
    axis, leaves = 0 if request.time_major else 1, tf.nest.flatten(inputs)
    known = {leaf.shape.as_list()[axis] for leaf in leaves} - {None}
    if known:
        return dataclasses.replace(request, inputs=inputs), known.pop(), 0
    first_steps = (*[slice(None)] * axis, slice(STEPS_IF_UNKNOWN))
    cut = tf.nest.map_structure(lambda leaf: leaf[first_steps], inputs)
    left_out = tf.maximum(tf.shape(leaves[0])[axis] - STEPS_IF_UNKNOWN, 0)
    return dataclasses.replace(request, inputs=cut), STEPS_IF_UNKNOWN, left_out


def _obstacle(request: Request, steps: int) -> str:
    if compat.inside_xla():
        return "XLA compiles the function around it; verify it with jit_compile=False"
    if not steps:
        return "it has no steps, which static_rnn refuses"
    if any(isinstance(leaf, tf.TensorArray) for leaf in tf.nest.flatten(request.initial_states)):
        return "its initial state holds a TensorArray, which can be written only once"
    return ""


def _why_not(run: _Copy, attempt: str) -> str:
    if run.sandbox.refused:
        return f"the cell calls {run.sandbox.refused}, which cannot be made to repeat its result"
    assert run.error is not None
    return f"it cannot be {attempt}: {first_line(run.error)}"


def _may_vary(operation: tf.Operation) -> bool:
    return operation.op_def.is_stateful and not any(x in operation.type for x in _REPEATABLE)


def _compare_gradient_errors(loop: Results, unrolled: Results, found: Comparison) -> None:
    ours, theirs = loop.gradient_error, unrolled.gradient_error
    if ours and theirs:
        found.notes.append(f"neither form has gradients: {first_line(theirs)}")
    elif ours:
        found.differences.append(f"only the unrolled form has gradients: {first_line(ours)}")
    elif theirs:
        found.unchecked = f"the unrolled form has no gradients: {first_line(theirs)}"
    elif not reaches_weights():
        found.notes.append("inside v1 control flow, gradients to the weights were not compared")


def _different_effects(loop: dict[str, Any], unrolled: dict[str, Any]) -> dict[str, str]:
    ends = {
        name: (loop.get(name, "unchanged"), unrolled.get(name, "unchanged"))
        for name in {**unrolled, **loop}
    }
    return {
        name: f"the cell's Python runs twice, not at each step: {name} ends as {ours}, "
        f"but unrolled as {theirs}"
        for name, (ours, theirs) in ends.items()
        if not (tf.is_tensor(ours) or tf.is_tensor(theirs)) and ours != theirs
    }
