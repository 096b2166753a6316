"""Picks the code in a project's other files that bears on one file's loops.

That is the files that use the loops, the scripts that load a stored graph, and every definition
that those or the file itself need.
"""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Callable, Container, Iterable

from ..base import known_names
from ..base.project_facts import Excerpt, Global, Links, Relatives
from . import import_graph, libraries
from .project import Outside, Package, Project, Value, closure
from .summary import Statement, Summary

# Such a script may work on the file's graph without importing the file.
_LOADS_A_GRAPH = re.compile(
    r"from_frozen_graph|from_saved_model|import_meta_graph|import_graph_def|GraphDef\(|import_module"
    r"|saved_model\.(loader\.)?load|from_tensorflow_frozen_model|tf_model_path"
)
_LOOPS = frozenset({*known_names.COPIED_LOOPS, *known_names.DYNAMIC_NAMES, "npu_dynamic_rnn"})
_PARTS_OF_A_LOOP = _LOOPS.union(libraries.STEP_METHODS, libraries.CELL_MEMBERS)
_ASSIGNS_A_MEMBER = re.compile(r"\n[ \t]*(\w+)\.[\w.]+[ \t]*[-+*/]?=(?!=)")
_SETS_A_MEMBER = re.compile(r"setattr\(\s*(\w+)")
_SETS_A_GETTER = "set_custom_getter"


def find(project: Project, path: str, home: str, shown: Callable[[str], str]) -> Relatives | None:
    """Returns None if the file does not parse.

    Args:
        home: The folder in which a script that loads a graph is taken to load this file's.
        shown: Gives the name of a file in messages.
    """
    if (own := project.summary(path)) is None:
        return None
    importers = project.with_importers(path)
    users = _users(project, importers)
    folders = tuple(os.path.join(each, "") for each in (home, *map(os.path.dirname, users)))
    loaders = [
        other
        for other, text in project.texts.items()
        if other.startswith(folders) and other not in users and _LOADS_A_GRAPH.search(text)
    ]

    kept = _with_needs(project, [path, *users])
    for other in loaders:
        kept[other] = _statements(project, other)
    excerpts = []
    for other in sorted(kept.keys() - {path}):
        if summary := project.summary(other):
            text, lines = summary.excerpt(kept[other])
            links = _links(project, other, kept[other])
            excerpts.append(Excerpt(other, shown(other), text, lines, links))
    return Relatives(
        path,
        _links(project, path, own.statements),
        tuple(excerpts),
        tuple(shown(each) for each in (*importers, *loaders) if not project.summary(each)),
        _dead_copies(project, importers),
    )


def _statements(project: Project, path: str) -> list[Statement]:
    summary = project.summary(path)
    return summary.statements if summary else []


def _users(project: Project, importers: list[str]) -> list[str]:
    """The files whose code may lead to a loop in the first of them, which all the others import."""
    readers: dict[Global | str, list[tuple[str, Statement]]] = defaultdict(list)
    for path in importers:
        for statement in _statements(project, path):
            for value in project.needs(path, statement):
                # A module that is passed around gives access to all that it holds.
                if isinstance(value, Package) and value.file:
                    readers[value.file].append((path, statement))
                elif isinstance(value, Global):
                    readers[value].append((path, statement))

    own = importers[0]
    pending = [
        (own, each) for each in _statements(project, own) if _names_a_loop(project, own, each)
    ]
    seen, users = set(), {own: None}
    while pending:
        path, statement = pending.pop()
        if statement not in seen:
            seen.add(statement)
            users[path] = None
            pending += readers.pop(path, ())
            for name in statement.shapes:
                pending += readers.pop(Global(path, name), ())
            for importer in project.importers.get(path, ()) if statement.runs_on_import else ():
                pending += [(importer, each) for each in _statements(project, importer)]
    return list(users)


def _names_a_loop(project: Project, path: str, statement: Statement) -> bool:
    outside = (value for value in project.needs(path, statement) if isinstance(value, Outside))
    names = [name[-1] for name in statement.reads] + [v.path.split(".")[-1] for v in outside]
    return not _LOOPS.isdisjoint(names)


def _with_needs(project: Project, whole: list[str]) -> dict[str, list[Statement]]:
    """The statements of these files, and those of other files that they need."""
    kept: dict[str, list[Statement]] = defaultdict(list)
    pending = [(path, each) for path in whole for each in _statements(project, path)]
    loaded = dict.fromkeys(closure(whole, project.loaded.__getitem__))
    patches = _patches(project, loaded)
    pending += patches[None]
    seen: set[Statement | Global] = set()
    while pending:
        path, statement = pending.pop()
        if statement in seen:
            continue
        seen.add(statement)
        kept[path].append(statement)
        own = (Global(path, name[0]) for name in statement.reads)  # These may be imports.
        needs = project.needs(path, statement)
        needed = _followed(project, (*own, *needs, *_members(project, needs)))
        for each in sorted(needed.difference(seen)):
            seen.add(each)
            pending += patches[each]
            if summary := project.summary(each.file):
                pending += [(each.file, other) for other in summary.shaping.get(each.name, ())]
                pending += _fillers(project, each, summary, loaded)
    return kept


