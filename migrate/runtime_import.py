"""Makes the name `npu_rnn` mean tfnpu's module wherever a fix uses it."""

import libcst as cst

from .errors import Declined
from .findings import Edit
from .module import Module
from .names import imported_names
from .syntax import Tree

NAME = "npu_rnn"
_PATH = f"tfnpu.{NAME}"
_IMPORT = f"from tfnpu import {NAME}"


def require_available(module: Module, call: cst.Call) -> None:
    """Declines unless a top-level import can give `call` our module and disturb nothing else."""
    tree, names = module.tree, module.names
    for name in module.flow.occurrences(NAME):
        if names.paths(name) != {_PATH}:
            raise Declined(f"`{NAME}` means something else on line {tree.line(name)}")
    for star in names.star_imports:
        if _top_level(tree, star) is _top_level(tree, call):
            raise Declined(f"the star import on line {tree.line(star)} may rebind `{NAME}`")


def add(module: Module, first_use: int) -> list[Edit]:
    """Imports the runtime before the line `first_use`, and after every star import.

    Huawei's star import binds `npu_rnn` too, and any other may pass that on.
    """
    tree = module.tree
    imports = _module_level_imports(module)
    ours = [_top_level(tree, node) for node in imports if _is_ours(tree, node)]
    stars = [_top_level(tree, node) for node in module.names.star_imports]
    using = [statement for statement in tree.root.body if tree.line(statement) <= first_use][-1]

    def last_before_use(statements: list[cst.CSTNode]) -> cst.CSTNode | None:
        earlier = [node for node in statements if tree.span(node) < tree.span(using)]
        return max(earlier, key=tree.span, default=None)

    edits = []
    if last_before_use(stars + ours) not in ours:
        # As late as possible: it loads TensorFlow, and scripts set its environment first.
        anchor = last_before_use([_top_level(tree, node) for node in imports])
        edits.append(_after(tree, anchor) if anchor else _at_top(tree))
    last = max(stars + ours, key=tree.span, default=None)
    if last and last not in ours and tree.span(last) > tree.span(using):
        edits.append(_after(tree, last))
    return edits


def _module_level_imports(module: Module) -> list[cst.Import | cst.ImportFrom]:
    tree, scope = module.tree, module.names.scope
    imports: list[cst.Import | cst.ImportFrom] = [*tree.all(cst.Import), *tree.all(cst.ImportFrom)]
    return [node for node in imports if scope(node) is scope(tree.root)]


def _is_ours(tree: Tree, node: cst.Import | cst.ImportFrom) -> bool:
    is_unconditional = _top_level(tree, node) is tree.parent(node)
    return is_unconditional and (NAME, _PATH) in imported_names(node)


def _top_level(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    return [node, *tree.ancestors(node)][-2]


def _after(tree: Tree, statement: cst.CSTNode) -> Edit:
    end, newline = tree.lines(statement).end, tree.newline(statement)
    has_line_end = tree.text.endswith(newline, 0, end)
    return Edit(end, end, _IMPORT + newline if has_line_end else newline + _IMPORT)


def _at_top(tree: Tree) -> Edit:
    first = tree.root.body[0]
    if tree.root.get_docstring() is not None:
        return _after(tree, first)
    decorators = first.decorators if isinstance(first, cst.FunctionDef | cst.ClassDef) else ()
    start = tree.lines(decorators[0] if decorators else first).start
    return Edit(start, start, _IMPORT + tree.newline(first))
