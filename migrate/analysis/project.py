"""A project's modules, and what each imported name stands for, through packages and re-exports."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from ..base import limits
from ..base.errors import FileError
from ..base.project_facts import Global
from . import import_graph
from .import_graph import Parts
from .search_path import SearchPath
from .summary import Statement, Summary


class Package(NamedTuple):
    """The module that `importer` gets under `name`. A folder with no `__init__.py` has no file."""

    importer: str
    name: Parts
    file: str | None


class Outside(NamedTuple):
    """Something that the project does not define."""

    path: str
    is_reexported: bool = False


Value = Global | Package | Outside


class Project:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """Takes each file's code by its absolute path. A file is parsed only once it matters."""
        self.texts = texts
        imports = {path: import_graph.imports_in_text(path, text) for path, text in texts.items()}
        self._graph = import_graph.ImportGraph(imports)
        nearest = self._graph.files_loaded()
        self._search_path = SearchPath(texts, self._graph, nearest)
        self.loaded: dict[str, list[str]] = {}
        self.importers: dict[str, list[str]] = defaultdict(list)
        for importer, each in imports.items():
            added = (p for one in each for p in self._search_path.added([importer], one.module))
            self.loaded[importer] = list(dict.fromkeys((*nearest.get(importer, ()), *added)))
            for path in self.loaded[importer]:
                self.importers[path].append(importer)
        self._folders = {part for path in texts for part in path.split(os.sep)[:-1]}
        self._global = cache(lambda path, name: self._look_up(path, name, set()))
        self._files_named = cache(self._find_files)
        self.with_importers = cache(lambda path: closure([path], self.importers.__getitem__))
        """The file, and then all that import it, directly or not."""
        self.summary = cache(self._summarise)
        self.meanings = cache(self._meanings)

    def _summarise(self, path: str) -> Summary | None:
        try:
            limits.check_code_size(self.texts[path])
            return Summary(path, self.texts[path])
        except FileError:
            return None

    def _meanings(self, path: str, name: Parts) -> list[tuple[Parts, Value]]:
        """What a dotted name may stand for in a file, each with the parts that lead there."""
        found: list[tuple[Parts, Value]] = []
        values = self._global(path, name[0])
        for length in range(1, len(name)):
            found += [(name[:length], v) for v in values if not isinstance(v, Package)]
            packages = [v for v in values if isinstance(v, Package)]
            values = [
                member for each in packages for member in self._member(each, name[length], set())
            ]
        return found + [(name, value) for value in values]

    def needs(self, path: str, statement: Statement) -> list[Value]:
        return [value for name in statement.reads for _, value in self.meanings(path, name)]

    def members(self, path: str) -> list[Value]:
        """What a module defines, and what it takes from other modules."""
        summaries = filter(None, map(self.summary, closure([path], self._starred)))
        names = {name for each in summaries for name in (*each.defined, *each.imports)}
        return [value for name in sorted(names) for value in self._global(path, name)]

    def _starred(self, path: str) -> list[str]:
        stars = summary.stars if (summary := self.summary(path)) else ()
        return [file for module in stars for file in self._files_named(path, module)]

    def _look_up(self, path: str, name: str, seen: set[Global]) -> list[Value]:
        summary, wanted = self.summary(path), Global(path, name)
        if summary is None or wanted in seen:  # Imports may form a cycle.
            return []
        seen.add(wanted)
        values: list[Value] = [wanted] if name in summary.defined else []
        for module, member in summary.imports.get(name, ()):
            for value in self._module(path, module):
                values += self._member(value, member, seen) if member else [value]
        for module in summary.stars:
            for file in self._files_named(path, module):
                values += self._exported(file, name, seen)
        return list(dict.fromkeys(values))

    def _exported(self, path: str, name: str, seen: set[Global]) -> list[Value]:
        values = self._look_up(path, name, seen)
        return [Outside(v.path, True) if isinstance(v, Outside) else v for v in values]

    def _find_files(self, importer: str, module: Parts) -> list[str]:
        users = self.with_importers(importer)
        scripts = (each for each in users if not self.importers[each])
        others = self._search_path.added(users, module) + self._search_path.beside(scripts, module)
        found = dict.fromkeys((*self._graph.files_named(importer, module), *others))
        return [path for path in found if path != importer]

    def _module(self, importer: str, name: Parts) -> list[Package | Outside]:
        if files := self._files_named(importer, name):
            return [Package(importer, name, file) for file in files]
        if name[-1] in self._folders and not import_graph.is_library(name[0]):
            return [Package(importer, name, None)]
        return [Outside(".".join(name[-2:] if os.path.isabs(name[0]) else name))]

    def _member(self, owner: Package | Outside, name: str, seen: set[Global]) -> list[Value]:
        if isinstance(owner, Outside):
            return [owner._replace(path=f"{owner.path}.{name}")]
        values = self._exported(owner.file, name, seen) if owner.file else []
        return values or [*self._module(owner.importer, (*owner.name, name))]


def closure(starts: Iterable[str], onward: Callable[[str], Iterable[str]]) -> list[str]:
    found = dict.fromkeys(starts)
    pending = list(found)
    for each in pending:
        new = [other for other in onward(each) if other not in found]
        found |= dict.fromkeys(new)
        pending += new
    return list(found)