def _members(project: Project, values: list[Value]) -> list[Value]:
    """All that the modules among the values hold, since `getattr` may take any of it."""
    return [
        member
        for value in values
        if isinstance(value, Package) and value.file
        for member in project.members(value.file)
    ]


def _patches(
    project: Project, paths: Iterable[str]
) -> dict[Global | None, list[tuple[str, Statement]]]:
    """The statements that change another module, as `helpers.AXIS = 1` does, by what they change.

    None stands for TensorFlow's loops, cells and variable getter.
    """
    found = defaultdict(list)
    for path in paths:
        text = project.texts[path]
        owners = set(_ASSIGNS_A_MEMBER.findall(text) + _SETS_A_MEMBER.findall(text)) - {"self"}
        imported = import_graph.words_imported(text) if owners else set()
        if not (owners & imported or "*" in imported or _SETS_A_GETTER in text):
            continue
        for statement in (each for each in _statements(project, path) if not each.is_for_scripts):
            changed: list[Global | None] = []
            if _SETS_A_GETTER in text and _sets_a_getter(statement):
                changed.append(None)
            for name in sorted(statement.assigns):
                for _, value in project.meanings(path, name):
                    if isinstance(value, Global) and value.file != path:
                        changed.append(value)
                    elif isinstance(value, Outside) and name[-1] in _PARTS_OF_A_LOOP:
                        changed.append(None)
            if ("setattr",) in statement.reads and statement.runs_on_import:
                changed += _followed(project, _members(project, project.needs(path, statement)))
            for each in changed:
                found[each].append((path, statement))
    return found


def _sets_a_getter(statement: Statement) -> bool:
    """Whether it does so on import. A function that does so counts only if something needs it."""
    nodes = ast.walk(statement.node) if statement.runs_on_import else ()
    return any(isinstance(node, ast.Attribute) and node.attr == _SETS_A_GETTER for node in nodes)


def _fillers(
    project: Project, table: Global, summary: Summary, loaded: Container[str]
) -> list[tuple[str, Statement]]:
    """The statements that may change a variable, such as a table of cells, on import.

    A plain table may also be filled by a plug-in, which no file is seen to load.
    """
    if not summary.is_variable(table.name):
        return []
    is_table = summary.is_table(table.name)
    nodes = (statement.node for statement in summary.shaping[table.name])
    adders = {Global(table.file, node.name) for node in nodes if isinstance(node, ast.FunctionDef)}
    return [
        (path, statement)
        for path in project.with_importers(table.file)
        if is_table or path in loaded
        if any(each.name in project.texts[path] for each in (table, *adders))
        for statement in _statements(project, path)
        if statement.runs_on_import or getattr(statement.node, "decorator_list", None)
        for name in statement.reads
        for _, value in project.meanings(path, name)
        if value in adders
        or (value == table and (name[0] in statement.shapes or name in statement.decorators))
    ]


def _followed(project: Project, values: Iterable[Value]) -> set[Global]:
    """The project's own definitions. Copies of TensorFlow's have too many effects to judge."""
    return {
        value
        for value in values
        if isinstance(value, Global)
        and (summary := project.summary(value.file))
        and not summary.is_tensorflows(value.name)
    }


def _links(project: Project, path: str, statements: list[Statement]) -> Links:
    meanings = defaultdict(set)
    for name in {name for statement in statements for name in statement.reads}:
        for parts, value in project.meanings(path, name):
            if value != Global(path, name[0]) and not isinstance(value, Package):
                meanings[".".join(parts)].add(value)
    links: dict[str, tuple[Global | str, ...]] = {}
    for dotted, values in meanings.items():
        inside = sorted(_followed(project, values))
        outside = [value for value in values if isinstance(value, Outside)]
        if inside or any(value.is_reexported for value in outside):
            copies = [v for v in values if isinstance(v, Global) and v not in inside]
            paths = [v.path for v in outside] + [f"copied.{v.name}" for v in copies]
            links[dotted] = (*inside, *sorted(paths))
    return links


def _dead_copies(project: Project, importers: list[str]) -> frozenset[str]:
    """The first file's copies of TensorFlow's loops, if they are not in use.

    Another file's call of `static_rnn` is no use, since it gets a finding of its own.
    """
    own, reported = importers[0], {rnn.name for rnn in known_names.UNROLLED}
    summary = project.summary(own)
    copies = known_names.COPIED_LOOPS & summary.defined if summary else frozenset()
    used_by: dict[str, set[str]] = defaultdict(set)  # The empty name stands for all other code.
    for path in importers if copies else ():
        for statement in _statements(project, path):
            user = min(statement.shapes & copies, default="") if path == own else ""
            for name in statement.reads:
                is_call = path != own and name not in statement.passes
                for _, value in project.meanings(path, name):
                    if isinstance(value, Global) and value.file == own:
                        used_by[user] |= {value.name} - (reported if is_call else set())
    return copies - set(closure([""], lambda user: used_by[user] & copies))
