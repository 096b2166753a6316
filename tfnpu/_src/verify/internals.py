"""The private parts of TensorFlow and Keras that only the verifier needs.

It has to run a cell again without the script noticing, and there is no public API for that.
"""

from __future__ import annotations

import collections
import contextlib
import sys
import weakref
from types import FrameType
from typing import Any, Iterator
from unittest import mock

import tensorflow as tf

from .. import compat


def before_autograph(file: str, line: int, stack: list[FrameType]) -> tuple[str, int]:
    """Where a line of the code on `stack` was written, if AutoGraph has since converted it."""
    # AutoGraph exports no source map, but the frame that calls a converted function holds it.
    for frame in stack:
        if frame.f_code.co_name == "converted_call":
            source_map = getattr(frame.f_locals.get("converted_f"), "ag_source_map", {})
            if (file, line) in source_map:
                origin = source_map[file, line].loc
                return origin.filename, origin.lineno
    return file, line


def seeding_module() -> Any:
    """The module whose `get_seed` gives each random operation its seeds."""
    # TensorFlow's ops call it through this module, so replacing the public name would miss them.
    return sys.modules[tf.compat.v1.random.get_seed.__module__]


def random_operations() -> list[tuple[Any, str]]:
    """The modules and names through which TensorFlow's Python makes stateful random draws."""
    modules = map(_module_of, ("RandomUniform", "StatefulUniform"))
    return [(module, name) for module in modules for name in _operations_in(module)]


def writing_operations() -> list[tuple[Any, str]]:
    """The modules and names through which TensorFlow's Python writes to variables."""
    modules = map(_module_of, ("AssignVariableOp", "Assign"))
    found = [(module, name) for module in modules for name in _operations_in(module)]
    return [each for each in found if each[1].startswith("assign") or "scatter" in each[1]]


def _module_of(operation: str) -> Any:
    """The generated module that wraps a raw op. Every public function for the op calls into it."""
    return sys.modules[getattr(tf.raw_ops, operation).__module__]


def _operations_in(module: Any) -> list[str]:
    # The generator writes an eager fallback beside the wrapper of each op, and of nothing else.
    return [name for name in vars(module) if f"{name}_eager_fallback" in vars(module)]


class OperationCount:
    """Keeps the verifier's ops out of the count from which TensorFlow 1 derives random seeds.

    Otherwise every random op that the script builds after a loop would get another seed.
    """

    def __init__(self) -> None:
        self._uncounted: weakref.WeakKeyDictionary[tf.Graph, int] = weakref.WeakKeyDictionary()

    def installed(self) -> contextlib.AbstractContextManager[Any]:
        """The patch has to stay for as long as the script may build ops."""
        if not compat.SEEDS_OPS_BY_COUNT:
            return contextlib.nullcontext()
        # `_last_id` is the count that `get_seed` reads. The counter behind it cannot be turned
        # back, because it also gives each op its unique id.
        read = tf.Graph._last_id.fget
        counted = property(lambda graph: read(graph) - self._uncounted.get(graph, 0))
        return mock.patch.object(tf.Graph, "_last_id", counted)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        if not compat.SEEDS_OPS_BY_COUNT:
            yield
            return
        graph = tf.compat.v1.get_default_graph()
        before = graph._last_id
        try:
            yield
        finally:
            self._uncounted[graph] = self._uncounted.get(graph, 0) + graph._last_id - before


@contextlib.contextmanager
def layer_names_kept() -> Iterator[None]:
    """Restore the counters that number new Keras layers, as in "dense_3"."""
    # Keras can reset all counters, but not read or set them. Their table is in the module of
    # `get_uid`, and both calls below create it if no layer has yet.
    names = compat.keras.backend.get_uid.__globals__
    if "global_state" in names:  # Keras 3
        counts = names["global_state"].get_global_attribute(
            "object_name_uids", default=collections.defaultdict(int), set_to_default=True
        )
    else:
        counts = names["get_default_graph_uid_map"]()
    before = dict(counts)
    try:
        yield
    finally:
        counts.clear()
        counts.update(before)


def wrapped_cells(cell: Any) -> list[Any]:
    """The cells directly inside a stack or a wrapper."""
    # TensorFlow's wrappers keep theirs in `_cell`, and most have no public name for it.
    found = compat.stacked_cells(cell) or [getattr(cell, name, None) for name in ("_cell", "cell")]
    return [inner for inner in found if inner is not None]


def made_in_control_flow(tensor: tf.Tensor) -> bool:
    """Whether `tensor` belongs to a loop or branch below the code that is being built now."""
    graph = tf.compat.v1.get_default_graph()
    if not hasattr(tensor, "op"):
        return False
    context = compat.control_flow_context(tensor.op)
    return tensor.graph is not graph or context is not compat.control_flow_context(graph)
