"""How the statement around a call uses its result, and edits that make the outputs a list again."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from ...analysis.module import Module
from ...base.findings import Edit
from ...fixes import editing
from . import value_kinds


class Unstack(NamedTuple):
    """The code to put before and after a tensor to turn it into a list."""

    opening: str
    closing: str = ")"

    def of(self, tensor: str) -> str:
        return self.opening + tensor + self.closing


def targets(module: Module, call: cst.Call) -> list[cst.BaseExpression]:
    """The targets of `outputs, state = call`, if that statement has its lines to itself."""
    match _own_line(module, call):
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Tuple() | cst.List() as target)]):
            if target.elements and isinstance(target.elements[0], cst.Element):
                return [element.value for element in target.elements]
    return []


def ignores_outputs(module: Module, call: cst.Call) -> bool:
    """True for `call` as a statement, for `call[1]`, and for `_, _, state = call`."""
    if isinstance(module.tree.parent(call), cst.Expr):
        return not module.cell_starts  # A notebook displays the value and keeps it as `_`.
    names = [target.value for target in targets(module, call) if isinstance(target, cst.Name)]
    if len(names) == len(targets(module, call)) and names[:1] and names[0] in names[1:]:
        return True
    return literal_index(module, call) in (1, 2, -1)


def selected_outputs(module: Module, call: cst.Call) -> cst.Subscript | None:
    """The expression `call[0]`, if that is how the result is used."""
    parent = module.tree.parent(call)
    return (
        parent if isinstance(parent, cst.Subscript) and literal_index(module, call) == 0 else None
    )


def literal_index(module: Module, node: cst.BaseExpression) -> int | None:
    """The index, if `node` is read with a literal one, as in `node[-1]`."""
    subscript = module.tree.parent(node)
    if not isinstance(subscript, cst.Subscript) or module.flow.is_written(subscript):
        return None
    match subscript.slice:
        case [cst.SubscriptElement(slice=cst.Index(value=index, star=None), comma=comma)]:
            digits = module.tree.code(index)
            if digits.removeprefix("-").isdecimal() and not isinstance(comma, cst.Comma):
                return int(digits)
    return None


def as_list(module: Module, call: cst.Call, unstack: Unstack, states: Sequence[str]) -> list[Edit]:
    """Edits after which the code gets a list of outputs, and the call still runs once."""
    tree = module.tree
    if selection := selected_outputs(module, call):
        start = tree.span(selection).start
        return [
            Edit(start, start, unstack.opening),
            editing.append(tree, selection, unstack.closing),
        ]
    if edits := _on_the_next_line(module, call, unstack, states):
        return edits
    names = ", ".join(states)
    start = tree.span(call).start
    opening = f"(lambda outputs, {names}: ({unstack.of('outputs')}, {names}))(*"
    return [Edit(start, start, opening), editing.append(tree, call, ")")]


def _on_the_next_line(
    module: Module, call: cst.Call, unstack: Unstack, states: Sequence[str]
) -> list[Edit]:
    tree, flow = module.tree, module.flow
    statement, line = _own_line(module, call), tree.statement(call)
    unpacked = targets(module, call)
    first = unpacked[0] if unpacked else None
    # A new variable would be visible as a class attribute, in `locals()`, or as a module global.
    may_add_names = flow.is_local(call) and not flow.is_reflected(call)
    outputs = module.cached(_unused_name, "outputs")

    code = tree.code(first) if first else ""
    # The other targets must neither read nor rebind this one.
    is_apart = not any(
        code in _prefixes(other)
        or other in _prefixes(code)
        or not value_kinds.is_dotted_name(other)
        for other in (tree.code(name) for target in unpacked[1:] for name in _leaves(target))
    )
    if isinstance(first, cst.Name) and is_apart:
        return [editing.add_line_after(tree, line, f"{code} = {unstack.of(code)}")]
    if first and is_apart and may_add_names and value_kinds.is_dotted_name(code):
        # Use a temporary: the attribute may have a setter, which must not see the tensor.
        assignment = editing.add_line_after(tree, line, f"{code} = {unstack.of(outputs)}")
        return [Edit(*tree.span(first), outputs), assignment]

    match statement:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(name))]):
            items = [f"{name}[{index}]" for index in range(1 + len(states))]
            rebuilt = ", ".join([unstack.of(items[0]), *items[1:]])
            return [editing.add_line_after(tree, line, f"{name} = {rebuilt}")]
        case cst.Return() if may_add_names:
            names = ", ".join(module.cached(_unused_name, state) for state in states)
            start = tree.span(statement).start
            return [
                Edit(start, start + len("return"), f"{outputs}, {names} ="),
                editing.add_line_after(tree, line, f"return {unstack.of(outputs)}, {names}"),
            ]
    return []


def _own_line(module: Module, call: cst.Call) -> cst.BaseSmallStatement | None:
    match module.tree.statement(call):
        case cst.SimpleStatementLine(body=[statement]) if module.tree.parent(call) is statement:
            return statement
    return None


def _leaves(target: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(target, cst.Tuple | cst.List):
        return [leaf for element in target.elements for leaf in _leaves(element.value)]
    return [target]


def _prefixes(dotted_name: str) -> list[str]:
    return list(itertools.accumulate(dotted_name.split("."), "{}.{}".format))


def _unused_name(module: Module, wanted: str) -> str:
    numbered = (f"rnn_{wanted}_{number}" for number in itertools.count(2))
    candidates = itertools.chain((wanted, f"rnn_{wanted}"), numbered)
    return next(name for name in candidates if not module.flow.occurrences(name))
