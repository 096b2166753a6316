"""Calls a cell for its second step in a scratch graph, and refuses a step that has side effects.

The plain loop calls the cell for the first step, calls it again, and repeats what the second call
built. So that call is the one to read. In a graph of its own, its ops are exactly those that run
at every step, whatever they depend on, and they are gone if the cell has to take the loop.
"""

from __future__ import annotations

import contextlib
import dataclasses
from typing import Any, Callable, Iterator, NamedTuple

import tensorflow as tf

from .. import compat
from ..cells.python_state import Snapshot

READS = {"ReadVariableOp", "ResourceGather", "VariableShape"}
DRAWS = {"RandomUniform", "RandomStandardNormal", "TruncatedNormal"}


class Obstacle(Exception):
    """Why a step cannot be compiled, as a phrase that can follow "because"."""


class StepCall(NamedTuple):
    """The arguments and results of one call of a cell. Each is a tensor or a nest of them."""

    inputs: Any
    state: Any
    output: Any
    new_state: Any


@dataclasses.dataclass(frozen=True)
class Trace:
    """One step's ops.

    Attributes:
        call: Flat lists of tensors in the scratch graph.
        captures: What the step reads from outside, by the name of its stand-in in that graph.
    """

    call: StepCall
    operations: list[tf.Operation]
    captures: dict[str, tf.Tensor]
    static_batch: int | None

    def repeats(self, first: StepCall) -> bool:
        """Whether the cell's first call built the same ops. An eager call leaves none to see."""
        if tf.executing_eagerly():
            return False
        known = dict(self.captures)
        for ours, theirs in zip(self.call.inputs + self.call.state, tf.nest.flatten(first[:2])):
            known[ours.name] = theirs
        pending = list(zip(self.call.output + self.call.new_state, tf.nest.flatten(first[2:])))
        seen = set()
        while pending:
            ours, theirs = pending.pop()
            if (ours.name, id(theirs)) in seen:
                continue
            seen.add((ours.name, id(theirs)))
            if not (hasattr(theirs, "op") and ours.shape.is_compatible_with(theirs.shape)):
                return False
            if ours.name in known:
                if not _is_same(known[ours.name], theirs):
                    return False
            elif _signature(ours) != _signature(theirs) or _is_ordered(theirs.op):
                return False
            else:
                pending += zip(ours.op.inputs, theirs.op.inputs)
        return True

    def has_seeds(self) -> bool:
        """Whether the cell gave a random op a seed of its own."""
        draws = [operation for operation in self.operations if operation.type in DRAWS]
        return any(draw.get_attr("seed") or draw.get_attr("seed2") for draw in draws)


def trace(
    cell: Any,
    step: Callable[[Any, Any], Any],
    first: StepCall,
    static_batch: int | None,
    adds_a_call: bool = False,
) -> Trace:
    """Trace the step that follows `first`, and leave the cell as it was.

    `adds_a_call` says that the program would not make a second call otherwise.

    Raises:
        Obstacle: If repeating the step's ops would not do all that the step does.
    """
    if compat.overrides_gradients():
        raise Obstacle("the call is inside a gradient_override_map")
    for leaf in tf.nest.flatten([first.output, first.new_state]):
        if not isinstance(leaf, tf.Tensor):
            raise Obstacle(f"the step returns a {type(leaf).__name__}")
    try:
        before = Snapshot([cell])
    except Exception as error:  # It reads whatever objects the cell can reach.
        raise Obstacle(f"reading the cell's Python state raised {_summary(error)}") from error
    if (tf.executing_eagerly() or adds_a_call) and before.iterators:
        raise Obstacle(f"the cell may take a new item from {before.iterators[0]} at each step")
    if tf.executing_eagerly() and before.unpredictable:
        raise Obstacle(f"the cell uses {before.unpredictable[0]}, which a trace cannot repeat")
    graph, outer_graphs = compat.scratch_graph(), _graphs_around()
    try:
        with graph.as_default(), _watched(graph, outer_graphs):
            # With no seed of the graph's, an op has one only if the cell gave it one.
            graph.seed = None
            inputs, state = (_stand_ins(nest, static_batch) for nest in (first[0], first[3]))
            device = tf.constant(0).op.device
            output, new_state = step(inputs, state)
            results = [list(map(tf.convert_to_tensor, tf.nest.flatten(output)))]
            results.append(list(map(tf.convert_to_tensor, tf.nest.flatten(new_state))))
        changed = before.changes()
    except Obstacle:
        raise
    except Exception as error:  # The loop may still run it: eager code can call `.numpy()`.
        raise Obstacle(f"tracing the step raised {_summary(error)}") from error
    finally:
        before.restore()
    call = StepCall(tf.nest.flatten(inputs), tf.nest.flatten(state), *results)
    captures = {inner.name: outer for outer, inner in graph.captures}
    for operation in graph.get_operations():
        _check_operation(operation, device, captures)
    if changed:
        raise Obstacle(f"the step changes {changed[0]} in Python")
    _check_results(call, first)
    return Trace(call, graph.get_operations(), captures, static_batch)


def _summary(error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}"


def _stand_ins(tensors: Any, static_batch: int | None) -> Any:
    def stand_in(tensor: tf.Tensor) -> tf.Tensor:
        shape = tensor.shape
        if shape.rank and shape.as_list()[0] is None:
            shape = tf.TensorShape([static_batch]).concatenate(shape[1:])
        return tf.compat.v1.placeholder(tensor.dtype, shape)

    return tf.nest.map_structure(stand_in, tensors)


