"""Renames `dynamic_rnn` or `bidirectional_dynamic_rnn` to `npu_rnn`'s function of that name.

The two take and return the same, and ours checks the cell when it runs. So a reference is renamed
wherever it stands, called or not, and neither the arguments nor the cell are followed.
"""

from collections.abc import Iterator

import libcst as cst

from ..analysis.module import Module
from ..analysis.references import Reference
from ..analysis.syntax import bind_arguments
from ..base import known_names
from ..base.errors import Declined
from ..base.findings import Edit, Finding
from ..fixes import editing, needed_imports
from . import hazards, identity


def check(module: Module, code: str, function: known_names.KnownFunction) -> Iterator[Finding]:
    for reference in module.cached(_references, function):
        try:
            yield _finding(module, code, function, reference)
        except Declined as why:
            yield module.finding(reference, code, f"{function.name} left alone: {why}")


def _references(module: Module, function: known_names.KnownFunction) -> list[Reference]:
    """The uses of TensorFlow's function, and the calls of anything else that has its name."""
    if function.name not in module.tree.text:
        return []
    names = module.names
    nodes: list[Reference] = [*module.tree.all(cst.Name), *module.tree.all(cst.Attribute)]
    return [
        node
        for node in nodes
        if names.may_be(node, function)
        and _is_read(module, node)
        and (_call_of(module, node) or names.paths(node) & function.paths)
        and not names.path_of(node).startswith("tfnpu.")
        and not _is_alias(module, node)
    ]


def _is_read(module: Module, node: Reference) -> bool:
    if isinstance(node, cst.Name):
        return node in module.flow.reads(node.value) and not module.is_name_in_a_magic(node)
    is_imported = any(
        isinstance(outer, cst.Import | cst.ImportFrom) for outer in module.tree.ancestors(node)
    )
    return not (is_imported or module.flow.is_written(node))


def _is_alias(module: Module, node: Reference) -> bool:
    """Whether the variable is only ever assigned. Then it is renamed where it gets its value."""
    bindings = module.names.bindings(node) if isinstance(node, cst.Name) else []
    return bool(bindings) and all(
        isinstance(module.tree.parent(binding.node), cst.AssignTarget) for binding in bindings
    )


def _call_of(module: Module, reference: Reference) -> cst.Call | None:
    parent = module.tree.parent(reference)
    return parent if isinstance(parent, cst.Call) else None


def _finding(
    module: Module, code: str, function: known_names.KnownFunction, reference: Reference
) -> Finding:
    # Projects often import `tf` from a module of their own, which picks the API for the release.
    source, through_tf, _ = module.names.path_of(reference).partition(f".tf.nn.{function.name}")
    is_unsure = through_tf and not identity.is_tensorflows(module, reference, function)
    assumed = [f"assumed that {source}.tf is TensorFlow"] if is_unsure else []
    identity.check_not_replaced(module, reference, function)
    warnings = [] if through_tf else identity.check_origin(module, reference, function)
    call = _call_of(module, reference)
    if call and warnings:
        _check_fits(call, function)
    if line := module.cached(_compared_on_line, function):
        raise Declined(f"line {line} compares the function with another value")
    hazards.assess_dynamic(module, call, function)

    ours = f"{needed_imports.name_for(module, 'npu_rnn')}.{function.name}"
    edits = [Edit(*module.tree.span(reference), ours)]
    if call and call.args:
        edits = editing.rename_function(module.tree, call, ours)
    return module.finding(
        reference,
        code,
        f"{function.name} can become npu_rnn.{function.name}",
        tuple(edits),
        unsafe=bool(warnings),
        notes=(*warnings, *assumed),
        needs=("npu_rnn",),
    )


def _check_fits(call: cst.Call, function: known_names.KnownFunction) -> None:
    """Copies are mostly made to add a parameter, which may shift those after the inputs."""
    try:
        bound = bind_arguments(call, function.parameters)
    except Declined as why:
        raise Declined(f"it is the project's own copy, and {why}") from why
    later = function.parameters[function.parameters.index("inputs") + 1 :]
    if any(name in bound and not bound[name].keyword for name in later):
        raise Declined("it is the project's own copy, which may order its parameters differently")


def _compared_on_line(module: Module, function: known_names.KnownFunction) -> int | None:
    for reference in module.cached(_references, function):
        if isinstance(module.tree.parent(reference), cst.Comparison | cst.ComparisonTarget):
            return module.tree.line(reference)
    return None
