"""Removes the imports and aliases that a rewrite made unused. Other unused code stays."""

import bisect
import re

import libcst as cst

from ..analysis.module import Module
from ..analysis.names import imported_names
from ..base import known_names
from ..base.findings import Edit
from . import editing

_WORD = re.compile(r"\w+")
_VARIABLE = re.compile(r"(?<![.\w])\w+")


def remove(module: Module, fixes: list[Edit]) -> list[Edit]:
    aliases = _remove_aliases(module, _dead_names(module, fixes))
    dead = _dead_names(module, fixes + aliases)
    imports: list[cst.Import | cst.ImportFrom] = [
        *module.tree.all(cst.Import),
        *module.tree.all(cst.ImportFrom),
    ]
    return aliases + [edit for node in imports for edit in _remove_imported(module, node, dead)]


def _dead_names(module: Module, edits: list[Edit]) -> set[str]:
    """The names that were read before the edits, and are read nowhere afterwards."""
    tree = module.tree
    replaced = sorted((edit.start, edit.end) for edit in edits if edit.start < edit.end)
    written = {word for edit in edits for word in _VARIABLE.findall(edit.text.partition("#")[0])}
    quoted = {string.raw_value for string in tree.all(cst.SimpleString)}  # As in `__all__`.

    def is_replaced(name: cst.Name) -> bool:
        start = tree.span(name).start
        index = bisect.bisect_right(replaced, start, key=lambda span: span[0])
        return index > 0 and start < replaced[index - 1][1]

    touched = {word for start, end in replaced for word in _WORD.findall(tree.text[start:end])}
    return {
        word
        for word in touched - written - quoted
        if (reads := module.flow.reads(word))
        and all(is_replaced(read) and not module.flow.is_reflected(read) for read in reads)
    }


def _remove_aliases(module: Module, dead: set[str]) -> list[Edit]:
    """Removes aliases such as `unroll = tf.contrib.rnn.static_rnn`, which fail on TensorFlow 2."""
    tree = module.tree
    aliases: dict[cst.CSTNode, tuple[cst.Assign, cst.Name]] = {}
    for target in (name for word in sorted(dead) for name in module.flow.occurrences(word)):
        assignment = module.flow.assignment(target)
        if (
            assignment
            and assignment.targets[0].target is target
            and not module.flow.is_attribute(target)
            and all(_is_disposable(path) for path in module.names.paths(assignment.value))
        ):
            aliases[tree.parent(assignment)] = assignment, module.flow.reads(target.value)[0]
    edits = []
    for line, (assignment, use) in aliases.items():
        attempt = tree.parent(tree.parent(line)) if tree.parent(line) is not tree.root else None
        if isinstance(attempt, cst.ExceptHandler | cst.Else | cst.Finally):
            attempt = tree.parent(attempt)
        if isinstance(attempt, cst.Try) and _only_chooses(module, attempt, set(aliases), use):
            edits.append(editing.remove_line(tree, attempt))
        else:
            emptied = Edit(*tree.span(assignment), "pass")
            edits += _remove_statement(module, assignment, use) or [emptied]
    return list(dict.fromkeys(edits))


def _only_chooses(module: Module, attempt: cst.Try, dead: set[cst.CSTNode], use: cst.Name) -> bool:
    """Whether the `try` holds nothing but dead aliases, and can go with them."""
    tree = module.tree
    parts = tree.below(attempt)
    statements = [each for each in parts if isinstance(each, cst.BaseSmallStatement)]
    return (
        all(tree.parent(each) in dead for each in statements)
        and not any(isinstance(each, cst.Call) for each in parts)
        and editing.block_survives(tree, attempt, use)
    )


def _remove_imported(
    module: Module, node: cst.Import | cst.ImportFrom, dead: set[str]
) -> list[Edit]:
    if isinstance(node.names, cst.ImportStar):
        return []
    tree, aliases, bound = module.tree, node.names, imported_names(node)
    goes = [name in dead and _is_disposable(path) for name, path in bound]
    if all(goes):
        return _remove_statement(module, node, module.flow.reads(bound[0][0])[0])

    last_kept = max(index for index, gone in enumerate(goes) if not gone)
    starts = [tree.span(alias.name).start for alias in aliases]
    ends = [tree.span(alias.asname.name if alias.asname else alias.name).end for alias in aliases]
    spans = [(starts[i], starts[i + 1]) for i in range(last_kept) if goes[i]]
    if goes[-1]:
        spans.append((ends[last_kept], ends[-1]))
    return [Edit(start, end) for start, end in spans if "#" not in tree.text[start:end]]


def _is_disposable(path: str | None) -> bool:
    """Whether an import is safe to remove. Others, and TensorFlow's own, may have side effects."""
    if path is None or known_names.without_compat(path) == "tensorflow":
        return False
    return path.startswith("tensorflow.") or path.rpartition(".")[2] in known_names.REWRITTEN_NAMES


def _remove_statement(module: Module, node: cst.BaseSmallStatement, use: cst.Name) -> list[Edit]:
    line = module.tree.parent(node)
    if not isinstance(line, cst.SimpleStatementLine) or len(line.body) > 1:
        return []
    survives = editing.block_survives(module.tree, line, use)
    return [editing.remove_line(module.tree, line)] if survives else []
