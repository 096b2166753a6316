"""Proves from Python's own syntax tree that the `--place-devices` rules have nothing to report.

That spares libcst's tree, which is far slower to build, for library files and for most files once
they are rewritten. Any doubt is left to the rules.
"""

import ast
import re
from collections.abc import Iterable, Iterator

from ..analysis import import_graph
from ..base.project_facts import ProjectFacts
from . import adapter, sessions, start_up

_BARE_TFNPU = re.compile(r"tfnpu\b(?!\.)")


def is_settled(text: str, tree: ast.Module, is_notebook: bool, facts: ProjectFacts) -> bool:
    packages = {name.partition(".")[0] for name in _modules_imported(tree)}
    if any(map(adapter.is_huaweis, packages)):
        return False
    has_tfnpu = _is_tfnpu_ours(text, tree)
    if sessions.MAKER_NAME.search(text) and not _are_sessions_placed(tree, has_tfnpu):
        return False
    if not any(map(start_up.FRAMEWORK.match, packages)):
        return True
    if not (is_notebook or "__main__" in text or (not facts.is_imported and _may_work(tree))):
        return True
    return has_tfnpu and any(_is_ours(node, *start_up.PLACERS) for node in ast.walk(tree))


def _modules_imported(tree: ast.Module) -> Iterator[str]:
    for node in import_graph.statements(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module


def _is_tfnpu_ours(text: str, tree: ast.Module) -> bool:
    """Whether the top level imports `tfnpu`, and nothing else can bind that name."""
    imports = (node for node in tree.body if isinstance(node, ast.Import))
    count = sum(a.name == "tfnpu" and not a.asname for node in imports for a in node.names)
    # The package's name in `from tfnpu import contrib` binds nothing.
    sources = sum(isinstance(node, ast.ImportFrom) and node.module == "tfnpu" for node in tree.body)
    return count > 0 and count + sources == len(_BARE_TFNPU.findall(text))


def _are_sessions_placed(tree: ast.Module, has_tfnpu: bool) -> bool:
    """Whether a session maker is named only in calls whose config needs no change.

    Even an alias spells the maker's name out once, as an attribute or in an import.
    """
    calls: dict[ast.expr, ast.Call] = {}
    for node in ast.walk(tree):  # A call comes before its function.
        if isinstance(node, ast.Call):
            calls[node.func] = node
        elif isinstance(node, ast.keyword) and node.arg == "session_config":  # As in `replace`.
            if not (has_tfnpu and _is_ours(node.value, "session_config")):
                return False
        elif isinstance(node, ast.Attribute) and sessions.MAKER_NAME.fullmatch(node.attr):
            maker = sessions.maker_named(node.attr)
            if node not in calls or not _has_config(calls[node], maker, has_tfnpu):
                return False
        elif isinstance(node, ast.Import | ast.ImportFrom):
            paths = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            if any(map(sessions.MAKER_NAME.fullmatch, ".".join(paths).split("."))):
                return False
    return True


def _has_config(call: ast.Call, maker: sessions.SessionMaker, has_tfnpu: bool) -> bool:
    config = next((each.value for each in call.keywords if each.arg == maker.keyword), None)
    if config is None or call.args[1:]:  # No maker takes its config as the first argument.
        return False
    if maker.takes_run_config:
        return not isinstance(config, ast.Constant)
    return has_tfnpu and _is_ours(config, "session_config")


def _is_ours(node: ast.AST, *functions: str) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name(id="tfnpu"), attr=name)):
            return name in functions
    return False


def _may_work(tree: ast.Module) -> bool:
    """Whether a call outside the functions' bodies has the name of one that marks a script."""
    return any(
        getattr(node.func, "attr", "") in start_up.WORK_METHODS
        or getattr(node.func, "id", "") in start_up.WORK_FUNCTIONS
        for node in _outside_functions(tree)
        if isinstance(node, ast.Call)
    )


def _outside_functions(tree: ast.Module) -> Iterable[ast.AST]:
    nodes: list[ast.AST] = [tree]
    for node in nodes:
        children = ast.iter_child_nodes(node)
        is_function = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
        nodes += (each for each in children if not (is_function and isinstance(each, ast.stmt)))
    return nodes
