"""Where new ops go: they run eagerly, or join a function, a session's graph or XLA code."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any, Callable, Iterator

import tensorflow as tf


def control_flow_context(graph_or_op: Any) -> Any:
    """The v1 loop, v1 branch or XLA region that an op is in, or that a graph is building."""
    # Private: no public API tells of these contexts.
    return graph_or_op._get_control_flow_context()


def building_session_graph() -> bool:
    """Whether ops are going straight into a `tf.Session`'s graph, outside all control flow."""
    if tf.executing_eagerly():
        return False
    graph = tf.compat.v1.get_default_graph()
    return not graph.building_function and control_flow_context(graph) is None


def inside_xla() -> bool:
    """Whether the ops that are made now go into a function that XLA compiles."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None:
        context = control_flow_context(graph)
        while context is not None:
            if context.IsXLAContext():
                return True
            context = context.outer_context
        graph = getattr(graph, "outer_graph", None)
    return False


def enclosing_functions() -> list[tf.Graph]:
    """The graphs of the functions that new ops go into, apart from loops' and branches' bodies."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    functions = []
    while graph is not None and graph.building_function:
        if not getattr(graph, "is_control_flow_graph", False):
            functions.append(graph)
        graph = getattr(graph, "outer_graph", None)
    return functions


def forbid_saving(reason: str) -> None:
    """Make `tf.saved_model.save` raise if it reaches a function that is now being traced."""
    # Private: FuncGraph's methods are not documented, and nothing else can veto a save.
    for graph in enclosing_functions():
        graph.mark_as_unsaveable(reason)


def control_flow_v2() -> bool:
    """Whether `tf.while_loop` would make one `While` op here, not Switch and Merge."""
    return (
        tf.executing_eagerly()
        or tf.compat.v1.control_flow_v2_enabled()
        or tf.compat.v1.get_default_graph().building_function
    )


def runs_in_sessions() -> bool:
    """Whether this program runs its graphs with `tf.Session`."""
    with tf.init_scope():
        return not tf.executing_eagerly()


def default_session_config() -> tf.compat.v1.ConfigProto:
    """What a session with no config gets: the program's `tf.config` settings."""
    # Private: the eager context holds these settings, and TensorFlow 1.15 does not export it. It
    # is defined in the same module as `executing_eagerly`.
    return importlib.import_module(tf.executing_eagerly.__module__).context().config


@contextlib.contextmanager
def eager_ops_reported(report: Callable[[str, Any, Any, Any], None]) -> Iterator[None]:
    """Call `report(type, attributes, inputs, outputs)` for each op that this thread runs."""

    def callback(
        kind: str, inputs: Any, attributes: Any, outputs: Any, *_: Any, **more: Any
    ) -> None:
        if more.get("graph") is None:
            report(kind, attributes, inputs, outputs)

    # Private: TensorFlow exports the debugging tools that use callbacks, but not their module.
    callbacks = importlib.import_module(tf.debugging.enable_check_numerics.__module__).op_callbacks
    callbacks.add_op_callback(callback)
    try:
        yield
    finally:
        callbacks.remove_op_callback(callback)


def scratch_graph() -> tf.Graph:
    """A graph like a loop's body, which captures what it reads from the code around it."""
    return _function_graph_class()("tfnpu_step")


@functools.lru_cache(maxsize=None)
def _function_graph_class() -> Any:
    # TensorFlow 1.15 does not export FuncGraph. Tracing through tf.function instead would add
    # control dependencies of its own, and register a function that is never called.
    with tf.Graph().as_default():
        return type(tf.function(lambda: None, autograph=False).get_concrete_function().graph)


def overrides_gradients() -> bool:
    """Whether ops that are made now are inside a `gradient_override_map`."""
    # Private: a graph does not show its map.
    return not tf.executing_eagerly() and bool(
        tf.compat.v1.get_default_graph()._gradient_override_map
    )


def set_attribute(operation: tf.Operation, name: str, value: int) -> None:
    """Change an op that is already in its graph."""
    # Private: there is no public way, though TensorFlow's own gradients of loops do the same.
    operation._set_attr(name, tf.compat.v1.AttrValue(i=value))
