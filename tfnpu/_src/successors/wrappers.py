"""The projection and embedding wrappers of `tf.contrib.rnn`.

Here and in the cells, private attributes keep the originals' names, which subclasses read.
"""

from __future__ import annotations

import math
from typing import Any, Callable

import tensorflow as tf

from .. import compat
from ..cells import protocol
from ..cells.equations import affine
from ..validation import whole_number
from .requirements import require_sessions

v1 = tf.compat.v1


class _Projection:
    """A `kernel` and a `bias` in the current variable scope, for inputs like `example`."""

    def __init__(self, example: Any, width: int) -> None:
        parts = tf.nest.flatten(example)
        if not parts or any(p.shape.rank != 2 or p.shape.as_list()[1] is None for p in parts):
            raise ValueError(
                "A projection needs tensors of the shape [batch, depth], with a known depth, but "
                f"got {[str(part.shape) for part in parts]}."
            )
        depth, dtype = sum(part.shape.as_list()[1] for part in parts), parts[0].dtype
        self._weights = v1.get_variable("kernel", [depth, width], dtype)
        with v1.variable_scope(v1.get_variable_scope()) as scope:
            scope.set_partitioner(None)
            self._biases = v1.get_variable("bias", [width], dtype, v1.zeros_initializer())

    def __call__(self, values: Any) -> tf.Tensor:
        parts = tf.nest.flatten(values)
        joined = tf.concat(parts, 1) if len(parts) > 1 else parts[0]
        return affine(joined, self._weights, self._biases)


class _Wrapper(compat.TF1Cell):
    def __init__(self, cell: Any, reuse: Any) -> None:
        super().__init__(_reuse=reuse)
        protocol.check_cell("cell", cell)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with tf.name_scope(f"{type(self).__name__}ZeroState"):
            if hasattr(self._cell, "zero_state"):
                return self._cell.zero_state(batch_size, dtype)
            return protocol.zero_state(self._cell, batch_size, dtype)


class _ProjectionWrapper(_Wrapper):
    def __init__(self, cell: Any, activation: Callable[..., Any] | None, reuse: Any) -> None:
        super().__init__(cell, reuse)
        self._activation = activation
        self._linear: _Projection | None = None

    def _project(self, values: Any, width: int) -> tf.Tensor:
        if self._linear is None:
            self._linear = _Projection(values, width)
        projected = self._linear(values)
        return self._activation(projected) if self._activation else projected


class InputProjectionWrapper(_ProjectionWrapper):
    """Passes each input through a dense layer of `num_proj` units before `cell` reads it.

    `input_size` has no effect, as in the original.
    """

    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Callable[..., Any] | None = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, activation, reuse)
        self._num_proj = num_proj

    @compat.skip_autograph
    def call(self, inputs: Any, state: Any) -> tuple[Any, Any]:
        return self._cell(self._project(inputs, self._num_proj), state)


class OutputProjectionWrapper(_ProjectionWrapper):
    """Passes each output of `cell` through a dense layer of `output_size` units."""

    def __init__(
        self,
        cell: Any,
        output_size: int,
        activation: Callable[..., Any] | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, activation, reuse)
        self._output_size = whole_number("output_size", output_size, at_least=1)

    @property
    def output_size(self) -> int:
        return self._output_size

    @compat.skip_autograph
    def call(self, inputs: Any, state: Any) -> tuple[tf.Tensor, Any]:
        output, new_state = self._cell(inputs, state)
        return self._project(output, self._output_size), new_state


class EmbeddingWrapper(_Wrapper):
    """Takes one id for each row, and gives `cell` that row of the variable `embedding`.

    The table starts from `initializer`, else from the variable scope's, else uniform with a
    variance of 1.
    """

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, reuse)
        self._embedding_classes = whole_number("embedding_classes", embedding_classes, at_least=1)
        self._embedding_size = whole_number("embedding_size", embedding_size, at_least=1)
        self._initializer = initializer

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[Any, Any]:
        require_sessions(self)
        initializer = (
            self._initializer
            or v1.get_variable_scope().initializer
            or v1.random_uniform_initializer(-math.sqrt(3), math.sqrt(3))
        )
        shape = [self._embedding_classes, self._embedding_size]
        with tf.device("/cpu:0"):  # A large table may not fit an accelerator.
            table = v1.get_variable(
                "embedding", shape, tf.nest.flatten(state)[0].dtype, initializer
            )
        return self._cell(v1.nn.embedding_lookup(table, tf.reshape(inputs, [-1])), state)
