"""Rewrites a call of `static_rnn` or `static_bidirectional_rnn` into a call of a loop."""

from collections.abc import Iterator
from dataclasses import dataclass

import libcst as cst

from ..analysis.module import Module
from ..analysis.syntax import bind_arguments
from ..base import known_names
from ..base.errors import Declined
from ..base.findings import Edit, Finding
from ..fixes import editing, needed_imports
from . import hazards, identity
from .folding import call_site, inputs, outputs, stacking, value_kinds
from .folding.value_kinds import Outputs

_ONE_OUTPUT = "assumed that the cell's output is one tensor and not a tuple of them"
_ONE_INPUT = "assumed that each step is one tensor: Huawei's npu_dynamic_rnn takes no tuples"


@dataclass(frozen=True)
class Rewrite:
    """Describes the rewrite of TensorFlow's `function` to `npu_rnn`'s `loop`.

    The two have the same parameters.
    """

    code: str
    function: known_names.KnownFunction
    loop: str
    cells: tuple[str, ...]
    """The parameters that take cells."""
    states: tuple[str, ...]
    """Variable names for the states that the call returns after its outputs."""
    on_ascend: bool
    """Whether Huawei's `npu_rnn` has the loop too."""


@dataclass(frozen=True)
class _Plan:
    """The folds of a call's inputs and outputs. None means that the list is kept."""

    before: inputs.InputFold | None
    after: outputs.OutputFold | None


def check(module: Module, rewrite: Rewrite) -> Iterator[Finding]:
    for call in module.possible_calls(rewrite.function):
        try:
            yield _finding(module, rewrite, call)
        except Declined as why:
            yield module.finding(call, rewrite.code, f"{rewrite.function.name} left alone: {why}")


def _finding(module: Module, rewrite: Rewrite, call: cst.Call) -> Finding:
    program = module.program
    identity.check_not_replaced(program, call, rewrite.function)
    warnings = identity.check_origin(module, call.func, rewrite.function)
    on_ascend = module.options.target == "ascend"
    if on_ascend and not rewrite.on_ascend:
        raise Declined(f"Huawei's npu_rnn has no {rewrite.loop}; use --target tfnpu")
    *cells, steps = required_arguments(call, rewrite.function, (*rewrite.cells, "inputs"))
    if on_ascend and value_kinds.holds_nests(module, steps.value):
        raise Declined("Huawei's npu_dynamic_rnn cannot take tuples as steps; use --target tfnpu")
    notes = warnings + hazards.assess(module, call, [cell.value for cell in cells], steps.value)

    kind = max(value_kinds.of_outputs(module, cell.value) for cell in cells)
    is_plain = kind is Outputs.ONE_TENSOR
    plan = _plan(program, call, steps.value, kind)
    if not is_plain and (on_ascend or (plan.after and plan.after.is_stacked)):
        notes.append(hazards.with_verify_hint(module, _ONE_OUTPUT))
    if on_ascend and not (is_plain or stacking.cut(program, module.flow.value(steps.value))):
        notes.append(_ONE_INPUT)

    edits = tuple(_edits(module, rewrite, call, steps, plan))
    guesses = stacking.guesses(program, edits)
    needs_tf = on_ascend and not (plan.before and plan.after)
    return module.finding(
        call,
        rewrite.code,
        f"{rewrite.function.name} can become npu_rnn.{rewrite.loop}",
        edits,
        unsafe=bool(warnings or guesses),
        notes=(*notes, *guesses),
        needs=("npu_rnn", "tf") if needs_tf else ("npu_rnn",),
    )


def required_arguments(
    call: cst.Call, function: known_names.KnownFunction, required: tuple[str, ...]
) -> list[cst.Arg]:
    """The arguments for the `required` parameters. Raises Declined if one is missing or hidden.

    `*` and `**` may pass the other arguments, because the loop has the same parameters.
    """
    star = next((i for i, argument in enumerate(call.args) if argument.star), len(call.args))
    visible = [arg for i, arg in enumerate(call.args) if arg.keyword or i < star]
    bound = bind_arguments(call.with_changes(args=visible), function.parameters)
    for name in required:
        if name not in bound and star < len(call.args):
            raise Declined(f"`{call.args[star].star}` hides the `{name}` argument")
        if name not in bound:
            raise Declined(f"it has no `{name}` argument")
    return [bound[name] for name in required]


def _plan(module: Module, call: cst.Call, steps: cst.BaseExpression, kind: Outputs) -> _Plan:
    """Chooses the time axis, shared by the inputs and outputs, that lets the most code fold."""
    on_ascend = module.options.target == "ascend"
    is_plain = kind is Outputs.ONE_TENSOR
    after = {axis: _fold_outputs(module, call, axis, kind) for axis in (0, 1)}
    for before in inputs.choices(module, call, steps):
        folded = after[before.axis]
        # Only `tf.unstack` can make a list along axis 1, and it does not accept nested structures.
        can_list = is_plain and before.unstack and not after[0]
        if before.axis and (on_ascend or not (folded or can_list)):
            continue
        # The number of steps must be static if the outputs become a list or a stack again, for
        # Huawei's function, which unstacks its inputs, and for a cell that may need unrolling.
        takes_any_count = folded and not folded.needs_static_steps and is_plain and not on_ascend
        if before.has_static_steps or takes_any_count:
            return _Plan(before, folded)
    return _Plan(None, after[0])


def _fold_outputs(
    module: Module, call: cst.Call, axis: int, kind: Outputs
) -> outputs.OutputFold | None:
    folded = outputs.fold(module, call, axis)
    if folded is None or kind is Outputs.ONE_TENSOR:
        return folded
    # If the cell outputs a tuple, so does the loop, and `outputs[-1]` would index that tuple.
    if folded.is_indexed or (folded.is_stacked and kind is Outputs.MAYBE_SEVERAL):
        return None
    return folded


def _edits(
    module: Module, rewrite: Rewrite, call: cst.Call, steps: cst.Arg, plan: _Plan
) -> Iterator[Edit]:
    tree, runtime = module.tree, needed_imports.name_for(module, "npu_rnn")
    stack, unstack = f"{runtime}.stack_steps", f"{runtime}.unstack_steps"
    if module.options.target == "ascend":
        stack, unstack = (
            f"{needed_imports.name_for(module, 'tf')}.{f}" for f in ("stack", "unstack")
        )

    yield from editing.rename_function(tree, call, f"{runtime}.{rewrite.loop}")
    if plan.before is None:
        yield from editing.wrap(tree, steps.value, f"{stack}(")
    else:
        yield from editing.name_argument(tree, call, steps, "inputs")
        yield from plan.before.edits
        if plan.before.axis:
            yield editing.add_argument(tree, call, "time_major=False")
    if plan.after:
        yield from plan.after.edits
    elif plan.before and plan.before.axis:
        by_time = call_site.Unstack(f"{plan.before.unstack}(", ", axis=1)")
        yield from call_site.as_list(module, call, by_time, rewrite.states)
    else:
        yield from call_site.as_list(module, call, call_site.Unstack(f"{unstack}("), rewrite.states)
