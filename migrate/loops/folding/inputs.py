"""Folds a call's inputs: passes the tensor that the steps were split from, not their list."""

import re
from typing import NamedTuple

import libcst as cst

from ...analysis.module import Module
from ...base import known_names
from ...base.findings import Edit
from ...fixes import editing
from . import contexts, mutation, stacking, value_kinds

_NO_CODE = re.compile(r"(?:\s|#[^\r\n]*[\r\n])*")


class InputFold(NamedTuple):
    """Edits after which the call's argument is a tensor with its steps on `axis`."""

    edits: list[Edit]
    axis: int
    has_static_steps: bool
    unstack: str | None
    """The name that the folded code used for `tf.unstack`, if it called that."""


def choices(module: Module, call: cst.Call, steps: cst.BaseExpression) -> list[InputFold]:
    """The ways to fold the code that made `steps`, starting with the one that removes the most."""
    node = _sole_value(module, steps)
    cut = stacking.cut(module, node) if node else None
    if node is None or cut is None or cut.axis not in (0, 1):
        return []
    # A loop would read a list as a nested structure.
    if value_kinds.may_be_list(module, cut.tensor):
        return []
    if node is not steps and mutation.may_change(module, cut.tensor, until=steps):
        return []
    if cut.length is not None and not _is_plain(module, cut.length):
        return []

    static = cut.length is None or _is_declared(module, cut)
    direct = _replace(module, call, steps, node, cut.tensor)
    unstack = _spelling(module, node)
    found = [InputFold(direct, cut.axis, static, unstack)]

    transpose = _sole_value(module, cut.tensor)
    operand = stacking.swapped(module, transpose) if transpose else None
    if transpose is None or operand is None or value_kinds.may_be_list(module, operand):
        return found
    if stacking.arguments(module, module.flow.value(operand), known_names.STACK):
        return found
    is_inline = node is steps and transpose is cut.tensor
    if not is_inline and mutation.may_change(module, operand, until=steps):
        return found
    if transpose is cut.tensor:
        edits = _replace(module, call, steps, node, operand)
    elif _can_drop(module, call, cut.tensor, transpose, operand):
        edits = [editing.remove_line(module.tree, module.tree.statement(transpose)), *direct]
    else:
        return found
    return [InputFold(edits, 1 - cut.axis, static, unstack), *found]


def _sole_value(module: Module, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """The expression that gives `node` its value, if that expression is free to be folded.

    Nothing else may read the value, and it must be made under the same contexts as `node`.
    """
    if not isinstance(node, cst.Name):
        return node
    tree, flow = module.tree, module.flow
    target, value = flow.origin(node), flow.value(node)
    if target is None or value is node or flow.readers(target) != [node]:
        return None
    # Removing a statement from a block that does not hold the reader could leave the block empty.
    if not tree.contains(tree.parent(tree.statement(value)), node):
        return None
    return value if contexts.are_same(module, value, node) else None


def _spelling(module: Module, node: cst.BaseExpression) -> str | None:
    if not (isinstance(node, cst.Call) and module.names.must_be(node.func, known_names.UNSTACK)):
        return None
    code = module.tree.code(node.func)
    return code if "." in code and value_kinds.is_dotted_name(code) else None


def _is_plain(module: Module, node: cst.BaseExpression) -> bool:
    """Whether the expression has no side effects, so that it can be removed."""
    return isinstance(node, cst.Integer) or value_kinds.is_dotted_name(module.tree.code(node))


def _is_declared(module: Module, cut: stacking.Cut) -> bool:
    """Whether the tensor is a placeholder whose shape already has the count of steps."""
    assert cut.length is not None
    placeholder = stacking.arguments(module, module.flow.value(cut.tensor), known_names.PLACEHOLDER)
    shape, count = placeholder.get("shape"), stacking.integer(module, cut.length)
    if count is None or not isinstance(shape, cst.List | cst.Tuple):
        return False
    sizes = [stacking.integer(module, e.value) for e in shape.elements]
    is_plain = all(isinstance(element, cst.Element) for element in shape.elements)
    return is_plain and sizes[cut.axis : cut.axis + 1] == [count]


def _replace(
    module: Module,
    call: cst.Call,
    steps: cst.BaseExpression,
    node: cst.BaseExpression,
    tensor: cst.BaseExpression,
) -> list[Edit]:
    """Edits that make `steps` refer to `tensor` instead of `node`, the expression around it."""
    tree = module.tree
    if node is not steps and _can_move(module, tensor, call, steps):
        return [
            editing.remove_line(tree, tree.statement(node)),
            Edit(*tree.span(steps), tree.code(tensor)),
        ]
    return editing.unwrap(tree, node, tensor)


def _can_move(
    module: Module, tensor: cst.BaseExpression, call: cst.Call, steps: cst.BaseExpression
) -> bool:
    """Whether `tensor`, written in place of `steps`, is sure to give the same value."""
    tree = module.tree
    if isinstance(tensor, cst.Name):
        return module.flow.keeps_its_value(tensor, until=steps)
    if not value_kinds.is_dotted_name(tree.code(tensor)):
        return False
    # Any code that runs in between could set an attribute.
    statement = tree.statement(call)
    if not isinstance(statement, cst.SimpleStatementLine) or len(statement.body) > 1:
        return False
    gap = tree.lines(tree.statement(tensor)).end, tree.lines(statement).start
    return bool(_NO_CODE.fullmatch(tree.text, *gap)) and all(
        other is call or tree.span(other) > tree.span(steps)
        for other in tree.within(statement, cst.Call)
    )


def _can_drop(
    module: Module,
    call: cst.Call,
    read: cst.BaseExpression,
    transpose: cst.BaseExpression,
    operand: cst.BaseExpression,
) -> bool:
    """Whether the transpose is the statement `x = tf.transpose(x, ...)`, and can be removed."""
    tree = module.tree
    target = module.flow.origin(read) if isinstance(read, cst.Name) else None
    return (
        target is not None
        and tree.code(operand) == target.value
        and not module.flow.is_exported(target)
        and editing.block_survives(tree, tree.statement(transpose), call)
    )
