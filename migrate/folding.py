"""Takes away the unstack before an unrolled call and the stack after it.

Both lists become tensors, which many list operations accept with another meaning:
`[first] + outputs` turns into an addition. So every use of each list has to be accounted for.
"""

import libcst as cst
from libcst import matchers

from . import api, editing
from .errors import Declined
from .findings import Edit
from .module import Module
from .stacking import axis_zero_operand

_LIST_DISPLAYS = (cst.List, cst.Tuple, cst.ListComp, cst.GeneratorExp)


def fold_inputs(module: Module, call: cst.Call, steps: cst.BaseExpression) -> list[Edit]:
    """Edits that hand `call` the tensor which its argument `steps` was unstacked from."""
    tree, flow = module.tree, module.flow
    unstack = flow.value(steps)
    source = None
    if isinstance(unstack, cst.Call):
        source = axis_zero_operand(module, unstack, api.UNSTACK)
    if source is None or not isinstance(unstack, cst.Call):
        raise Declined("its inputs are not sure to come straight from an unstack")
    if _is_list(module, flow.value(source)):
        raise Declined(f"line {tree.line(unstack)} unstacks a list, which a loop takes for a nest")

    if isinstance(steps, cst.Name):
        target = flow.origin(steps)
        if target is None or flow.readers(target) != [steps]:
            raise Declined(f"the list `{steps.value}` may be used elsewhere")
        if _can_move(module, source, call, steps):
            return [
                editing.remove_line(tree, tree.statement(unstack)),
                Edit(*tree.span(steps), tree.code(source)),
            ]
    return editing.unwrap(tree, unstack, source)


def fold_outputs(module: Module, call: cst.Call) -> list[Edit]:
    """Edits that use the outputs of `call` as they are wherever they were stacked."""
    target = _outputs_target(module, call)
    readers = module.flow.readers(target)
    if readers is None:
        raise Declined(f"not every use of the list `{target.value}` can be followed")
    if not readers:
        raise Declined("its outputs are never stacked")
    return [edit for reader in readers for edit in _fold_stack(module, call, reader)]


def _is_list(module: Module, node: cst.BaseExpression) -> bool:
    match node:
        case cst.Call(func=cst.Name("list" | "tuple")):
            return True
        case cst.Call(func=function):
            return any(module.names.may_be(function, f) for f in (api.UNSTACK, api.SPLIT))
        case cst.BinaryOperation(left=left, right=right):
            return _is_list(module, left) or _is_list(module, right)
    return isinstance(node, _LIST_DISPLAYS)


def _can_move(module: Module, source: cst.BaseExpression, call: cst.Call, steps: cst.Name) -> bool:
    """Whether `source`, written in place of `steps`, is sure to give the same tensor."""
    tree = module.tree
    if not _in_one_block(module, source, call):
        return False
    if isinstance(source, cst.Name):
        return module.flow.keeps_its_value(source, until=steps)
    if not _is_dotted_name(tree.code(source)):
        return False
    # Any code that runs in between could set an attribute.
    block = tree.parent(tree.statement(call))
    assert isinstance(block, cst.IndentedBlock | cst.Module)
    adjacent = block.body[block.body.index(tree.statement(call)) - 1] is tree.statement(source)
    inner_calls = matchers.findall(call, matchers.Call())
    return adjacent and all(c is call or tree.span(c) > tree.span(steps) for c in inner_calls)


def _is_dotted_name(code: str) -> bool:
    return all(part.isidentifier() for part in code.split("."))


def _in_one_block(module: Module, first: cst.CSTNode, second: cst.CSTNode) -> bool:
    """Only lines beside the call are removed, so that no block is left empty."""
    tree = module.tree
    return tree.parent(tree.statement(first)) is tree.parent(tree.statement(second))


def _outputs_target(module: Module, call: cst.Call) -> cst.Name:
    assignment = module.tree.parent(call)
    if isinstance(assignment, cst.Assign):
        pair = assignment.targets[0].target
        match pair.elements if isinstance(pair, cst.Tuple | cst.List) else None:
            case [cst.Element(value=cst.Name() as target), cst.Element()]:
                if module.flow.assignment(target):
                    return target
    raise Declined("its result is not unpacked as `outputs, state = ...` on a line of its own")


def _fold_stack(module: Module, call: cst.Call, reader: cst.Name) -> list[Edit]:
    tree = module.tree
    argument = tree.parent(reader)
    stack = tree.parent(argument) if isinstance(argument, cst.Arg) else None
    if not isinstance(stack, cst.Call) or axis_zero_operand(module, stack, api.STACK) is not reader:
        raise Declined(f"line {tree.line(reader)} uses `{reader.value}` as a list")

    match tree.parent(stack):
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(reader.value) as target)]):
            if module.flow.assignment(target) and _in_one_block(module, stack, call):
                return [editing.remove_line(tree, tree.statement(stack))]
    return editing.unwrap(tree, stack, reader)
