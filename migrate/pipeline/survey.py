"""The first look at a file, for the rules that need to know the whole project."""

import contextlib
import functools
import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..analysis import import_graph, relatives
from ..analysis.project import Project
from ..base import known_names, limits
from ..base.errors import FileError
from ..base.options import Options
from ..base.project_facts import ProjectFacts, Relatives
from ..sources import tokens
from ..sources.encoding import Source
from ..sources.notebooks import Notebook
from ..upgrade import project, signs
from ..upgrade.signs import Sign, Signs
from ..upgrade.symbols import Symbols


@dataclass(frozen=True)
class Survey:
    imports: list[import_graph.Import] = field(default_factory=list)
    signs: Signs = field(default_factory=Signs)


def survey(path: str, data: bytes, options: Options) -> Survey:
    try:
        code = _code(path, data)
        limits.check_code_size(code)
        tree = tokens.parse(code)
        imports = import_graph.imports_in(path, code, tree)
        found = Signs()
        if options.moves_to_tf2 and known_names.may_load_tensorflow(code):
            with limits.room_to_recurse():
                found = signs.read(Symbols(tree))
        found.is_script = "__main__" in code
        return Survey(imports, found)
    except (FileError, SyntaxError):
        return Survey()  # A file that does not parse cannot run, so it imports nothing.


def facts_for_each(surveys: Mapping[str, Survey], options: Options) -> dict[str, ProjectFacts]:
    """What the rest of the project means for each file."""
    graph = import_graph.ImportGraph({path: each.imports for path, each in surveys.items()})
    taken, roles = graph.names_taken(), {}
    if options.moves_to_tf2:
        found = {path: each.signs for path, each in surveys.items()}
        for path in graph.importers_of_own("keras"):
            found[path].found.setdefault(Sign.NEEDS_ITS_KERAS, "the project's own keras")
        roles = project.roles(found, graph.files_loaded(), taken)
    return {path: ProjectFacts(taken.get(path), roles.get(path)) for path in surveys}


def relate(
    contents: Mapping[str, bytes], members: Mapping[str, tuple[str, str]]
) -> dict[str, Relatives]:
    """Finds the relatives of some of a project's files.

    Args:
        contents: Every file of the project, by its absolute path.
        members: By the name that the user knows it under, each file's path and its home folder.
    """
    texts = {}
    for path, data in contents.items():
        with contextlib.suppress(FileError):
            texts[path] = _code(path, data)
    whole, found = Project(texts), {}
    for name, (path, home) in members.items():
        shown = functools.partial(_beside, name, path)
        if path in texts and (each := relatives.find(whole, path, home, shown)):
            found[name] = each
    return found


def _beside(name: str, path: str, other: str) -> str:
    """The name of the `other` file, if the one at `path` is called `name`."""
    way = os.path.relpath(other, os.path.dirname(path))
    return os.path.normpath(os.path.join(os.path.dirname(name), way))


def _code(path: str, data: bytes) -> str:
    if path.lower().endswith(".ipynb"):
        return Notebook(Source.decode_json(data).text).code
    return Source.decode(data).text
