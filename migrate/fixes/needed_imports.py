"""Chooses the names that fixes use for tfnpu and TensorFlow, and adds their imports."""

import itertools
from collections.abc import Iterator

import libcst as cst

from ..analysis import environment
from ..analysis.module import Module
from ..analysis.names import imported_names, module_of
from ..analysis.syntax import Tree
from ..base import known_names
from ..base.findings import Edit, Finding
from . import dead_code, editing

_ALIASES = {
    "npu_rnn": "tfnpu_rnn",
    "CudnnCompatibleGRUCell": "NpuCudnnCompatibleGRUCell",
    "tf": "tensorflow",
    "tfnpu": "tfnpu_runtime",
}
_ASCEND_ALIAS = "ascend_rnn"


def name_for(module: Module, wanted: str) -> str:
    """The name that a fix should write for `npu_rnn`, `CudnnCompatibleGRUCell`, `tfnpu` or `tf`.

    List `wanted` in the finding's `needs`, and `update` imports it under that name.
    """
    return module.cached(_choose_name, wanted)


def update(module: Module, applied: list[Finding]) -> list[Edit]:
    """The edits of the applied fixes, plus those that add needed imports and remove dead ones."""
    fixes = [edit for finding in applied for edit in finding.fix]
    edits = dead_code.remove(module, fixes) + fixes
    added: list[Edit] = []
    for wanted in sorted({name for finding in applied for name in finding.needs}):
        uses = [finding.line for finding in applied if wanted in finding.needs]
        first_use = min(uses)
        is_supplied = any(wanted in f.supplies and f.line < first_use for f in applied)
        if is_supplied or is_imported(module, wanted, first_use):
            continue
        line, earlier = import_line(module, wanted), _imports_before(module, first_use)
        late = environment.late_tensorflow_imports(module, earlier, uses, edits)
        if late and wanted != "tf":
            added += [editing.add_line_after(module.tree, each, line) for each in late]
        else:
            added += _insert(module, line, earlier, edits)
    return added + edits


def _path(module: Module, wanted: str) -> str:
    if wanted == "tf":
        return "tensorflow"
    if wanted == "tfnpu":
        return wanted
    if wanted == "npu_rnn" and module.options.target == "ascend":
        # Each of Huawei's adapters installs only its own package.
        sources = [module_of(node) for node in module.tree.all(cst.ImportFrom)]
        sources += [a.evaluated_name for node in module.tree.all(cst.Import) for a in node.names]
        on_tf2 = any(source.partition(".")[0] == "npu_device" for source in sources)
        return f"{known_names.ASCEND_PACKAGES[on_tf2]}.{known_names.ASCEND_RNN}"
    return f"tfnpu.{wanted}"


def _choose_name(module: Module, wanted: str) -> str:
    path = _path(module, wanted)
    return next(
        name
        for name in _candidates(module, wanted)
        if all(module.names.paths(use) == {path} for use in module.flow.occurrences(name))
    )


def _candidates(module: Module, wanted: str) -> Iterator[str]:
    if wanted in ("tf", "tfnpu") or not _star_may_run_late(module):
        yield wanted
    is_huaweis = wanted == "npu_rnn" and module.options.target == "ascend"
    alias = _ASCEND_ALIAS if is_huaweis else _ALIASES[wanted]
    yield alias
    yield from (f"{alias}_{number}" for number in itertools.count(2))


def _star_may_run_late(module: Module) -> bool:
    """Whether a star import could rebind a name after we import it; Huawei's binds `npu_rnn`."""
    tree, stars = module.tree, module.names.star_imports
    if not stars:
        return False
    if module.cell_starts and any(
        module_of(star) in known_names.ASCEND_STAR_IMPORTS for star in stars
    ):
        return module.options.target != "ascend"
    end = max(tree.span(_top_level(tree, star)).end for star in stars)
    if module.options.moves_dynamic_rnn and any(
        name.value in known_names.DYNAMIC_NAMES
        and tree.span(name).start < end
        and not isinstance(tree.parent(name), cst.ImportAlias)
        for name in tree.all(cst.Name)
    ):
        return True
    return any(
        tree.span(call).start < end
        and module.names.last_names(call.func) & known_names.REWRITTEN_NAMES
        for call in tree.all(cst.Call)
    )


def _imports_before(module: Module, line: int) -> list[cst.Import | cst.ImportFrom]:
    """The module's own imports that precede the top-level statement on `line`, in order."""
    tree, scope = module.tree, module.names.scope
    imports: list[cst.Import | cst.ImportFrom] = [*tree.all(cst.Import), *tree.all(cst.ImportFrom)]
    using = next((s for s in reversed(tree.root.body) if tree.line(s) <= line), tree.root.body[0])
    start = tree.span(using).start
    found = [n for n in imports if scope(n) is scope(tree.root) and tree.span(n).start < start]
    return sorted(found, key=tree.span)


def is_imported(module: Module, wanted: str, line: int) -> bool:
    name, path = name_for(module, wanted), _path(module, wanted)
    if wanted == "tf":
        # A second import could rebind `tf` from `compat.v1` to TensorFlow 2.
        top = module.names.scope(module.tree.root)
        return any(
            all(binding.scope is top for binding in module.names.bindings(use))
            for use in module.flow.occurrences(name)
        )
    for node in reversed(_imports_before(module, line)):
        always_runs = _top_level(module.tree, node) is module.tree.parent(node)
        if isinstance(node, cst.ImportFrom) and isinstance(node.names, cst.ImportStar):
            if always_runs and known_names.ascend_names(module_of(node)).get(name) == path:
                return True
            if name == wanted != "tfnpu":
                return False
        elif always_runs and name in dict(imported_names(node)):
            return True
    return False


def import_line(module: Module, wanted: str) -> str:
    return import_of(_path(module, wanted), name_for(module, wanted))


def import_of(path: str, name: str) -> str:
    if path == "tensorflow.compat.v1":
        return f"import {path} as {name}"
    package, _, member = path.rpartition(".")
    line = f"from {package} import {member}" if package else f"import {member}"
    return line if name == member else f"{line} as {name}"


def _insert(
    module: Module, line: str, earlier: list[cst.Import | cst.ImportFrom], edits: list[Edit]
) -> list[Edit]:
    """Inserts the import after the `earlier` ones.

    It goes as late as possible because it loads TensorFlow, and scripts set environment variables
    before that.
    """
    tree = module.tree
    anchor = _top_level(tree, earlier[-1]) if earlier else tree.root.body[0]
    newline = tree.newline(anchor)
    if not earlier and tree.root.get_docstring() is None:
        decorators = anchor.decorators if isinstance(anchor, cst.FunctionDef | cst.ClassDef) else ()
        start = tree.lines(decorators[0] if decorators else anchor).start
        return [Edit(start, start, line + newline)]

    # Insert before the newline, which may be the last character of a notebook cell.
    end = len(tree.text[: tree.lines(anchor).end].removesuffix(newline))
    for index, edit in enumerate(edits):
        if edit.start < end < edit.end:  # Another edit removes the anchor, so extend that edit.
            edits[index] = Edit(edit.start, edit.end, edit.text + line + newline)
            return []
    return [Edit(end, end, newline + line)]


def _top_level(tree: Tree, node: cst.CSTNode) -> cst.CSTNode:
    return [node, *tree.ancestors(node)][-2]
