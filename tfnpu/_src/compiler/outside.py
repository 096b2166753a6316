"""Builds, ahead of the loop, the parts of a step that depend on neither its inputs nor its state.

These are reads of the weights and whatever is computed from them alone. They may be made of any
ops, because they are copied as they are, and TensorFlow differentiates them.
"""

from __future__ import annotations

import inspect
from typing import Any

import tensorflow as tf

from .tracing import Trace

# These ops only move numbers, so they give the same before a cast as after it.
_MOVES = {"Identity", "Reshape", "Slice", "Split", "SplitV", "StridedSlice", "Transpose", "Unpack"}


class Outside:
    """Copies of a trace's ops in the graph around it, or their eager results.

    Attributes:
        inputs: The flattened inputs, `[steps, batch, ...]`.
        state: The flattened state before the first of these steps.
    """

    def __init__(
        self, trace: Trace, inputs: list[tf.Tensor], state: list[tf.Tensor], steps: Any, batch: Any
    ) -> None:
        self.inputs, self.state, self.steps, self.batch = inputs, state, steps, batch
        self._trace = trace
        self._copies: dict[Any, list[tf.Tensor]] = {}

    def sequence(self, n: int, width: int) -> tf.Tensor:
        tensor = self.inputs[n]
        if tensor.shape.rank == 3:
            return tensor
        return tf.reshape(tensor, [self.steps, self.batch, width])

    def first_state(self, n: int, width: int) -> tf.Tensor:
        tensor = self.state[n]
        shape = tensor.shape.as_list() if tensor.shape.rank else None
        if isinstance(self.batch, int) and shape == [self.batch, width]:
            return tensor
        # Many cells broadcast a first state of one row.
        return tf.broadcast_to(tensor, [self.batch, width])

    def stand_in_for_rows(self, operation: tf.Operation, width: int) -> None:
        """Let an op that reads only the shape of its argument be copied, with zeros for that."""
        zeros = tf.zeros([self.batch, width], operation.inputs[0].dtype)
        self._copies[operation.name] = _call(operation, [zeros])

    def copy(self, tensor: tf.Tensor) -> tf.Tensor:
        # No recursion, because a weight may come from a long chain, such as a product of rotations.
        pending = [tensor]
        while pending:
            if self._copied(pending[-1]) is not None:
                pending.pop()
                continue
            operation = pending[-1].op
            missing = [each for each in operation.inputs if self._copied(each) is None]
            pending += missing
            if not missing:
                self._copies[operation.name] = _call(
                    operation, [*map(self._copied, operation.inputs)]
                )
        return self._copied(tensor)

    def _copied(self, tensor: tf.Tensor) -> tf.Tensor | None:
        if tensor.name in self._trace.captures:
            return self._trace.captures[tensor.name]
        results = self._copies.get(tensor.op.name)
        return None if results is None else results[tensor.value_index]

    def weight(self, tensor: tf.Tensor) -> tf.Tensor:
        """`copy`, but from before a cast to half precision.

        A gradient that is summed over all steps can overflow float16 where no single step's does.
        """
        operation = tensor.op
        if tensor.name in self._trace.captures or tensor.dtype not in (tf.float16, tf.bfloat16):
            return self.copy(tensor)
        if operation.type == "Cast" and operation.inputs[0].dtype == tf.float32:
            return self.copy(operation.inputs[0])
        if operation.type not in _MOVES:
            return self.copy(tensor)
        if ("wide", operation.name) not in self._copies:
            arguments = [
                self.weight(each) if each.dtype == tensor.dtype else self.copy(each)
                for each in operation.inputs
            ]
            self._copies["wide", operation.name] = _call(operation, arguments)
        return self._copies["wide", operation.name][tensor.value_index]

    def row_blocks(self, matrix: tf.Tensor, transposed: bool, heights: tuple[int, ...]) -> Any:
        key = (matrix.name, transposed, heights)
        if key not in self._copies:
            whole = tf.transpose(self.weight(matrix)) if transposed else self.weight(matrix)
            self._copies[key] = tf.split(whole, list(heights)) if len(heights) > 1 else [whole]
        return self._copies[key]

    def at_every_step(self, tensor: tf.Tensor, width: int) -> tf.Tensor:
        """A value that differs between rows, such as a Keras cell's dropout mask, as a sequence."""
        rows = tf.broadcast_to(self.copy(tensor), [self.batch, width])
        return tf.tile(rows[None], [self.steps, 1, 1])

    def draws(self, tensor: tf.Tensor, width: int) -> tf.Tensor:
        """What a random op would give at every step, drawn at once."""
        operation = tensor.op
        is_seeded = operation.get_attr("seed") or operation.get_attr("seed2")
        seeds = tf.compat.v1.random.get_seed(operation.get_attr("seed2") if is_seeded else None)
        one_step = tf.cast(self.copy(operation.inputs[0]), tf.int32)
        shape = tf.concat([[self.steps], [1] * (2 - tensor.shape.rank), one_step], 0)
        values = getattr(tf.raw_ops, operation.type)(
            shape=shape, dtype=tensor.dtype, seed=seeds[0] or 0, seed2=seeds[1] or 0
        )
        return tf.broadcast_to(values, [self.steps, self.batch, width])


def can_copy(operation: tf.Operation) -> bool:
    holds_function = any("func" in attribute.type for attribute in operation.op_def.attr)
    is_raw_op = operation.type == "Const" or hasattr(tf.raw_ops, operation.type)
    return is_raw_op and not holds_function and not operation.type.startswith("Placeholder")


def _call(operation: tf.Operation, inputs: list[tf.Tensor]) -> list[tf.Tensor]:
    """Make the same op again, on other inputs."""
    if operation.type == "Const":
        value = operation.get_attr("value")
        return [tf.constant(tf.make_ndarray(value), value.dtype)]
    function, definition = getattr(tf.raw_ops, operation.type), operation.op_def
    # The function takes the op's inputs, and then the attributes that it cannot infer from those.
    # A few of either have another name there.
    names = [name for name in inspect.signature(function).parameters if name != "name"]
    arguments, remaining = {}, iter(inputs)
    for name, declared in zip(names, definition.input_arg):
        if declared.number_attr or declared.type_list_attr:
            count = operation.get_attr(declared.number_attr or declared.type_list_attr)
            count = count if declared.number_attr else len(count)
            arguments[name] = [next(remaining) for _ in range(count)]
        else:
            arguments[name] = next(remaining)
    inferred = {
        name
        for each in definition.input_arg
        for name in (each.type_attr, each.number_attr, each.type_list_attr)
    }
    attributes = [each.name for each in definition.attr if each.name not in inferred]
    renamed = (name for name in attributes if name not in names)
    for name in names[len(arguments) :]:
        arguments[name] = operation.get_attr(name if name in attributes else next(renamed))
    results = tf.nest.flatten(function(**arguments))
    for result, original in zip(results, operation.outputs):
        result.set_shape(original.shape)
    return results
