"""The TensorFlow ops for a program's nodes."""

from __future__ import annotations

import collections
from typing import Any, Callable, Iterable

import tensorflow as tf

from ...compiler.program import BUNDLE, CONSTANT, VECTOR, Node, Program

_ELEMENTWISE: dict[str, Callable[..., tf.Tensor]] = {
    **{
        name: getattr(tf.math, name)
        for name in (
            *("abs", "cos", "erf", "exp", "expm1", "floor", "log", "log1p", "rsqrt", "sigmoid"),
            *("sign", "sin", "softplus", "sqrt", "tanh", "greater", "greater_equal", "maximum"),
            *("minimum", "multiply", "subtract"),
        )
    },
    "add": lambda a, b: tf.raw_ops.AddV2(x=a, y=b),
    "divide": tf.realdiv,
    "relu": tf.nn.relu,
    "select": tf.compat.v2.where,
    "stop_gradient": tf.stop_gradient,
    "sigmoid_gradient": lambda y, d: tf.raw_ops.SigmoidGrad(y=y, dy=d),
    "tanh_gradient": lambda y, d: tf.raw_ops.TanhGrad(y=y, dy=d),
    "relu_gradient": lambda y, d: tf.raw_ops.ReluGrad(gradients=d, features=y),
}


def evaluate(program: Program, numbers: Iterable[int], values: dict[Any, tf.Tensor]) -> None:
    """Add these nodes to `values`, which holds their other arguments."""
    numbers = [n for n in numbers if n not in values]
    slices = collections.defaultdict(list)
    for n in numbers:
        if program.nodes[n].op == "slice":
            slices[program.nodes[n].arguments[0]].append(n)
    for n in numbers:
        node = program.nodes[n]
        if node.op != "slice":
            values[n] = _evaluate(program, node, values)
        elif n not in values:
            (whole,) = node.arguments
            values.update(_slices(program, whole, slices[whole], values[whole]))


def transposed(matrix: int) -> Any:
    """The key under which `values` may hold a matrix that has been transposed ahead of a loop."""
    return "transposed", matrix


def total(factors: list[tf.Tensor]) -> tf.Tensor:
    """One of a program's sums. In half precision, its many small terms would be lost."""
    factors = [tf.cast(each, tf.float32) if each.dtype.size == 2 else each for each in factors]
    if len(factors) == 1:
        return tf.reduce_sum(factors[0], 0)
    return tf.matmul(*factors, transpose_a=True)


def _evaluate(program: Program, node: Node, values: dict[Any, tf.Tensor]) -> tf.Tensor:
    arguments = [values[n] for n in node.arguments]
    if node.op == CONSTANT:
        return tf.constant(
            bool(node.attribute) if node.dtype == "bool" else node.attribute, node.dtype
        )
    if node.op == "matmul":
        rows, matrix, *addend = arguments
        if node.attribute and transposed(node.arguments[1]) in values:
            product = tf.matmul(rows, values[transposed(node.arguments[1])])
        else:
            product = tf.matmul(rows, matrix, transpose_b=node.attribute)
        return _add(program, product, node.arguments[2], *addend) if addend else product
    if node.op == "add" and program.nodes[node.arguments[0]].op == VECTOR:
        return _add(program, arguments[1], node.arguments[0], arguments[0])
    if node.op == "cast":
        return tf.cast(arguments[0], node.dtype)
    if node.op in ("concat", BUNDLE):
        return tf.concat(arguments, 1)
    if node.op == "row_sum":
        return tf.reduce_sum(arguments[0], 1, keepdims=True)
    if node.op == "widen":
        return tf.tile(arguments[0], [1, node.width])
    if node.op == "zeros":
        return tf.zeros([tf.shape(arguments[0])[0], node.width], node.dtype)
    return _ELEMENTWISE[node.op](*arguments)


def _add(program: Program, rows: tf.Tensor, number: int, addend: tf.Tensor) -> tf.Tensor:
    """BiasAdd is faster than an addition that broadcasts."""
    node = program.nodes[number]
    is_bias = node.op == VECTOR and rows.shape.as_list()[1] == node.width
    return tf.nn.bias_add(rows, addend) if is_bias else _ELEMENTWISE["add"](rows, addend)


def _slices(program: Program, whole: int, numbers: list[int], rows: tf.Tensor) -> dict[int, Any]:
    """All slices of one value, with one op if they do not overlap."""
    spans = {n: (program.nodes[n].attribute, program.nodes[n].width) for n in numbers}
    cuts = {0, program.nodes[whole].width}
    ordered = sorted(cuts.union(*((start, start + width) for start, width in spans.values())))
    pieces = [(start, end - start) for start, end in zip(ordered, ordered[1:])]
    if len(spans) == 1 or not set(spans.values()) <= set(pieces):
        return {n: tf.slice(rows, [0, start], [-1, width]) for n, (start, width) in spans.items()}
    widths = [width for _, width in pieces]
    parts = dict(zip(pieces, tf.split(rows, len(widths) if len(set(widths)) == 1 else widths, 1)))
    return {n: parts[span] for n, span in spans.items()}
