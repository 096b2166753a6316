"""Recognises code that splits a tensor into steps, or joins steps into a tensor."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from ...analysis.module import Module
from ...analysis.syntax import bind_arguments
from ...base import known_names
from ...base.errors import Declined
from ...base.findings import Edit
from . import rebinding

_Arguments = dict[str, cst.BaseExpression]
_HUAWEIS_HELPERS = {"npu_unstack": known_names.UNSTACK, "npu_stack": known_names.STACK}
_IN_HUAWEIS_HELPERS = frozenset({"split", "unstack", "stack", "concat", "range", "append"})


class Cut(NamedTuple):
    """The steps are `tensor` unstacked on `axis`.

    `length` is the number of steps, if the code gives one. The tensor's static shape may then lack
    that dimension.
    """

    tensor: cst.BaseExpression
    axis: int
    length: cst.BaseExpression | None


class Join(NamedTuple):
    """The expression `node` is the steps stacked on `axis`."""

    node: cst.BaseExpression
    axis: int


def cut(module: Module, node: cst.BaseExpression) -> Cut | None:
    """Matches an unstack, or `[tf.squeeze(piece, axis) for piece in tf.split(x, n, axis)]`."""
    if unstack := arguments(module, node, known_names.UNSTACK):
        axis = integer(module, unstack["axis"]) if "axis" in unstack else 0
        return None if axis is None else Cut(unstack["value"], axis, unstack.get("num"))
    if mapped := _plain_comprehension(node):
        squeeze = arguments(module, mapped.element, known_names.SQUEEZE)
        split = arguments(module, mapped.source, known_names.SPLIT)
        if split and "num" not in split and _is_named(squeeze.get("input"), mapped.variable):
            axis = integer(module, split["axis"]) if "axis" in split else 0
            squeezed = squeeze.get("axis")
            if axis is not None and _integers(module, squeezed) == [axis]:
                return Cut(split["value"], axis, split.get("num_or_size_splits"))
    return None


def join(module: Module, steps: cst.Name) -> Join | None:
    """Matches an expression around `steps` that does nothing but join them into one tensor."""
    parent = module.tree.parent(steps)
    if isinstance(parent, cst.CompFor):
        return _expanded_and_concatenated(module, steps, module.tree.parent(parent))
    call = call_around(module, steps)
    if call is None:
        return None
    stack = arguments(module, call, known_names.STACK)
    if stack.get("values") is steps:
        axis = integer(module, stack["axis"]) if "axis" in stack else 0
        return None if axis is None else Join(call, axis)

    # A reshape depends only on element order, which is the same for a concat and a stack.
    concat = arguments(module, call, known_names.CONCAT)
    reshape = call_around(module, call)
    if (
        concat.get("values") is steps
        and reshape
        and module.names.must_be(reshape.func, known_names.RESHAPE)
    ):
        axis = integer(module, concat.get("axis"))
        if axis is not None and reshape.args[0].value is call and not reshape.args[0].keyword:
            return Join(call, axis)
    return None


def swapped(module: Module, node: cst.BaseExpression) -> cst.BaseExpression | None:
    """The operand, if `node` is a transpose that swaps the first two axes and no others."""
    transpose = arguments(module, node, known_names.TRANSPOSE)
    order = _integers(module, transpose.get("perm")) if "conjugate" not in transpose else None
    return transpose["a"] if order and order == [1, 0, *range(2, len(order))] else None


def call_around(module: Module, node: cst.BaseExpression) -> cst.Call | None:
    """The call that `node` is an argument of."""
    argument = module.tree.parent(node)
    call = module.tree.parent(argument) if isinstance(argument, cst.Arg) else None
    return call if isinstance(call, cst.Call) else None


def arguments(module: Module, node: cst.CSTNode, function: known_names.KnownFunction) -> _Arguments:
    """The arguments that `node` passes to `function`, directly or through a plain wrapper.

    Arguments that are None are left out. The result is empty if `node` is not such a call, or if it
    names its op, because other code may look the op up by that name.
    """
    if not isinstance(node, cst.Call) or rebinding.is_replaced(module, node.func):
        return {}
    try:
        if module.names.must_be(node.func, function):
            passed = _values(node, function.parameters)
        else:
            passed = _through_wrapper(module, node, function)
    except Declined:
        return {}
    given = {name: value for name, value in passed.items() if not _is_named(value, "None")}
    return given if function.parameters[0] in given and "name" not in given else {}


def integer(module: Module, node: cst.BaseExpression | None) -> int | None:
    match rebinding.constant(module, node) if node else None:
        case cst.Integer() as number:
            return number.evaluated_value
        case cst.UnaryOperation(operator=cst.Minus(), expression=cst.Integer() as number):
            return -number.evaluated_value
    return None


def _integers(module: Module, node: cst.BaseExpression | None) -> list[int | None] | None:
    """The values of a list or tuple of integers. As in TensorFlow, one integer counts as a list."""
    if node is None or (isinstance(node, cst.Name) and module.cached(_may_be_mutated, node.value)):
        return None
    value = rebinding.constant(module, node)
    if not isinstance(value, cst.List | cst.Tuple):
        return [integer(module, node)]
    return [
        integer(module, e.value) if isinstance(e, cst.Element) else None for e in value.elements
    ]


def _may_be_mutated(module: Module, spelling: str) -> bool:
    members = (each for each in module.tree.all(cst.Attribute) if each.attr.value == spelling)
    reads = (*module.flow.reads(spelling), *filter(module.names.imported, members))
    calls = [call_around(module, read) for read in reads]
    paths = {path for call in calls for path in (module.names.paths(call.func) if call else [None])}
    return not all(path and path.startswith("tensorflow.") for path in paths)


class _Comprehension(NamedTuple):
    element: cst.BaseExpression
    variable: str
    source: cst.BaseExpression


def _plain_comprehension(node: cst.CSTNode) -> _Comprehension | None:
    if isinstance(node, cst.ListComp):
        loop = node.for_in
        if isinstance(loop.target, cst.Name) and not (loop.ifs or loop.inner_for_in):
            return _Comprehension(node.elt, loop.target.value, loop.iter)
    return None


def _expanded_and_concatenated(module: Module, steps: cst.Name, node: cst.CSTNode) -> Join | None:
    """Matches `tf.concat([tf.expand_dims(step, axis) for step in steps], axis)`."""
    mapped = _plain_comprehension(node)
    call = call_around(module, node) if isinstance(node, cst.ListComp) else None
    if not (mapped and call and mapped.source is steps):
        return None
    concat = arguments(module, call, known_names.CONCAT)
    axis = integer(module, concat.get("axis"))
    if axis is None or concat["values"] is not node:
        return None
    expand = arguments(module, mapped.element, known_names.EXPAND_DIMS)
    if _is_named(expand.get("input"), mapped.variable):
        return Join(call, axis) if integer(module, expand.get("axis")) == axis else None
    indexed = module.tree.code(mapped.element).replace(" ", "") == f"{mapped.variable}[:,None]"
    return Join(call, axis) if indexed and axis == 1 else None


def _is_named(node: cst.CSTNode | None, spelling: str) -> bool:
    return isinstance(node, cst.Name) and node.value == spelling


def _values(call: cst.Call, parameters: tuple[str, ...]) -> _Arguments:
    return {name: argument.value for name, argument in bind_arguments(call, parameters).items()}


def _through_wrapper(
    module: Module, call: cst.Call, function: known_names.KnownFunction
) -> _Arguments:
    """The arguments that reach `function`, if `call` calls a plain wrapper of it.

    A plain wrapper is a function with no decorator, whose body is one `return`.
    """
    wrapper = module.names.function(call.func)
    if wrapper and module.cached(_guessed_function, wrapper) is function:
        operand, axis = (each.name.value for each in wrapper.params.params)
        passed = _values(call, (operand, axis))
        roles = {operand: function.parameters[0], axis: "axis"}
        return {roles[name]: value for name, value in passed.items()}
    inner = _only_returned_call(wrapper) if wrapper else None
    if not (wrapper and inner and module.names.must_be(inner.func, function)):
        return {}

    signature = wrapper.params
    parameters = [*signature.posonly_params, *signature.params, *signature.kwonly_params]
    given = _values(call, tuple(parameter.name.value for parameter in parameters))
    known = {p.name.value: p.default for p in parameters if p.default} | given
    arguments = {
        name: known.get(value.value, value) if isinstance(value, cst.Name) else value
        for name, value in _values(inner, function.parameters).items()
    }
    passes_everything_on = all(value in arguments.values() for value in given.values())
    operand_is_given = arguments.get(function.parameters[0]) in given.values()
    return arguments if passes_everything_on and operand_is_given else {}


def _guessed_function(module: Module, helper: cst.FunctionDef) -> known_names.KnownFunction | None:
    """What a helper of Huawei's is taken for under `--unsafe-fixes`, if it is no plain wrapper.

    The originals cut a fixed number of steps into parts, to keep each op small.
    """
    function = _HUAWEIS_HELPERS.get(helper.name.value)
    if not (function and module.options.unsafe_fixes) or helper.decorators:
        return None
    calls = module.tree.within(helper, cst.Call)
    called = {name for call in calls for name in module.names.last_names(call.func)}
    if not {function.name, "range"} <= called <= _IN_HUAWEIS_HELPERS:
        return None
    match helper.params.params:
        case [_, cst.Param(name=cst.Name("axis"), default=cst.Integer("0"))]:
            return function
    return None


def guesses(module: Module, edits: Sequence[Edit]) -> list[str]:
    """A warning for each of Huawei's helpers whose call the edits remove."""
    calls = module.cached(_guessed_calls)
    return [
        f"{helper.name.value}, on {module.tree.place(helper.name)}, is taken for a plain "
        f"tf.{_HUAWEIS_HELPERS[helper.name.value].name}. If it drops steps beyond a fixed number, "
        "they now count"
        for edit in edits
        for start, helper in calls[bisect.bisect_left(calls, edit.start, key=lambda c: c[0]) :][:1]
        if start < edit.end
    ]


def _guessed_calls(module: Module) -> list[tuple[int, cst.FunctionDef]]:
    calls = module.tree.all(cst.Call) if module.options.unsafe_fixes else ()
    found = [
        (module.tree.span(call).start, helper)
        for call in calls
        if (helper := module.names.function(call.func)) and module.cached(_guessed_function, helper)
    ]
    return sorted(found, key=lambda each: each[0])


def _only_returned_call(function: cst.FunctionDef) -> cst.Call | None:
    if function.decorators or function.asynchronous:
        return None
    statements = [
        statement
        for line in function.body.body
        for statement in (line.body if isinstance(line, cst.SimpleStatementLine) else [line])
    ]
    match statements[1:] if function.get_docstring() is not None else statements:
        case [cst.Return(value=cst.Call() as call)]:
            return call
    return None
