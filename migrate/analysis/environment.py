"""Finds where a file sets environment variables, and imports TensorFlow only after that.

TensorFlow reads its settings when it is loaded, so an added import must not load it earlier.
"""

from collections.abc import Sequence

import libcst as cst

from ..base import known_names
from ..base.findings import Edit
from .module import Module
from .names import module_of

_Import = cst.Import | cst.ImportFrom
_WRITERS = frozenset({"os.putenv", "os.environ.setdefault", "os.environ.update", "os.environ.pop"})
_SETTINGS = ("CUDA_", "TF_", "KERAS_", "ASCEND_", "TFNPU_")


def is_written_by(module: Module, node: cst.CSTNode) -> bool:
    if isinstance(node, cst.Name):  # As in `%env CUDA_VISIBLE_DEVICES=1`.
        return node.value.startswith(_SETTINGS) and module.is_name_in_a_magic(node)
    if isinstance(node, cst.Subscript):
        return module.names.path_of(node.value) == "os.environ" and module.flow.is_written(node)
    return isinstance(node, cst.Call) and module.names.path_of(node.func) in _WRITERS


def late_tensorflow_imports(
    module: Module, earlier: Sequence[_Import], uses: Sequence[int], edits: Sequence[Edit]
) -> list[cst.BaseStatement]:
    """The imports of TensorFlow that an import of tfnpu must follow.

    The list is empty if tfnpu can be imported right after the `earlier` imports.

    tfnpu loads TensorFlow, which then misses later settings such as TF_USE_LEGACY_KERAS.

    Args:
        earlier: The top-level imports above the first use.
        uses: The lines that need the import.
        edits: Those planned, which may remove an import.
    """
    tree = module.tree
    nodes = (node for kind in (cst.Subscript, cst.Call, cst.Name) for node in tree.all(kind))
    if any(map(_loads_tensorflow, earlier)) or not any(is_written_by(module, n) for n in nodes):
        return []
    imports: list[_Import] = [*tree.all(cst.Import), *tree.all(cst.ImportFrom)]
    loaders = sorted(filter(_loads_tensorflow, imports), key=tree.span)
    lines = [tree.statement(node) for node in loaders if _is_plain_line(module, node, edits)]

    def serves(line: cst.BaseStatement, use: int) -> bool:
        block = tree.parent(line)
        if block is tree.root:
            # A function defined above the first import of TensorFlow is still called after it.
            return tree.contains(line, loaders[0]) and _is_in_function(module, use)
        is_unconditional = isinstance(tree.parent(block), cst.FunctionDef)
        return is_unconditional and tree.line(line) < use and _has_call_on(module, block, use)

    found = [next((line for line in lines if serves(line, use)), None) for use in uses]
    return list(dict.fromkeys(filter(None, found))) if all(found) else []


def _loads_tensorflow(node: _Import) -> bool:
    paths = (
        [a.evaluated_name for a in node.names]
        if isinstance(node, cst.Import)
        else [module_of(node)]
    )
    return any(path.partition(".")[0] in ("tensorflow", *known_names.ADAPTERS) for path in paths)


def _is_plain_line(module: Module, node: _Import, edits: Sequence[Edit]) -> bool:
    line = module.tree.parent(node)
    start, end = module.tree.span(node)
    is_edited = any(edit.start < end and start < edit.end for edit in edits)
    return isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1 and not is_edited


def _is_in_function(module: Module, line: int) -> bool:
    return any(_has_call_on(module, each.body, line) for each in module.tree.all(cst.FunctionDef))


def _has_call_on(module: Module, block: cst.CSTNode, line: int) -> bool:
    return any(module.tree.line(call) == line for call in module.tree.within(block, cst.Call))
