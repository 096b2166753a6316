"""Finds where an entry script should select its device: after set-up, before any tensor."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import libcst as cst
from libcst import metadata

from ..analysis import environment
from ..analysis.module import Module
from ..base.errors import Declined

FRAMEWORK = re.compile(r"(tensorflow|keras|tf_keras)(\.|$)")
_SET_UP = re.compile(
    r"tensorflow\.(config\.(\w+\.)*(set|enable|disable)_\w+"
    r"|(enable|disable)_(v2_behavior|eager_execution))"
)
_SEED = re.compile(r".*\.set_(random_)?seed")
_MAKES_NO_TENSOR = re.compile(
    r"tensorflow\.(config|logging|flags|app|io\.gfile|gfile|get_logger|autograph|debugging"
    r"|function|custom_gradient|TensorSpec|TensorShape|test\.is_built_with_cuda)\b.*"
    rf"|.*\.(register_keras_serializable|get_file)|{_SEED.pattern}"
)
WORK_METHODS = ("fit", "fit_generator", "evaluate", "predict", "train_on_batch", "gradient")
WORK_FUNCTIONS = ("print", "main", "train")
PLACERS = ("select_device", "place_sessions", "session_config")
"""A script that calls one of these functions of tfnpu has its device already."""

_Definition = cst.FunctionDef | cst.ClassDef


@dataclass(frozen=True)
class _Effects:
    sets_up: bool = False
    makes_tensors: bool = False
    seeds: bool = False


@dataclass(frozen=True)
class InsertionPoint:
    before: cst.BaseStatement
    seed: cst.BaseStatement | None = None
    """An earlier statement that sets a seed."""
    hides_set_up: bool = False
    """Whether more set-up comes after this point, among or after the first tensors."""


def insertion_point(module: Module) -> InsertionPoint | None:
    """Where to insert the call. None unless this is an entry script with a top-level TF import.

    Raises:
        Declined: The point would be in code that runs when other files import this one.
    """
    body = module.tree.root.body
    first = next((i for i, each in enumerate(body) if _imports_framework(module, each)), None)
    guard = next((each for each in body if _is_guard(each)), None)
    if first is None or _picks_another_backend(module) or not (guard or _runs_unguarded(module)):
        return None
    found = _search(module, body[first:], None, ())
    if found is None or guard is None or module.tree.contains(guard, found.before):
        return found
    if found.before in body and module.facts.is_imported:
        raise Declined("other files import this one, and it makes tensors as it is imported")
    return found


def _picks_another_backend(module: Module) -> bool:
    """Keras on JAX or PyTorch does not use TensorFlow's devices, and may run without it."""
    strings = {string.raw_value for string in module.tree.all(cst.SimpleString)}
    return "KERAS_BACKEND" in strings and "tensorflow" not in strings


def _is_guard(statement: cst.BaseStatement) -> bool:
    match statement:
        case cst.If(
            test=cst.Comparison(
                left=left, comparisons=[cst.ComparisonTarget(cst.Equal(), comparator=right)]
            )
        ):
            sides = {
                getattr(side, "raw_value", getattr(side, "value", 0)) for side in (left, right)
            }
            return sides == {"__name__", "__main__"}
    return False


def _runs_unguarded(module: Module) -> bool:
    """Whether a file with no `__main__` test does a script's work at its top level."""
    tree = module.tree
    if module.cell_starts:
        return True
    if (
        module.facts.is_imported
        or module.flow.occurrences("__all__")
        or any(node.relative for node in tree.all(cst.ImportFrom))
    ):
        return False
    for call in tree.all(cst.Call):
        if not isinstance(module.names.scope(call), metadata.GlobalScope):
            continue
        is_statement = isinstance(tree.parent(call), cst.Expr)
        match call.func:
            case cst.Attribute(attr=cst.Name(method)) if method in WORK_METHODS:
                return True
            case cst.Name(function) if is_statement and function in WORK_FUNCTIONS:
                if any(_effects(module, each).makes_tensors for each in tree.root.body):
                    return True
    return False


def _imports_framework(module: Module, statement: cst.BaseStatement) -> bool:
    return any(
        FRAMEWORK.match(name)
        for node in _run_by(module, statement)
        if isinstance(node, cst.Import | cst.ImportFrom)
        for name in _modules(module, node)
    )


