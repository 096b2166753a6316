"""Finds strings that name an op which a rewrite removes or renames, such as "rnn/while/Exit_3"."""

import re
from collections.abc import Iterator

import libcst as cst

from ...analysis.module import Module
from ...base import known_names
from .verdict import Hazard, excerpt

_DEFAULT_SCOPES = ("rnn", "fw", "bw")
# Whatever the scope is called, these are a loop's.
_IN_ANY_LOOP = r"/while(_\d+)?/(Exit|Identity|Merge|Switch|Select)|/TensorArray(V2)?Stack"
_OPS = r"while|transpose|concat|strided_slice|sequence_length|CheckSeqLen|\w*[zZ]ero"
# TensorFlow numbers ops of one kind as they are made, so removing one renames the later ones.
_AROUND_STEPS = (
    "stack|unstack|transpose|strided_slice|concat|split|Squeeze|ExpandDims|ReverseSequence"
)
_IN_A_STEP = (
    r"[aA]dd|[mM]ul|[sS]ub|MatMul|BiasAdd|Tanh|Sigmoid|Relu|Softmax|Select|Merge|Identity|zeros"
    r"|\w*BlockCell"
)
_MAKES_VARIABLES = re.compile(r"[vV]ariable|weight")
_NUMBER = r"(_(\d+|%\w|\{[^}]*\}))?"
_TAKES_OP_NAMES = re.compile(r"by_name|node|as_graph_element|return_elements|_arrays|sub_graph")


def check_unrolled(
    module: Module, call: cst.Call, function: known_names.KnownFunction
) -> Iterator[Hazard]:
    """For `static_rnn`: the ops of its steps, and those that split and join the steps."""
    if not (names := module.cached(_op_names)):
        return
    scopes = "|".join(map(re.escape, (*_DEFAULT_SCOPES, *_named_scopes(module, call, function))))
    inside = rf"({scopes})(_\d+)?/(.*/)?({module.cached(_in_a_step)})"
    pattern = re.compile(rf"(.*/)?({_AROUND_STEPS}|{inside}){_NUMBER}(:.+)?")
    for node, text in names:
        if pattern.fullmatch(text):
            yield Hazard(
                node,
                f"has {excerpt(text)}, which may name an op that the rewrite removes or renames; "
                "fetch the tensor itself, or a named `tf.identity` of it",
            )


def _in_a_step(module: Module) -> str:
    """A pattern for the ops that a step may make: the usual ones, and those that the file names."""
    names = [
        re.escape(argument.value.raw_value)
        for call in module.tree.all(cst.Call)
        for argument in call.args
        if argument.keyword and argument.keyword.value == "name"
        if isinstance(argument.value, cst.SimpleString) and argument.value.raw_value
        if not any(map(_MAKES_VARIABLES.search, module.names.last_names(call.func)))
    ]
    return "|".join([_IN_A_STEP, *names])


def _op_names(module: Module) -> list[tuple[cst.CSTNode, str]]:
    """The strings that end as a tensor's name does, or that stand where ops are looked up."""
    tree = module.tree
    strings: list[tuple[cst.CSTNode, str]] = [(s, s.raw_value) for s in tree.all(cst.SimpleString)]
    strings += [
        (s, tree.code(s)[len(s.start) : -len(s.end)]) for s in tree.all(cst.FormattedString)
    ]

    def is_looked_up(node: cst.CSTNode) -> bool:
        line = tree.statement(node)
        code = tree.code(line) if isinstance(line, cst.SimpleStatementLine) else ""
        return bool(_TAKES_OP_NAMES.search(code)) or "convert_variables_to_constants" in code

    candidate = re.compile(rf"({_AROUND_STEPS}|{module.cached(_in_a_step)}){_NUMBER}(:|,|$)")
    return [
        (node, name.strip())
        for node, text in strings
        if candidate.search(text) and (re.search(r":[\d%{]", text) or is_looked_up(node))
        for name in text.split(",")
    ]


def check(
    module: Module, call: cst.Call | None, function: known_names.KnownFunction
) -> Hazard | None:
    scopes = list(map(re.escape, (*_DEFAULT_SCOPES, *_named_scopes(module, call, function))))
    pattern = re.compile(rf"{_IN_ANY_LOOP}|\b({'|'.join(scopes)})(_\d+)?/({_OPS})")
    for node, text in module.cached(_paths):
        if pattern.search(text):
            return Hazard(node, f"has {excerpt(text)}, which may name an op in TensorFlow's loop")
    return None


def may_be_in(text: str) -> bool:
    """Whether `check` could find something in the text."""
    return bool(re.search(rf"{_IN_ANY_LOOP}|\w/({_OPS})", text))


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
