"""The project's import graph: which files import which, and the names that they use."""

import ast
import os
import re
import symtable
import sys
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath

from ..base import known_names

Parts = tuple[str, ...]
# These are two patterns because one that starts with a plain word is much faster to search for.
_IMPORT = re.compile(r"import[ \t]*(\([^)]*|[ \t*](?:\\\s+|[\w., \t*])*)")
_FROM = re.compile(r"from[ \t]+(\.*)[ \t]*([\w.]*)(?:[ \t]|\\\s+)*")
_MEMBER = re.compile(r"\b(\w+)[\s\\]*\.(?=[\s\\]*(\w+))")


@dataclass(frozen=True)
class Import:
    module: Parts
    names: frozenset[str]
    is_star: bool = False


class ImportGraph:
    def __init__(self, imports: Mapping[str, Sequence[Import]]) -> None:
        """Takes the imports of every file in the run."""
        self._modules = {path: _module_parts(path) for path in imports}
        scripts = (path for path in imports if not path.lower().endswith(".ipynb"))
        self._paths = {self._modules[path]: path for path in scripts}
        self._below: dict[tuple[Parts, str], list[str]] = defaultdict(list)
        for module, path in self._paths.items():
            for length in range(len(module) + 1):
                self._below[module[:length], module[-1]].append(path)
        self._names = Counter(module[-1] for module in self._paths)
        self._links = [
            (importer, each, self.nearest_files(importer, each.module))
            for importer in imports
            for each in imports[importer]
        ]

    def names_taken(self) -> dict[str, frozenset[str]]:
        """For each file that is imported by another, the names that its importers may use."""
        taken: dict[str, frozenset[str]] = defaultdict(frozenset)
        for _, each, paths in self._links:
            for path in paths:
                if path not in taken or not each.names <= taken[path]:
                    taken[path] |= each.names
        # A star import also re-exports names to the importer's own importers.
        stars = [(a, b) for a, each, paths in self._links if each.is_star for b in paths]
        while growing := [(a, b) for a, b in stars if a in taken and not taken[a] <= taken[b]]:
            for importer, path in growing:
                taken[path] |= taken[importer]
        return dict(taken)

    def files_loaded(self) -> dict[str, list[str]]:
        """The files that each one's imports load, with the `__init__.py` of their packages."""
        loaded: dict[str, dict[str, None]] = defaultdict(dict)
        for importer, each, paths in self._links:
            for path in self.files_named(importer, each.module) if paths else ():
                module = self._modules[path]
                packages = (module[:-up] for up in range(1, len(each.module)))
                found = (path, *filter(None, map(self._paths.get, packages)))
                loaded[importer] |= dict.fromkeys(p for p in found if p != importer)
        return {importer: list(paths) for importer, paths in loaded.items()}

    def files_named(self, importer: str, module: Parts) -> list[str]:
        """The files that an import loads. There are several if that depends on `sys.path`.

        A file that is not beside or above its importer counts only if no other has its name, and
        no library. Otherwise, unrelated projects in one folder would seem to be one.
        """
        here, found = PurePath(os.path.abspath(importer)).parts, []
        for length in reversed(range(len(here))) if module[-1] in self._names else ():
            path = self._paths.get((*here[:length], *module), importer)
            # A package's folder is on `sys.path` only if a script is run from inside it.
            is_package = here[:length] in self._paths
            if path != importer and not (is_package and is_library(module[0])):
                found.append(path)
                if not is_package:
                    break
        if found or is_library(module[0]):
            return found
        nearest = self.nearest_files(importer, module)
        return nearest if len(nearest) == 1 else []

    def has_several(self, name: str) -> bool:
        """Whether more than one module, in any package, has this last name."""
        return self._names[name] > 1

    def importers_of_own(self, package: str) -> set[str]:
        """The files that get a package of this name from the project, not from a library."""
        return {
            importer
            for importer, each, paths in self._links
            if each.module[0] == package
            and any(self._is_in_reach(importer, each, path) for path in paths)
        }

    def _is_in_reach(self, importer: str, imported: Import, path: str) -> bool:
        root = self._modules[path][: -len(imported.module)]
        return self._modules[importer][: len(root)] == root

    def nearest_files(self, importer: str, module: Parts) -> list[str]:
        """The files that an import may refer to.

        `sys.path` is unknown, so of the files with that module name, this picks those nearest to
        the importer.
        """
        here = self._modules[importer]
        for length in reversed(range(len(here))) if module[-1] in self._names else ():
            if found := [
                path
                for path in self._below.get((here[:length], module[-1]), ())
                if self._modules[path][-len(module) :] == module and path != importer
            ]:
                return found
        return []


def is_library(package: str) -> bool:
    return (
        package in sys.stdlib_module_names
        or package in known_names.PLAIN_LIBRARIES
        or known_names.loads_tensorflow(package)
    )


def _module_parts(path: str) -> Parts:
    parts = PurePath(os.path.splitext(os.path.abspath(path))[0]).parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def module_named(path: str, level: int, name: str | None) -> Parts:
    """The module of a `from` import. A relative one starts at the root of the file system."""
    folders = PurePath(os.path.abspath(path)).parts[:-level] if level else ()
    return (*folders, *(name.split(".") if name else ()))


def imports_in_text(path: str, code: str) -> list[Import]:
    """The modules that the code may import, found without parsing it. The names are left out."""
    modules: list[Parts] = []
    for found in _IMPORT.finditer(code):
        start = code.rfind("from ", max(0, found.start() - 200), found.start())
        source = _FROM.fullmatch(code, start, found.start()) if start >= 0 else None
        package = module_named(path, len(source[1]), source[2]) if source else ()
        modules += [package] if package else []
        for member in re.sub(r"#.*|[(\\*]", "", found[1]).split(","):
            modules += [(*package, *name.split(".")) for name in member.split()[:1]]
    return [Import(module, frozenset()) for module in dict.fromkeys(modules)]


def words_imported(code: str) -> set[str]:
    """The words that follow an `import` in the code. Any name that one binds is among them."""
    return {word for names in _IMPORT.findall(code) for word in re.findall(r"\w+|\*", names)}


def imports_in(path: str, code: str, tree: ast.Module) -> list[Import]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(_imports(path, code, tree))


def _imports(path: str, code: str, tree: ast.Module) -> Iterator[Import]:
    # A search of the text is much faster than a walk of the tree, and at worst finds too many.
    members = defaultdict(set)
    for owner, member in _MEMBER.findall(code):
        members[owner].add(member)

    def whole(package: Parts, alias: ast.alias) -> Import:
        module = (*package, *alias.name.split("."))
        return Import(module, frozenset(members[alias.asname or module[-1]]))

    # A file with its own star import of Huawei's does not need those names from another file.
    has_own_star = any(map(_is_ascend_star, tree.body))
    for node in statements(tree):
        if isinstance(node, ast.Import):
            yield from (whole((), alias) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            if not (module := module_named(path, node.level, node.module)):
                continue
            if node.names[0].name != "*":
                yield Import(module, frozenset(alias.name for alias in node.names))
                yield from (whole(module, alias) for alias in node.names)
            elif has_own_star:
                yield Import(module, frozenset())
            elif module[0] not in known_names.ADAPTERS:
                yield Import(module, _free_names(code), is_star=True)


def statements(tree: ast.Module) -> list[ast.AST]:
    """The statements and clauses at every depth, found without a look at any expression."""
    found: list[ast.AST] = [tree]
    for node in found:
        for block in ("body", "orelse", "finalbody", "handlers", "cases"):
            found += getattr(node, block, ())
    return found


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
