"""Checks that a name stands for TensorFlow's loop function, and not for a copy or a patch."""

import libcst as cst

from ..analysis.module import Module
from ..base import known_names
from ..base.errors import Declined


def check_not_replaced(
    module: Module, reference: cst.BaseExpression, function: known_names.KnownFunction
) -> None:
    """Raises Declined inside a copy of one of TensorFlow's loops, or if the file patches one."""
    tree = module.tree
    for node in tree.ancestors(reference):
        if isinstance(node, cst.FunctionDef) and node.name.value in known_names.COPIED_LOOPS:
            raise Declined(
                f"it is inside the project's own {node.name.value}, line {tree.line(node.name)}"
            )
    if place := module.cached(_patched_at, function):
        raise Declined(f"{place} replaces {function.name} with something else")


def is_tensorflows(
    module: Module, reference: cst.BaseExpression, function: known_names.KnownFunction
) -> bool:
    """Whether it is sure to be TensorFlow's function, imported directly or through the project."""
    return module.names.must_be(reference, function) or module.program.names.must_be(
        reference, function
    )


def check_origin(
    module: Module, reference: cst.BaseExpression, function: known_names.KnownFunction
) -> list[str]:
    """Raises Declined if the reference may not be to TensorFlow's function.

    One to the project's own copy of the function is accepted, and a warning is returned.
    """
    tree, names = module.tree, module.names
    if is_tensorflows(module, reference, function):
        return []

    others = names.paths(reference) - function.paths
    copies = sorted(p for p in others if p and p.endswith(f".{function.name}"))
    if not copies or len(copies) < len(others) or any(p.startswith("tensorflow.") for p in copies):
        raise Declined(f"`{tree.code(reference)}` is not sure to be TensorFlow's function")
    return [
        f"{copies[0]} is taken for a copy of TensorFlow's function. If it was edited, results "
        "and variable names may change, and old checkpoints may not load"
    ]


def _patched_at(module: Module, function: known_names.KnownFunction) -> str | None:
    for node in module.tree.all(cst.Attribute):
        is_replaced = node.attr.value == function.name and module.flow.is_written(node)
        if is_replaced and any(module.names.paths(node)):
            return module.tree.place(node)
    return None
