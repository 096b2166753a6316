"""Runs a cell again with no side effects on the script, and with fixed random numbers."""

from __future__ import annotations

import collections
import contextlib
import functools
import random
import threading
from typing import Any, Callable, Dict, Iterator, List, NoReturn, Tuple
from unittest import mock

import numpy as np
import tensorflow as tf

from . import internals, sites

# The variables that a call made, in order, by the line of the user's code that made them.
Variables = Dict[Tuple[str, int], List[Any]]

_FIXED_DRAWS = {
    "random_uniform": "StatelessRandomUniform",
    "random_standard_normal": "StatelessRandomNormal",
    "truncated_normal": "StatelessTruncatedNormal",
}
# Every v1 loop or branch adds to these, so their growth is not an effect of the cell.
_BOOKKEEPING_COLLECTIONS = {"while_context", "cond_context"}


@contextlib.contextmanager
def recording_variables(made: Variables) -> Iterator[None]:
    def create(next_creator: Callable[..., Any], **options: Any) -> Any:
        variable = next_creator(**options)
        made.setdefault(sites.caller(), []).append(variable)
        return variable

    with tf.variable_creator_scope(create):
        yield


class Sandbox:
    """One more run of a call's cells.

    Attributes:
        lacked_variable: The cell asked for a variable beyond those that the script's call made.
        refused: The name of an operation that cannot be made to repeat its result.
        fixed_draws: The cell drew random numbers, and got the same ones at each step.
        skipped_writes: The cell wrote to a variable, which was left as it was.
        collected: How much the run added to each of the graph's collections.
    """

    def __init__(self, made: Variables) -> None:
        self._unused = {place: list(variables) for place, variables in made.items()}
        self._seeds: collections.Counter[int] = collections.Counter()
        self.lacked_variable = False
        self.refused = ""
        self.fixed_draws = self.skipped_writes = False
        self.collected: dict[str, int] = {}

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            stack.enter_context(self._collections_kept())
            stack.enter_context(internals.layer_names_kept())
            stack.callback(random.setstate, random.getstate())
            stack.callback(np.random.set_state, np.random.get_state())
            stack.enter_context(tf.variable_creator_scope(self._same_variable))
            for module, name, replacement in self._replacements():
                replacement = _in_this_thread(replacement, getattr(module, name))
                stack.enter_context(mock.patch.object(module, name, replacement))
            yield

    def _replacements(self) -> Iterator[tuple[Any, str, Callable[..., Any]]]:
        yield internals.seeding_module(), "get_seed", self._no_seed
        for module, name in internals.random_operations():
            fixed = name in _FIXED_DRAWS
            yield module, name, functools.partial(self._fixed_draw if fixed else self._refuse, name)
        for module, name in internals.writing_operations():
            refuse = functools.partial(self._refuse, name)
            yield module, name, self._skip_write if "assign" in name else refuse

    def _same_variable(self, next_creator: Any, **options: Any) -> Any:
        unused = self._unused.get(sites.caller())
        if not unused:
            self.lacked_variable = True
            raise RuntimeError("the cell makes a variable that the script's call did not")
        return unused.pop(0)

    def _no_seed(self, seed: Any) -> tuple[None, None]:
        """Replaces `get_seed`, so that the script's later random ops keep their seeds."""
        if isinstance(seed, int):
            self._seeds[seed] += 1
        return None, None

    @property
    def most_uses_of_a_seed(self) -> int:
        return max(self._seeds.values(), default=0)

    def _fixed_draw(self, operation: str, shape: Any, dtype: Any, *_: Any, **__: Any) -> Any:
        self.fixed_draws = True
        draw = getattr(tf.raw_ops, _FIXED_DRAWS[operation])
        return draw(shape=shape, seed=tf.constant([1, 2], tf.int64), dtype=dtype)

    def _refuse(self, operation: str, *_: Any, **__: Any) -> NoReturn:
        self.refused = operation
        raise RuntimeError(f"the cell calls {operation}")

    def _skip_write(self, variable: Any, value: Any, *_: Any, **__: Any) -> Any:
        value = tf.convert_to_tensor(value)
        if value.dtype.is_integer and value.shape == [2]:  # The state of a Keras 3 SeedGenerator.
            self.fixed_draws = True
        else:
            self.skipped_writes = True
        return tf.no_op() if variable.dtype == tf.resource else tf.identity(variable)

    @contextlib.contextmanager
    def _collections_kept(self) -> Iterator[None]:
        graph = tf.compat.v1.get_default_graph()
        before = {key: graph.get_collection(key) for key in graph.get_all_collection_keys()}
        try:
            yield
        finally:
            for key in graph.get_all_collection_keys():
                added = len(graph.get_collection(key)) - len(before.get(key, ()))
                if added and key not in _BOOKKEEPING_COLLECTIONS:
                    self.collected[f"the growth of the collection {key!r}"] = added
                if key in before:
                    graph.get_collection_ref(key)[:] = before[key]
                else:
                    graph.clear_collection(key)


def _in_this_thread(replacement: Callable[..., Any], original: Callable[..., Any]) -> Any:
    """The script's other threads, such as those that prepare its data, get the original."""
    owner = threading.get_ident()

    def call(*args: Any, **kwargs: Any) -> Any:
        return (replacement if threading.get_ident() == owner else original)(*args, **kwargs)

    return call
