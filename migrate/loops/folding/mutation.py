"""Whether an array or a variable may change between the place where it is split and the call.

`tf.unstack` copies an array, or reads a variable, at once. After a fold the loop does that later.
"""

import bisect
import re

import libcst as cst

from ...analysis import libraries
from ...analysis.module import Module
from ...analysis.value_graph import Place
from ...base import known_names
from . import contexts

_GIVES_MUTABLE = re.compile(
    r"[vV]ariable|weight|collection|assign|scatter|_value$|\.eval$|ndarray|numpy"
    r"|\.(datasets|preprocessing|utils)\."
)
_WRITES = re.compile(r"assign|scatter|set_value|update|inplace|py_func|numpy_function")


def may_change(module: Module, value: cst.BaseExpression, until: cst.CSTNode) -> bool:
    start, end = contexts.between(module, module.tree.statement(value), until)
    offsets = module.cached(_writing_offsets)
    if bisect.bisect_left(offsets, start) == bisect.bisect_left(offsets, end):
        return False
    origins = list(module.value_graph.origins(value))
    return not (origins and all(_is_tensor(module, origin) for origin in origins))


def _is_tensor(module: Module, origin: Place) -> bool:
    path = module.names.path_of(origin.func) if isinstance(origin, cst.Call) else ""
    return libraries.is_tensorflow(path) and not _GIVES_MUTABLE.search(path)


def _writing_offsets(module: Module) -> list[int]:
    """The sorted offsets of all code that is not known to leave every array as it is."""
    tree = module.tree
    nodes: list[cst.CSTNode] = [
        *tree.all(cst.AugAssign),
        *(item for item in tree.all(cst.Subscript) if module.flow.is_written(item)),
        *(
            attribute
            for attribute in tree.all(cst.Attribute)
            if attribute.attr.value in ("shape", "dtype", "flat", "real", "imag")
            and module.flow.is_written(attribute)
        ),
        *(call for call in tree.all(cst.Call) if not _is_harmless(module, call)),
    ]
    return sorted(tree.span(node).start for node in nodes)


def _is_harmless(module: Module, call: cst.Call) -> bool:
    if any(module.names.may_be(call.func, rnn) for rnn in known_names.UNROLLED):
        return True
    if path := module.names.path_of(call.func):
        return libraries.is_tensorflow(path) and not _WRITES.search(path)
    match call.func:
        case cst.Name(name) as builtin:
            is_pure = name in libraries.PURE_BUILTINS or name == "print"
            return is_pure and not module.names.bindings(builtin)
        case cst.Attribute(attr=cst.Name(method)):
            return method in libraries.PURE_METHODS or method == "append"  # Arrays have none.
    return False
