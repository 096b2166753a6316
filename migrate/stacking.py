"""Recognises `unstack` and `stack` on axis 0, called directly or through a plain wrapper."""

import libcst as cst

from . import api
from .errors import Declined
from .module import Module
from .syntax import bind_arguments

_Arguments = dict[str, cst.BaseExpression]


def axis_zero_operand(
    module: Module, call: cst.Call, function: api.Function
) -> cst.BaseExpression | None:
    """What `call` stacks or unstacks, or None if it is not a call of `function`.

    Raises:
        Declined: It is such a call, but it does more than stack or unstack axis 0.
    """
    if module.names.must_be(call.func, function):
        arguments = _values(call, function.parameters)
    else:
        arguments = _through_wrapper(module, call, function)
    operand = arguments.pop(function.parameters[0], None)
    if operand is None:
        return None

    place = f"the {function.name} on line {module.tree.line(call)}"
    if "axis" in arguments and module.tree.code(arguments.pop("axis")) != "0":
        raise Declined(f"{place} is not plainly on axis 0")
    # `num` can supply a length that the tensor's shape lacks, and a `name` may be looked up.
    for parameter, value in arguments.items():
        if module.tree.code(value) != "None":
            raise Declined(f"{place} has a `{parameter}`, which would be lost")
    return operand


def _values(call: cst.Call, parameters: tuple[str, ...]) -> _Arguments:
    return {name: argument.value for name, argument in bind_arguments(call, parameters).items()}


def _through_wrapper(module: Module, call: cst.Call, function: api.Function) -> _Arguments:
    """The arguments that reach `function` if `call` is of a plain wrapper; otherwise none."""
    wrapper = module.names.function(call.func)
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
