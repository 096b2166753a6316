"""Finds strings that name an op inside TensorFlow's `dynamic_rnn`, as "rnn/while/Exit_3" does."""

import re

import libcst as cst

from ...analysis.module import Module
from ...base import known_names
from .verdict import Hazard, excerpt

_DEFAULT_SCOPES = ("rnn", "fw", "bw")
# Whatever the scope is called, these are a loop's.
_IN_ANY_LOOP = r"/while(_\d+)?/(Exit|Identity|Merge|Switch|Select)|/TensorArray(V2)?Stack"
_OPS = r"while|transpose|concat|strided_slice|sequence_length|CheckSeqLen|\w*[zZ]ero"


def check(
    module: Module, call: cst.Call | None, function: known_names.KnownFunction
) -> Hazard | None:
    scopes = list(map(re.escape, (*_DEFAULT_SCOPES, *_named_scopes(module, call, function))))
    pattern = re.compile(rf"{_IN_ANY_LOOP}|\b({'|'.join(scopes)})(_\d+)?/({_OPS})")
    for node, text in module.cached(_paths):
        if pattern.search(text):
            return Hazard(node, f"has {excerpt(text)}, which may name an op in TensorFlow's loop")
    return None


def _named_scopes(
    module: Module, call: cst.Call | None, function: known_names.KnownFunction
) -> list[str]:
    """The last part of the call's `scope`: a string, or the target of `with variable_scope`."""
    found = []
    for position, argument in enumerate(call.args if call else ()):
        keyword = argument.keyword.value if argument.keyword else None
        if keyword == "scope" or (not keyword and position == function.parameters.index("scope")):
            sources: list[cst.CSTNode] = [module.flow.value(argument.value)]
            if isinstance(argument.value, cst.Name):
                targets = [b.node for b in module.names.bindings(argument.value)]
                parents = [module.tree.parent(target) for target in targets]
                sources += [module.tree.parent(p) for p in parents if isinstance(p, cst.AsName)]
            found += [
                node.raw_value.rpartition("/")[2]
                for source in sources
                for node in (source, *module.tree.below(source))
                if isinstance(node, cst.SimpleString)
            ]
    return list(filter(None, found))


def _paths(module: Module) -> list[tuple[cst.CSTNode, str]]:
    """The strings with a slash, apart from docstrings."""
    tree = module.tree
    strings: list[tuple[cst.CSTNode, str]] = [
        (node, node.raw_value)
        for node in tree.all(cst.SimpleString)
        if not isinstance(tree.parent(node), cst.Expr)
    ]
    strings += [(node, node.value) for node in tree.all(cst.FormattedStringText)]
    return [(node, text) for node, text in strings if "/" in text]