@contextlib.contextmanager
def _watched(scratch: tf.Graph, outer_graphs: list[tf.Graph]) -> Iterator[None]:
    """Catch the effects that leave no op of their own in the scratch graph."""

    def refuse_variable(*_: Any, **options: Any) -> None:
        raise Obstacle(f"the step makes the variable {options.get('name')} anew")

    effects: list[str] = []
    with contextlib.ExitStack() as stack:
        # A cell may keep its graph in a variable, and so reach past the scratch graph.
        for graph in (scratch, *outer_graphs):
            stack.enter_context(_noting_effects(graph, graph is not scratch, effects))
        with tf.init_scope():  # Where Keras makes variables. It has creators of its own.
            stack.enter_context(tf.variable_creator_scope(refuse_variable))
        with tf.variable_creator_scope(refuse_variable):
            yield
    if effects:
        raise Obstacle(f"the step {effects[0]}")


@contextlib.contextmanager
def _noting_effects(graph: tf.Graph, is_outer: bool, effects: list[str]) -> Iterator[None]:
    def note_dependencies(operations: Any) -> Any:
        operations = operations and list(operations)
        for dependency in operations or ():
            cause = getattr(getattr(dependency, "op", dependency), "type", "a tensor")
            effects.append(f"has a control dependency on {cause}")
        return type(graph).control_dependencies(graph, operations and [])

    def note_override(_: Any) -> Any:
        effects.append("has a custom gradient, from a gradient_override_map")
        return contextlib.nullcontext()

    def collections() -> dict[str, list[Any]]:
        keys = [key for key in graph.get_all_collection_keys() if isinstance(key, str)]
        return {key: graph.get_collection_ref(key) for key in keys}

    sizes, version = {key: len(items) for key, items in collections().items()}, graph.version
    spies: dict[str, Any] = {"control_dependencies": note_dependencies}
    spies.update({"gradient_override_map": note_override} if is_outer else {})
    earlier = {name: getattr(graph, name) for name in spies}
    for name, spy in spies.items():
        setattr(graph, name, spy)
    try:
        yield
    finally:
        for name, method in earlier.items():
            delattr(graph, name)
            if getattr(graph, name) != method:  # A cell that holds a loop was being watched too.
                setattr(graph, name, method)
        for key, items in collections().items():
            if len(items) > sizes.get(key, 0):
                effects.append(f"adds to the collection {key!r}")
                del items[sizes.get(key, 0) :]
    if is_outer and graph.version > version:
        for operation in graph.get_operations()[version - graph.version :]:
            if operation.op_def.is_stateful and operation.type not in READS:
                effects.append(f"makes the op {operation.type} in another graph")


def _graphs_around() -> list[tf.Graph]:
    graphs = [] if tf.executing_eagerly() else [tf.compat.v1.get_default_graph()]
    while graphs and getattr(graphs[-1], "outer_graph", None) is not None:
        graphs.append(graphs[-1].outer_graph)
    return graphs


def _check_operation(operation: tf.Operation, device: str, captures: dict[str, Any]) -> None:
    kind, definition, attributes = operation.type, operation.op_def, operation.node_def.attr
    has_effect = definition.is_stateful or any(each.is_ref for each in definition.input_arg)
    if has_effect and kind not in READS | DRAWS:
        raise Obstacle(f"the step has the op {kind}, which may have a side effect")
    # Both tf.custom_gradient and gradient_override_map leave their mark in this attribute.
    if "_gradient_op_type" in attributes and not compat.has_exact_custom_gradient(operation):
        raise Obstacle(f"the step has the op {kind} with a custom gradient")
    reads_outside = any(
        tensor.name in captures for tensor in (*operation.inputs, *operation.outputs)
    )
    # TensorFlow places a variable's read, and the Identity after it, beside the variable.
    is_read = kind in READS or kind == "Identity" or (reads_outside and not operation.inputs)
    if operation.device != device and not is_read:
        raise Obstacle(f"the step places the op {kind} on {operation.device}")


def _check_results(call: StepCall, first: StepCall) -> None:
    for ours, theirs in zip(call[2:], map(tf.nest.flatten, first[2:])):
        if len(ours) != len(theirs) or not all(
            a.dtype == b.dtype and a.shape.is_compatible_with(b.shape) for a, b in zip(ours, theirs)
        ):
            raise Obstacle("the step's results change their shape or dtype between steps")


def _is_same(captured: tf.Tensor, theirs: tf.Tensor) -> bool:
    """In a function or a loop, the first call sees a stand-in for a tensor from further out."""
    while (
        captured is not theirs and theirs.op.type == "Enter" and theirs.op.get_attr("is_constant")
    ):
        theirs = theirs.op.inputs[0]
    captures = getattr(theirs.graph, "captures", ())
    return captured is theirs or any(a is captured and b is theirs for a, b in captures)


def _is_ordered(operation: tf.Operation) -> bool:
    """Whether an op waits for another, or reads a variable that a function also assigns."""
    may_be_assigned = operation.type in READS and operation.graph.building_function
    users = operation.inputs[0].consumers() if may_be_assigned else ()
    waits = not all(map(_starts_an_iteration, operation.control_inputs))
    return waits or any(user.type.startswith("Assign") for user in users)


def _starts_an_iteration(operation: tf.Operation) -> bool:
    """Whether this is the op of a v1 loop that TensorFlow makes the body's constants wait for."""
    switch = operation.inputs[0].op if operation.type == "Identity" else operation
    return bool(switch.type == "Switch" and switch.inputs[1].op.type == "LoopCond")


def _signature(tensor: tf.Tensor) -> Any:
    attributes = tensor.op.node_def.attr
    # Each call has seeds of its own, and registers its custom gradients under new names.
    names = set(attributes) - {"_class", "seed", "seed2"}
    own = {name: name == "_gradient_op_type" or attributes[name] for name in names}
    return tensor.op.type, tensor.value_index, own
