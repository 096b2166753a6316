"""Infers an expression's kind of value: a list, a tensor, or a cell that outputs one tensor."""

import libcst as cst

from ...analysis.module import Module
from ...base import known_names

_LIST_DISPLAYS = (cst.List, cst.Tuple, cst.ListComp, cst.GeneratorExp)
_LIST_MAKERS = frozenset(
    {"list", "tuple", "sorted", "unstack", "split", "unstack_steps", "npu_unstack"}
    | {rnn.name for rnn in known_names.UNROLLED}
)
_PLAIN_CELLS = frozenset(
    {
        "BasicLSTMCell",
        "BasicRNNCell",
        "CoupledInputForgetGateLSTMCell",
        "CudnnCompatibleGRUCell",
        "CudnnCompatibleLSTMCell",
        "GRUBlockCell",
        "GRUBlockCellV2",
        "GRUCell",
        "LayerNormBasicLSTMCell",
        "LSTMBlockCell",
        "LSTMCell",
        "NASCell",
        "SimpleRNNCell",
    }
)
_PASSING_WRAPPERS = frozenset(
    {
        "DeviceWrapper",
        "DropoutWrapper",
        "EmbeddingWrapper",
        "InputProjectionWrapper",
        "MultiRNNCell",
        "OutputProjectionWrapper",
    }
)


def is_dotted_name(code: str) -> bool:
    return all(part.isidentifier() for part in code.split("."))


def may_be_list(module: Module, node: cst.BaseExpression) -> bool:
    """Whether the file gives any sign that the expression is a Python list and not a tensor."""
    cleared = module.cached(_cleared)
    seen, pending = set(), [node]
    while pending:
        node = pending.pop()
        key = node.attr.value if isinstance(node, cst.Attribute) else node
        if key in seen or key in cleared:
            continue
        seen.add(key)
        if isinstance(node, _LIST_DISPLAYS):
            return True
        if isinstance(node, cst.Call) and module.names.last_names(node.func) & _LIST_MAKERS:
            return True
        pending += _sources(module, node)
    cleared |= seen
    return False


def holds_nests(module: Module, steps: cst.BaseExpression) -> bool:
    """Whether the file shows that each step is a tuple, list or dict of tensors."""
    match module.flow.value(steps):
        case cst.Call(func=cst.Name("zip")):
            return True
        case cst.Call(func=cst.Name("list" | "tuple" | "reversed"), args=[only]):
            return holds_nests(module, only.value)
        case cst.ListComp(elt=step, for_in=loop):
            is_passed_on = isinstance(step, cst.Name) and holds_nests(module, loop.iter)
            return is_passed_on or _is_nest(module, step)
        case cst.List(elements=elements) | cst.Tuple(elements=elements):
            return any(_is_nest(module, element.value) for element in elements)
    return False


def outputs_one_tensor(module: Module, cell: cst.BaseExpression) -> bool:
    """Whether the cell, or every cell in a list, is known to output one tensor and not a tuple."""
    value = module.flow.value(cell)
    if isinstance(value, cst.List | cst.ListComp | cst.BinaryOperation):
        added = _added_cells(module, cell)
        if added is None or not all(outputs_one_tensor(module, other) for other in added):
            return False
    match value:
        case cst.List(elements=elements) | cst.Tuple(elements=elements):
            return all(outputs_one_tensor(module, element.value) for element in elements)
        case cst.ListComp(elt=inner) | cst.BinaryOperation(operator=cst.Multiply(), left=inner):
            return outputs_one_tensor(module, inner)
        case cst.Call(func=function, args=arguments):
            paths = module.names.paths(function)
            if not all(path and path.startswith(("tensorflow.", "tfnpu.")) for path in paths):
                return False
            classes = {str(path).rpartition(".")[2] for path in paths}
            is_residual = classes == {"ResidualWrapper"} and len(arguments) == 1
            if is_residual or classes <= _PASSING_WRAPPERS:
                named = [a for a in arguments if a.keyword and a.keyword.value in ("cell", "cells")]
                wrapped = named or [a for a in arguments[:1] if not (a.keyword or a.star)]
                return any(outputs_one_tensor(module, argument.value) for argument in wrapped)
            return classes <= _PLAIN_CELLS
    return False