def _modules(module: Module, node: cst.Import | cst.ImportFrom) -> list[str]:
    if isinstance(node, cst.Import):
        return [alias.evaluated_name for alias in node.names]
    return [module.tree.code(node.module)] if node.module and not node.relative else []


def _search(
    module: Module,
    body: Sequence[cst.BaseStatement],
    seed: cst.BaseStatement | None,
    entered: tuple[cst.CSTNode, ...],
) -> InsertionPoint | None:
    """The earliest point after the set-up, since any call into another file may make tensors."""
    found = None
    for index, statement in enumerate(body):
        effects = _effects(module, statement)
        if _is_docstring(statement):
            continue
        if _is_guard(statement) or (effects.makes_tensors and effects.sets_up):
            block = _block_run_by(module, statement)
            is_new = block is not None and block not in entered
            if block and is_new and (inner := _search(module, block.body, seed, (*entered, block))):
                return inner
        if isinstance(statement, _Definition) and not effects.makes_tensors:
            continue
        found = found or InsertionPoint(statement, seed)
        if effects.makes_tensors or _is_guard(statement):
            is_late = any(_effects(module, each).sets_up for each in body[index:])
            return InsertionPoint(found.before, found.seed, is_late)
        if effects.sets_up or (not entered and _has_imports(module, statement)):
            found = None
        seed = statement if effects.seeds else seed
    return found


def _is_docstring(statement: cst.BaseStatement) -> bool:
    match statement:
        case cst.SimpleStatementLine(body=[cst.Expr(cst.SimpleString())]):
            return True
    return False


def _has_imports(module: Module, statement: cst.BaseStatement) -> bool:
    return any(isinstance(n, cst.Import | cst.ImportFrom) for n in _run_by(module, statement))


def _block_run_by(module: Module, statement: cst.BaseStatement) -> cst.IndentedBlock | None:
    """The block that does the statement's work: its own body, or that of a `main` it calls."""
    block = None
    if isinstance(statement, cst.If | cst.Try):
        block = statement.body if _is_guard(statement) or isinstance(statement, cst.Try) else None
    elif isinstance(statement, cst.SimpleStatementLine):
        named = {d for node in _run_by(module, statement) for d in _definitions(module, node)}
        match [each for each in named if _effects(module, each.body).makes_tensors]:
            case [cst.FunctionDef(decorators=[]) as function]:
                block = function.body
    return block if isinstance(block, cst.IndentedBlock) else None


def _effects(module: Module, code: cst.CSTNode) -> _Effects:
    return module.cached(_find_effects, code)


def _find_effects(module: Module, code: cst.CSTNode) -> _Effects:
    """The effects of running the code, and of every function and class here that it names."""
    nodes = list(_run_by(module, code))
    seen: set[_Definition] = set()
    for node in nodes:
        for definition in _definitions(module, node) - seen:
            seen.add(definition)
            nodes += module.tree.below(definition.body)
    called = [module.names.path_of(node.func) for node in nodes if isinstance(node, cst.Call)]
    sets_environment = any(environment.is_written_by(module, node) for node in nodes)
    return _Effects(
        sets_up=sets_environment or any(map(_SET_UP.fullmatch, called)),
        makes_tensors=any(
            FRAMEWORK.match(path)
            and not (_MAKES_NO_TENSOR.fullmatch(path) or _SET_UP.fullmatch(path))
            for path in called
        ),
        seeds=any(map(_SEED.fullmatch, called)),
    )


def _run_by(module: Module, code: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The nodes in the code, except those in the bodies of functions that it defines."""
    scope = module.names.scope
    for node in module.tree.below(code):
        if isinstance(node, cst.Name | cst.Call | cst.Subscript | cst.Import | cst.ImportFrom):
            inner = scope(node)
            while isinstance(inner, metadata.ClassScope | metadata.ComprehensionScope):
                inner = inner.parent
            if not isinstance(inner, metadata.FunctionScope) or not (
                inner.node is code or module.tree.contains(code, inner.node)
            ):
                yield node


def _definitions(module: Module, node: cst.CSTNode) -> set[_Definition]:
    if not isinstance(node, cst.Name):
        return set()
    match module.tree.parent(node):
        case cst.Attribute(attr=label) | cst.Arg(keyword=label) if label is node:
            return set()
        case cst.FunctionDef() | cst.ClassDef():
            return set()
        case cst.Arg() as base if isinstance(module.tree.parent(base), cst.ClassDef):
            return set()
    return {b.node for b in module.names.bindings(node) if isinstance(b.node, _Definition)}
