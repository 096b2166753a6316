"""Finds the other files that an import may load, depending on `sys.path`.

That path starts with the folder of the script that was run, and the code may add more. Since the
order is unknown, a module stands for all the files of its name in those folders.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from .import_graph import ImportGraph, Parts, is_library

_CHANGES_THE_PATH = re.compile(r"sys\.path\b|from sys import|addsitedir")
_END_OF_A_STRING = re.compile(r"""['"/\\]([\w.-]+)[/\\]*['"]""")


class SearchPath:
    def __init__(
        self, texts: Mapping[str, str], graph: ImportGraph, loaded: Mapping[str, Sequence[str]]
    ) -> None:
        self._texts, self._graph, self._loaded = texts, graph, loaded
        self._folders = {part for path in texts for part in path.split(os.sep)[:-1]}
        self._named_folders = cache(self._read_folders)

    def added(self, files: Iterable[str], module: Parts) -> list[str]:
        """The module's files in the folders that these files, or their imports, may add."""
        if not self._is_contested(module):
            return []
        running = {other for each in files for other in (each, *self._loaded.get(each, ()))}
        return [
            path
            for each in sorted(running)
            for folder in self._named_folders(each)
            for path in self._graph.nearest_files(each, (folder, *module))
        ]

    def beside(self, scripts: Iterable[str], module: Parts) -> list[str]:
        """The module's files in the folders of these scripts."""
        folders = map(os.path.dirname, scripts if self._is_contested(module) else ())
        stems = (os.path.join(folder, *module) for folder in folders)
        paths = (p for stem in stems for p in (f"{stem}.py", os.path.join(stem, "__init__.py")))
        return [path for path in paths if path in self._texts]

    def _is_contested(self, module: Parts) -> bool:
        is_relative = os.path.isabs(module[0])
        return self._graph.has_several(module[-1]) and not (is_relative or is_library(module[0]))

    def _read_folders(self, path: str) -> list[str]:
        """The folders that a file's strings name, if it has to do with `sys.path` at all."""
        text = self._texts[path]
        words = _END_OF_A_STRING.findall(text) if _CHANGES_THE_PATH.search(text) else ()
        return sorted(self._folders.intersection(words))
