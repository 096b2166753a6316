"""What the code does with a call's result, and how to give it a real list of outputs again."""

import itertools
from collections.abc import Sequence

import libcst as cst

from .. import editing
from ..findings import Edit
from ..module import Module
from . import values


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
        return not module.cell_starts  # A notebook shows the value, and keeps it.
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
    """The `-1`, if `node` is read as `node[-1]`."""
    subscript = module.tree.parent(node)
    if not isinstance(subscript, cst.Subscript) or module.flow.is_written(subscript):
        return None
    match subscript.slice:
        case [cst.SubscriptElement(slice=cst.Index(value=index, star=None), comma=comma)]:
            digits = module.tree.code(index)
            if digits.removeprefix("-").isdecimal() and not isinstance(comma, cst.Comma):
                return int(digits)
    return None


def as_list(module: Module, call: cst.Call, unstack: str, states: Sequence[str]) -> list[Edit]:
    """Edits that pass the call's outputs through the function `unstack`.

    Those that go in front of the call come before any other insertion at that place.
    """
    tree = module.tree
    if selection := selected_outputs(module, call):
        start = tree.span(selection).start
        return [Edit(start, start, f"{unstack}("), editing.append(tree, selection, ")")]
    if edits := _on_the_next_line(module, call, unstack, states):
        return edits
    names = ", ".join(states)
    start = tree.span(call).start
    opening = f"(lambda outputs, {names}: ({unstack}(outputs), {names}))(*"
    return [Edit(start, start, opening), editing.append(tree, call, ")")]


def _on_the_next_line(
    module: Module, call: cst.Call, unstack: str, states: Sequence[str]
) -> list[Edit]:
    tree, flow = module.tree, module.flow
    statement, line = _own_line(module, call), tree.statement(call)
    first, *rest = targets(module, call) or [None]
    # A variable of our own would show up in a class, in `locals()` and among a module's names.
    may_add_names = flow.is_local(call) and not flow.is_reflected(call)
    outputs = module.once(_unused_name, "outputs")

    if isinstance(first, cst.Name):
        if not any(other and first.value in _words(module, other) for other in rest):
            return [editing.add_line_after(tree, line, f"{first.value} = {unstack}({first.value})")]
    elif first and may_add_names and values.is_dotted_name(code := tree.code(first)):
        # Not through the attribute itself, whose setter may do anything with a tensor.
        if not any(other and tree.code(other) in (code, code.partition(".")[0]) for other in rest):
            return [
                Edit(*tree.span(first), outputs),
                editing.add_line_after(tree, line, f"{code} = {unstack}({outputs})"),
            ]

    match statement:
        case cst.Assign(targets=[cst.AssignTarget(target=cst.Name(name))]):
            others = ", ".join(f"{name}[{index + 1}]" for index in range(len(states)))
            return [editing.add_line_after(tree, line, f"{name} = {unstack}({name}[0]), {others}")]
        case cst.Return() if may_add_names:
            names = ", ".join(module.once(_unused_name, state) for state in states)
            start = tree.span(statement).start
            return [
                Edit(start, start + len("return"), f"{outputs}, {names} ="),
                editing.add_line_after(tree, line, f"return {unstack}({outputs}), {names}"),
            ]
    return []


def _own_line(module: Module, call: cst.Call) -> cst.BaseSmallStatement | None:
    match module.tree.statement(call):
        case cst.SimpleStatementLine(body=[statement]) if module.tree.parent(call) is statement:
            return statement
    return None


def _words(module: Module, node: cst.CSTNode) -> list[str]:
    return "".join(c if c.isalnum() or c == "_" else " " for c in module.tree.code(node)).split()


def _unused_name(module: Module, wanted: str) -> str:
    numbered = (f"rnn_{wanted}_{number}" for number in itertools.count(2))
    candidates = itertools.chain((wanted, f"rnn_{wanted}"), numbered)
    return next(name for name in candidates if not module.flow.occurrences(name))
