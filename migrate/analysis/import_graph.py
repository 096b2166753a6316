"""The project's import graph: which files import which, and the names that they use."""

import ast
import os
import symtable
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from ..base import known_names, limits
from ..base.errors import FileError
from ..sources.encoding import Source
from ..sources.notebooks import Notebook
from ..sources.tokens import check_syntax

_Parts = tuple[str, ...]


@dataclass(frozen=True)
class _Import:
    importer: str
    module: _Parts
    names: frozenset[str]
    is_star: bool = False


class ImportGraph:
    def __init__(self) -> None:
        self._by_name: dict[str, list[tuple[_Parts, str]]] = defaultdict(list)
        self._imports: list[_Import] = []

    def add(self, path: str, data: bytes) -> None:
        module = _module_parts(path)
        self._by_name[module[-1]].append((module, path))
        try:
            if path.lower().endswith(".ipynb"):
                code = Notebook(Source.decode_json(data).text).code
            else:
                code = Source.decode(data).text
            limits.check_code_size(code)
            check_syntax(code)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                self._imports += _imports(path, code)
        except (FileError, SyntaxError):
            pass  # A file that does not parse cannot run, so it imports nothing.

    def names_taken(self) -> dict[str, frozenset[str]]:
        """For each file that is imported by another, the names that its importers may use."""
        links = [(each, path) for each in self._imports for path in self._files_of(each)]
        taken: dict[str, frozenset[str]] = defaultdict(frozenset)
        for each, path in links:
            taken[path] |= each.names
        # A star import also re-exports names to the importer's own importers.
        stars = [(each.importer, path) for each, path in links if each.is_star]
        while growing := [(a, b) for a, b in stars if a in taken and not taken[a] <= taken[b]]:
            for importer, path in growing:
                taken[path] |= taken[importer]
        return dict(taken)

    def _files_of(self, imported: _Import) -> list[str]:
        """The files that an import may refer to.

        `sys.path` is unknown, so of the files with that module name, this picks those nearest to
        the importer.
        """
        here = _module_parts(imported.importer)
        nearness = {
            path: _shared_length(here, module)
            for module, path in self._by_name.get(imported.module[-1], ())
            if module[-len(imported.module) :] == imported.module and path != imported.importer
        }
        nearest = max(nearness.values(), default=0)
        return [path for path, shared in nearness.items() if shared == nearest]


def _shared_length(first: _Parts, second: _Parts) -> int:
    return sum(first[:length] == second[:length] for length in range(1, len(first)))


def _module_parts(path: str) -> _Parts:
    parts = PurePath(os.path.splitext(os.path.abspath(path))[0]).parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def _imports(path: str, code: str) -> Iterator[_Import]:
    tree = ast.parse(code)
    nodes = list(ast.walk(tree))
    members = defaultdict(set)
    for node in nodes:
        match node:
            case ast.Attribute(value=ast.Name(id=owner) | ast.Attribute(attr=owner)):
                members[owner].add(node.attr)

    def whole(package: _Parts, alias: ast.alias) -> _Import:
        module = (*package, *alias.name.split("."))
        return _Import(path, module, frozenset(members[alias.asname or module[-1]]))

    # A file with its own star import of Huawei's does not need those names from another file.
    has_own_star = any(map(_is_ascend_star, tree.body))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (whole((), alias) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            folders = PurePath(os.path.abspath(path)).parts[: -node.level] if node.level else ()
            module = (*folders, *(node.module.split(".") if node.module else ()))
            if not module:
                continue
            if node.names[0].name != "*":
                yield _Import(path, module, frozenset(alias.name for alias in node.names))
                yield from (whole(module, alias) for alias in node.names)
            elif has_own_star:
                yield _Import(path, module, frozenset())
            else:
                yield _Import(path, module, _free_names(code), is_star=True)


def _is_ascend_star(node: ast.stmt) -> bool:
    return (
        isinstance(node, ast.ImportFrom)
        and node.module in known_names.ASCEND_STAR_IMPORTS
        and node.names[0].name == "*"
    )


def _free_names(code: str) -> frozenset[str]:
    """The globals that the code reads and does not bind."""
    top = symtable.symtable(code, "", "exec")
    tables, read = [top], set()
    for table in tables:
        tables += table.get_children()
        read |= {s.get_name() for s in table.get_symbols() if s.is_referenced() and s.is_global()}
    bound = {s.get_name() for s in top.get_symbols() if s.is_assigned() or s.is_imported()}
    # A star import may replace the file's own `tf` with `compat.v1`.
    return frozenset(read - (bound - {"tf"}))