def mentions_other_cells(module: Module) -> bool:
    """Whether the file defines a cell, or names one of the kinds that give several outputs."""
    return any(
        name.value in ("output_size", "ResidualWrapper") or name.value.startswith("Grid")
        for name in module.tree.all(cst.Name)
    ) or any(
        "Cell" in (code := module.tree.code(base.value)) or "Wrapper" in code
        for definition in module.tree.all(cst.ClassDef)
        for base in definition.bases
    )


def _cleared(module: Module) -> set[cst.BaseExpression | str]:
    """A cache of the expressions and attribute names that are known not to be lists."""
    return set()


def _added_cells(module: Module, cells: cst.BaseExpression) -> list[cst.BaseExpression] | None:
    """The cells appended to a list of cells, or None if other code could change the list."""
    if not isinstance(cells, cst.Name):
        return []
    target = module.flow.origin(cells)
    readers = module.flow.readers(target) if target else None
    added = []
    for reader in readers or ():
        match module.tree.parent(module.tree.parent(reader)):
            case cst.Call(func=cst.Attribute(attr=cst.Name("append")), args=[cell]):
                added.append(cell.value)
            case _ if reader is not cells:
                return None
    return added if readers else None


def _is_nest(module: Module, node: cst.BaseExpression) -> bool:
    return isinstance(module.flow.value(node), (cst.Dict, cst.DictComp, *_LIST_DISPLAYS))


def _sources(module: Module, node: cst.BaseExpression) -> list[cst.BaseExpression]:
    """The expressions from which `node` could get a list."""
    match node:
        case cst.BinaryOperation(operator=cst.Add() | cst.Multiply()):
            return [node.left, node.right]
        case cst.IfExp():
            return [node.body, node.orelse]
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Slice())]):
            return [node.value]
        case cst.Subscript(value=cst.Call() as call) if _is_unrolled(module, call):
            return [call]
        case cst.Attribute():
            return module.cached(_attribute_values).get(node.attr.value, [])
        case cst.Call() if function := module.names.function(node.func):
            return module.cached(_returned_values).get(function, [])
        case cst.Name() if write := module.flow.last_write(node):
            if assignment := module.flow.assignment(write):
                return [assignment.value]
            if isinstance(parameter := module.tree.parent(write), cst.Param):
                return module.cached(_passed_values, parameter)
    return []


def _is_unrolled(module: Module, call: cst.Call) -> bool:
    return any(module.names.may_be(call.func, rnn) for rnn in known_names.UNROLLED)


def _attribute_values(module: Module) -> dict[str, list[cst.BaseExpression]]:
    found: dict[str, list[cst.BaseExpression]] = {}
    for assignment in module.tree.all(cst.Assign):
        for target in (each.target for each in assignment.targets):
            unpacked = target.elements[:1] if isinstance(target, cst.Tuple) else ()
            place = unpacked[0].value if unpacked else target
            if isinstance(place, cst.Attribute):
                found.setdefault(place.attr.value, []).append(assignment.value)
    return found


def _returned_values(module: Module) -> dict[cst.CSTNode, list[cst.BaseExpression]]:
    found: dict[cst.CSTNode, list[cst.BaseExpression]] = {}
    for statement in module.tree.all(cst.Return):
        around = (n for n in module.tree.ancestors(statement) if isinstance(n, cst.FunctionDef))
        if statement.value and (function := next(around, None)):
            found.setdefault(function, []).append(statement.value)
    return found


def _passed_values(module: Module, parameter: cst.Param) -> list[cst.BaseExpression]:
    """What the file's calls of a plain function pass for the parameter."""
    tree = module.tree
    function = tree.parent(tree.parent(parameter))
    if not isinstance(function, cst.FunctionDef):
        return []
    order = [p.name.value for p in (*function.params.posonly_params, *function.params.params)]
    calls = (tree.parent(read) for read in module.flow.reads(function.name.value))
    return [
        argument.value
        for call in calls
        if isinstance(call, cst.Call)
        for position, argument in enumerate(call.args)
        if parameter.name.value
        in ([argument.keyword.value] if argument.keyword else order[position : position + 1])
    ]
