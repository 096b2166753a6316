"""Folds a call's outputs: makes the later code use the loop's tensor instead of a list."""

from typing import NamedTuple

import libcst as cst

from ...analysis.module import Module
from ...base import known_names
from ...base.findings import Edit
from ...fixes import editing
from .. import hazards
from . import call_site, contexts, stacking


class OutputFold(NamedTuple):
    edits: list[Edit]
    needs_static_steps: bool = False
    is_indexed: bool = False
    is_stacked: bool = False


def fold(module: Module, call: cst.Call, axis: int) -> OutputFold | None:
    """Edits for outputs with their steps on `axis`, or None if some use needs a list."""
    if call_site.ignores_outputs(module, call):
        return OutputFold([])
    if selection := call_site.selected_outputs(module, call):
        return _fold_index(module, selection, axis)

    targets = call_site.targets(module, call)
    target = targets[0] if targets else None
    if not isinstance(target, cst.Name) or module.flow.is_exported(target):
        return None
    readers = module.flow.readers(target)
    if readers is None or not all(contexts.are_same(module, call, each) for each in readers):
        return None
    uses = []
    for reader in readers:
        use = _fold_index(module, reader, axis) or _fold_join(module, call, reader, axis)
        if use is None:
            return None
        uses.append(use)
    # A gradient with respect to the stack excludes the list's other uses. With respect to the
    # loop's tensor, it would include them.
    if len(uses) > 1 and any(use.is_stacked for use in uses) and hazards.exposes_gradients(module):
        return None
    return OutputFold(
        [edit for use in uses for edit in use.edits],
        any(use.needs_static_steps for use in uses),
        any(use.is_indexed for use in uses),
        any(use.is_stacked for use in uses),
    )


def _fold_index(module: Module, outputs: cst.BaseExpression, axis: int) -> OutputFold | None:
    subscript = module.tree.parent(outputs)
    if call_site.literal_index(module, outputs) is None or not isinstance(subscript, cst.Subscript):
        return None
    bracket = module.tree.span(subscript.lbracket).start
    return OutputFold([Edit(bracket, bracket + 1, "[:, ")] if axis else [], is_indexed=True)


def _fold_join(module: Module, call: cst.Call, reader: cst.Name, axis: int) -> OutputFold | None:
    join = stacking.join(module, reader)
    if join is None or join.axis not in (0, 1):
        return None
    # Once folded, a feed of the stack would also replace the list's other uses.
    transpose = stacking.call_around(module, join.node)
    if any(each and hazards.may_be_fed(module, each) for each in (join.node, transpose)):
        return None
    if join.axis == axis:
        edits = _replace(module, call, join.node, reader)
    else:
        edits = _fold_transposed(module, call, join.node, reader)
    return None if edits is None else OutputFold(edits, needs_static_steps=True, is_stacked=True)


def _fold_transposed(
    module: Module, call: cst.Call, stack: cst.BaseExpression, reader: cst.Name
) -> list[Edit] | None:
    """Removes a stack together with the transpose that is its only use."""
    if not stacking.arguments(module, stack, known_names.STACK):
        return None
    transpose = stacking.call_around(module, stack)
    if transpose and stacking.swapped(module, transpose) is stack:
        return _replace(module, call, transpose, reader)

    target = _rebound(module, stack, reader)
    if target is None or module.flow.is_exported(target):
        return None
    match module.flow.readers(target):
        case [second] if transpose := stacking.call_around(module, second):
            if not contexts.are_same(module, call, second):
                return None
            first = _replace(module, call, stack, reader)
            rest = _replace(module, call, transpose, second)
            if first and rest and stacking.swapped(module, transpose) is second:
                return first + rest
    return None


def _replace(
    module: Module, call: cst.Call, node: cst.BaseExpression, reader: cst.Name
) -> list[Edit] | None:
    """Puts `reader` in place of the expression around it."""
    tree = module.tree
    if _rebound(module, node, reader) is None:
        return editing.unwrap(tree, node, reader)
    statement = tree.statement(node)
    if editing.block_survives(tree, statement, call):
        return [editing.remove_line(tree, statement)]
    return None


def _rebound(module: Module, node: cst.BaseExpression, reader: cst.Name) -> cst.Name | None:
    """The assignment's target, if `node` is assigned back to the variable that `reader` reads."""
    match module.tree.parent(node):
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(reader.value) as target)]):
            return target if module.flow.assignment(target) else None
    return None
