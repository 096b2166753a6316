"""Asks the value graph whether a value may be a list, and what a cell outputs."""

import enum
from collections.abc import Iterable

import libcst as cst

from ...analysis import libraries
from ...analysis.module import Module
from ...analysis.value_graph import ITEM, PASSED, Instance, Place, Slot, is_slot, reachable
from ...base import known_names

_LIST_DISPLAYS = (cst.List, cst.Tuple, cst.ListComp, cst.GeneratorExp)
_LIST_MAKERS = frozenset(
    {"list", "tuple", "sorted", "unstack", "split", "unstack_steps", "npu_unstack"}
    | {rnn.name for rnn in known_names.UNROLLED}
)
_KEEP_A_LIST = libraries.PURE_BUILTINS | libraries.INSERTING_METHODS | {"print"}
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


class Outputs(enum.IntEnum):
    """What a cell outputs at each step, from the best case to the worst."""

    ONE_TENSOR = enum.auto()
    UNKNOWN = enum.auto()
    MAYBE_SEVERAL = enum.auto()


def is_dotted_name(code: str) -> bool:
    return all(part.isidentifier() for part in code.split("."))


def may_be_list(module: Module, node: cst.BaseExpression) -> bool:
    """Whether the code gives any sign that the expression is a Python list and not a tensor."""
    return node in module.cached(_lists)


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


def of_outputs(file: Module, cell: cst.BaseExpression) -> Outputs:
    module = file.program
    graph = module.value_graph
    places = reachable([cell], lambda place: _cells_behind(module, place))
    origins = [place for place in places if graph.is_origin(place)]
    classes = {_class_made(module, origin) for origin in origins if not _passes_on(module, origin)}
    may_grow = not module.cached(_lists_handed_out).isdisjoint(places)
    if classes and classes <= _PLAIN_CELLS and not may_grow:
        return Outputs.ONE_TENSOR
    is_own = any(isinstance(origin, Instance) for origin in origins)
    # A cell that cannot be traced may be any that the file names.
    if is_own or any(map(_may_give_several, classes)) or file.cached(_mentions_other_cells):
        return Outputs.MAYBE_SEVERAL
    return Outputs.UNKNOWN


def _cells_behind(module: Module, place: Place) -> Iterable[Place]:
    """The places whose cells decide what those at this place output."""
    graph = module.value_graph
    match place:
        case cst.BinaryOperation(operator=cst.Multiply()):
            return [place.left]
        case cst.Call(args=arguments) if place in graph.outside_calls:
            named = [a for a in arguments if a.keyword and a.keyword.value in ("cell", "cells")]
            wrapped = named or [a for a in arguments[:1] if not (a.keyword or a.star)]
            wraps = _class_made(module, place) in {*_PASSING_WRAPPERS, "ResidualWrapper"}
            return [argument.value for argument in wrapped] if wraps else ()
    return () if is_slot(place, PASSED) else graph.sources(place)


def _passes_on(module: Module, place: Place) -> bool:
    if not (isinstance(place, cst.Call) and _cells_behind(module, place)):
        return False
    return _class_made(module, place) in _PASSING_WRAPPERS or len(place.args) == 1


def _class_made(module: Module, place: Place) -> str:
    """The name of TensorFlow's class, if the place is sure to be a call of one."""
    paths = module.names.paths(place.func) if isinstance(place, cst.Call) else {None}
    if not all(path and path.startswith(("tensorflow.", "tfnpu.")) for path in paths):
        return ""
    names = {str(path).rpartition(".")[2] for path in paths}
    return min(names) if len(names) == 1 or names <= _PLAIN_CELLS else ""


def _may_give_several(name: str) -> bool:
    return name == "ResidualWrapper" or name.startswith("Grid")


def _mentions_other_cells(module: Module) -> bool:
    """Whether the file defines a cell, or names one of the kinds that give several outputs."""
    return any(
        name.value == "output_size" or _may_give_several(name.value)
        for name in module.tree.all(cst.Name)
    ) or any(
        libraries.CELL_NAME.search(module.tree.code(base.value))
        for definition in module.tree.all(cst.ClassDef)
        for base in definition.bases
    )


def _lists_handed_out(module: Module) -> set[Place]:
    """The lists that code out of sight gets, and so may add to."""
    graph = module.value_graph
    arguments = [
        argument.value
        for call in graph.outside_calls
        if not any(map(libraries.is_tensorflow, graph.paths(call.func)))
        and not module.names.last_names(call.func) & _KEEP_A_LIST
        for argument in call.args
    ]
    behind = reachable(arguments, lambda p: () if is_slot(p, PASSED) else graph.sources(p))
    return {place for place in behind if isinstance(place, cst.List | cst.ListComp)}


def _is_nest(module: Module, node: cst.BaseExpression) -> bool:
    return isinstance(module.flow.value(node), (cst.Dict, cst.DictComp, *_LIST_DISPLAYS))


def _lists(module: Module) -> set[Place]:
    """Every place that may hold a list itself, and not only one of its elements."""
    tree, graph = module.tree, module.value_graph
    makers = [c for c in tree.all(cst.Call) if module.names.last_names(c.func) & _LIST_MAKERS]
    displays = [node for kind in _LIST_DISPLAYS for node in tree.all(kind)]

    def gets_whole(source: Place, sink: Place) -> bool:
        match sink:
            case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index())]):
                return isinstance(source, cst.Call) and any(
                    module.names.may_be(source.func, rnn) for rnn in known_names.UNROLLED
                )
            case cst.Attribute():
                return source is not sink.value
            case Slot():
                return sink.kind not in (ITEM, PASSED, "contents", "collections")
        return not isinstance(sink, cst.Dict | cst.DictComp | cst.Set)

    return set(
        reachable([*makers, *displays], lambda p: (s for s in graph.sinks(p) if gets_whole(p, s)))
    )
