"""Code under which a loop and an unrolled call part ways.

These checks cover the whole file and also go by spelling. A false alarm leaves a call for its
author to move; a miss would change their numbers.
"""

import re
from collections.abc import Iterator

import libcst as cst

from ..flow import Flow
from ..names import Names
from ..syntax import Tree

_CELL_CLASS = re.compile(r"Cell|Wrapper")
_CELL_MEMBERS = frozenset({"state_size", "output_size", "zero_state"})

_GRADIENTS = frozenset({"gradients", "gradient", "jacobian", "batch_jacobian"})
_OPTIMIZER_GRADIENTS = frozenset({"compute_gradients", "get_gradients"})
_TRAINING = frozenset({"minimize", "optimize_loss", "create_train_op"})
_WEIGHTS = re.compile(r"trainable_(variables|weights)", re.IGNORECASE)

_DROPOUT_WRAPPER_SEED_POSITION = 7

_Hazards = Iterator[tuple[cst.CSTNode, str]]


def find_hazard(tree: Tree, names: Names, flow: Flow) -> str | None:
    """Describes a hazard and gives its line, if the file has one."""
    hazards = [
        *_own_cells(tree, names),
        *_functions_given_to_cells(tree, names, flow),
        *_gradients(tree, names, flow),
        *_seeded_dropout(tree, names),
    ]
    return next((f"line {tree.line(node)} {what}" for node, what in hazards), None)


def _own_cells(tree: Tree, names: Names) -> _Hazards:
    for definition in tree.all(cst.ClassDef):
        body = names.scope(definition.body.body[0])
        if (
            any(_names_a_cell(names, base.value) for base in definition.bases)
            or any(member in body.assignments for member in _CELL_MEMBERS)
            or any(_is_step_method(statement) for statement in definition.body.body)
        ):
            yield definition, "defines a cell, whose Python a loop runs once and not at every step"


def _functions_given_to_cells(tree: Tree, names: Names, flow: Flow) -> _Hazards:
    for call in tree.all(cst.Call):
        if _names_a_cell(names, call.func) and any(
            isinstance(flow.value(argument.value), cst.Lambda) or names.function(argument.value)
            for argument in call.args
        ):
            yield call, "gives a cell a function, which a loop runs once and not at every step"


def _gradients(tree: Tree, names: Names, flow: Flow) -> _Hazards:
    exposed = []  # Calls that hand their gradients to the program, which may differentiate them.
    trains = False
    for call in tree.all(cst.Call):
        called = names.last_names(call.func)
        if "hessians" in called:
            yield call, "takes a gradient of a gradient, which a loop cannot provide"
        elif called & _GRADIENTS and "numpy.gradient" not in names.paths(call.func):
            exposed.append(call)
            sources = _gradient_sources(call)
            if not (sources and _WEIGHTS.search(tree.code(flow.value(sources)))):
                yield call, "may take gradients to single steps, or for a second gradient"
        elif called & _OPTIMIZER_GRADIENTS:
            exposed.append(call)
        trains |= bool(called & _TRAINING)
    if len(exposed) + trains > 1:
        yield exposed[0], "may feed a gradient of a gradient, which a loop cannot provide"


def _gradient_sources(call: cst.Call) -> cst.BaseExpression | None:
    for position, argument in enumerate(call.args):
        if argument.keyword.value in ("xs", "sources") if argument.keyword else position == 1:
            return argument.value
    return None


def _seeded_dropout(tree: Tree, names: Names) -> _Hazards:
    for call in tree.all(cst.Call):
        keywords = {arg.keyword.value: arg.value for arg in call.args if arg.keyword}
        if not any("dropout" in word.lower() for word in (*names.last_names(call.func), *keywords)):
            continue
        seeded = "seed" in keywords and tree.code(keywords["seed"]) != "None"
        hidden = _names_a_cell(names, call.func) and (
            any(argument.star for argument in call.args)
            or len(call.args) - len(keywords) > _DROPOUT_WRAPPER_SEED_POSITION
        )
        if seeded or hidden:
            yield call, "may seed dropout, which repeats one mask when unrolled but not in a loop"


def _names_a_cell(names: Names, node: cst.BaseExpression) -> bool:
    return any(_CELL_CLASS.search(name) for name in names.last_names(node))


def _is_step_method(statement: cst.CSTNode) -> bool:
    match statement:
        case cst.FunctionDef(name=cst.Name("call" | "__call__"), params=parameters):
            return any("state" in parameter.name.value for parameter in parameters.params)
    return False
