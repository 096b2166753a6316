"""Finds code that reads or copies the graph itself, and may fail or go wrong on our loop."""

from collections.abc import Iterator

import libcst as cst

from ...analysis.module import Module
from ...analysis.value_graph import Place, reachable
from .verdict import Hazard

# Each is a part of a dotted path: a function, a class or a package.
_TOOLS = frozenset(
    {
        *("TFLiteConverter", "TocoConverter", "toco_convert", "tfcoreml", "coremltools", "uff"),
        *("vectorized_map", "pfor", "parallel_for", "jacobian", "batch_jacobian"),
        *("graph_editor", "graph_replace", "copy_graph", "memory_saving_gradients"),
        *("create_training_graph", "create_eval_graph", "optimize_for_inference"),
        *("experimental_create_training_graph", "experimental_create_eval_graph"),
        *("remove_training_nodes", "TransformGraph"),
        *("add_check_numerics_ops", "ForwardAccumulator", "kfac"),
    }
)
_METHODS_OF_A_TAPE = ("jacobian", "batch_jacobian")


def check(module: Module, call: cst.Call | None) -> Iterator[Hazard]:
    yield from module.cached(_uses)[:1]
    if walk := module.cached(_walked_from).get(call):
        yield Hazard(walk, "looks at the ops behind the call's results, and a loop has others")


def may_be_in(text: str) -> bool:
    return any(word in text for word in (*_TOOLS, ".op.inputs"))


def _walked_from(module: Module) -> dict[Place, cst.Attribute]:
    """Every place that may hold the `tensor` of a `tensor.op.inputs`."""
    found: dict[Place, cst.Attribute] = {}
    for node in module.tree.all(cst.Attribute):
        match node:
            case cst.Attribute(
                value=cst.Attribute(value=tensor, attr=cst.Name("op")), attr=cst.Name("inputs")
            ):
                found.update(dict.fromkeys(reachable([tensor], module.value_graph.sources), node))
    return found


def _uses(module: Module) -> list[Hazard]:
    tree = module.tree
    mentioned = {tool for tool in _TOOLS if tool in tree.text}
    nodes = [*tree.all(cst.Attribute), *tree.all(cst.Name)] if mentioned else []
    found = []
    for node in nodes:
        if isinstance(node, cst.Name) and node not in module.flow.reads(node.value):
            continue
        parts = {part for path in module.names.paths(node) if path for part in path.split(".")}
        if isinstance(node, cst.Attribute) and node.attr.value in _METHODS_OF_A_TAPE:
            parts.add(node.attr.value)
        if tools := parts & mentioned:
            found.append(Hazard(node, f"uses `{min(tools)}`, which may not work on our loop"))
    return sorted(found, key=lambda hazard: tree.span(hazard.node))
