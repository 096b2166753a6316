"""The arguments of a call of either loop, in one form."""

from __future__ import annotations

import copy
import dataclasses
import inspect
from typing import Any, Callable

import tensorflow as tf

from . import internals


@dataclasses.dataclass(frozen=True)
class Request:
    """`cells` and `initial_states` hold one entry for each direction."""

    loop: Callable[..., Any]
    cells: tuple[Any, ...]
    inputs: Any
    initial_states: tuple[Any, ...]
    dtype: Any
    sequence_length: Any
    scope: Any
    time_major: bool
    training: Any
    engine: str

    @classmethod
    def of(cls, loop: Callable[..., Any], args: Any, kwargs: Any) -> Request:
        bound = inspect.signature(loop).bind(*args, **kwargs)
        bound.apply_defaults()
        arguments = dict(bound.arguments)
        sides = [""] if "cell" in arguments else ["_fw", "_bw"]
        cells = tuple(arguments.pop(f"cell{side}") for side in sides)
        states = tuple(arguments.pop(f"initial_state{side}") for side in sides)
        arguments["scope"] = arguments["scope"] or (
            "rnn" if len(cells) == 1 else "bidirectional_rnn"
        )
        return cls(loop, cells, initial_states=states, **arguments)

    def run_loop(self) -> Any:
        return self.loop(
            *self.cells,
            self.inputs,
            *self.initial_states,
            self.dtype,
            self.sequence_length,
            self.scope,
            time_major=self.time_major,
            training=self.training,
            engine=self.engine,
        )

    def reusing_variables(self) -> Request:
        with tf.compat.v1.variable_scope(self.scope, auxiliary_name_scope=False) as entered:
            scope = copy.copy(entered)
        scope.reuse_variables()
        return dataclasses.replace(self, scope=scope)


def describe_cells(cells: tuple[Any, ...]) -> str:
    return " and ".join(map(_describe, cells))


def _describe(cell: Any) -> str:
    """Such as "DropoutWrapper(GRUCell)"."""
    names = dict.fromkeys(map(_describe, internals.wrapped_cells(cell)))
    return type(cell).__name__ + (f"({', '.join(names)})" if names else "")
