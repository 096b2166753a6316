"""The TensorFlow ops that a step may apply to its rows, each written in a program's few ops.

Each has the same value as TensorFlow's, and through `gradients` the same gradient, also at kinks.
"""

from __future__ import annotations

import functools
import operator
from typing import Any, Callable, Iterable

import tensorflow as tf

from .program import SHARED, Value

_SELU_SCALE, _SELU_ALPHA = 1.0507009873554805, 1.6732632423543772


def _primitive(name: str) -> Callable[..., Value]:
    return lambda op, first, *others: first.apply(name, *others)


def _elu(x: Value, alpha: float = 1.0) -> Value:
    below = x.apply("minimum", 0.0).apply("expm1")
    return x.like(0).apply("greater", x).apply("select", below if alpha == 1 else below * alpha, x)


def _total(terms: Iterable[Value]) -> Value:
    """Starts from a term with rows, because each node that computes must have them."""
    return functools.reduce(operator.add, sorted(terms, key=lambda term: term.node.op in SHARED))


def _square(x: Value) -> Value:
    return x * x


def _equal(a: Value, b: Value) -> Value:
    if a.dtype == "bool":  # TensorFlow cannot order these. The one that is negated must have rows.
        a, b = (b, a) if b.node.op in SHARED else (a, b)
        return a.apply("select", b, b.apply("select", 0.0, 1.0))
    return _both(a.apply("greater_equal", b), b.apply("greater_equal", a))


def _both(a: Value, b: Value) -> Value:
    return a.apply("select", b, 0.0)


# Each function takes the op and its arguments, which broadcast against each other.
ELEMENTWISE: dict[str, Callable[..., Value]] = {
    **{
        kind: _primitive(kind.lower())
        for kind in (
            *("Abs", "Cos", "Erf", "Exp", "Expm1", "Floor", "Log", "Log1p", "Maximum", "Minimum"),
            *("Relu", "Rsqrt", "Sigmoid", "Sign", "Sin", "Softplus", "Sqrt", "Tanh", "Greater"),
        )
    },
    **dict.fromkeys(("Add", "AddV2", "BiasAdd"), _primitive("add")),
    **dict.fromkeys(("Div", "RealDiv"), _primitive("divide")),
    **dict.fromkeys(("Select", "SelectV2"), _primitive("select")),
    **dict.fromkeys(("Inv", "Reciprocal"), lambda op, x: x.like(1) / x),
    "Sub": _primitive("subtract"),
    "Mul": _primitive("multiply"),
    "GreaterEqual": _primitive("greater_equal"),
    "StopGradient": _primitive("stop_gradient"),
    "AddN": lambda op, *terms: _total(terms),
    "Cast": lambda op, x: x.cast(op.outputs[0].dtype.name),
    "Elu": lambda op, x: _elu(x),
    "Equal": lambda op, a, b: _equal(a, b),
    "Erfc": lambda op, x: x.like(1) - x.apply("erf"),
    "LeakyRelu": lambda op, x: x.apply("greater", 0.0).apply("select", x, x * op.get_attr("alpha")),
    "Less": lambda op, a, b: b.apply("greater", a),
    "LessEqual": lambda op, a, b: b.apply("greater_equal", a),
    "LogicalAnd": lambda op, a, b: _both(a, b),
    "LogicalNot": lambda op, a: a.apply("select", 0.0, 1.0),
    "LogicalOr": lambda op, a, b: a.apply("select", 1.0, b),
    "Neg": lambda op, x: -x,
    "NotEqual": lambda op, a, b: _equal(a, b).apply("select", 0.0, 1.0),
    "Relu6": lambda op, x: x.apply("greater_equal", 6.0).apply("select", 6.0, x.apply("relu")),
    "Selu": lambda op, x: _elu(x, _SELU_ALPHA) * _SELU_SCALE,
    "Softsign": lambda op, x: x / (x.apply("abs") + 1),
    "Square": lambda op, x: _square(x),
    "SquaredDifference": lambda op, a, b: _square(a - b),
}

# By the exponent of a "Pow".
POWERS: dict[float, Callable[[Value], Value]] = {
    -1: lambda x: x.like(1) / x,
    -0.5: lambda x: x.apply("rsqrt"),
    0.5: lambda x: x.apply("sqrt"),
    1: lambda x: x,
    2: _square,
    3: lambda x: x * x * x,
    4: lambda x: _square(_square(x)),
}

# The block cells take their weights through these: `product(parts, kernel)` multiplies the joined
# parts by a kernel, and `value(tensor)` is any other argument. Their gradient ops pass back only
# what comes through the state.
Product = Callable[["list[Value]", tf.Tensor], Value]


def _lstm_block(op: tf.Operation, value: Callable[[Any], Value], product: Product) -> list[Value]:
    x, c, h, kernel, *peepholes, bias = op.inputs
    c, peeps = value(c), op.get_attr("use_peephole")
    i, ci, f, o = (product([value(x), value(h)], kernel) + value(bias)).split([c.width] * 4)
    f += op.get_attr("forget_bias")
    if peeps:
        i, f = i + c * value(peepholes[0]), f + c * value(peepholes[1])
    i, ci, f = i.apply("sigmoid"), ci.apply("tanh"), f.apply("sigmoid")
    c, clip = ci * i + c * f, op.get_attr("cell_clip")
    if clip > 0:  # The op's gradient takes no notice of the clip.
        c = _stop(c.apply("minimum", clip).apply("maximum", -clip)) + (c - _stop(c))
    o = (o + c * value(peepholes[2]) if peeps else o).apply("sigmoid")
    co = c.apply("tanh")
    return [_stop(i), c, _stop(f), _stop(o), _stop(ci), _stop(co), co * o]


def _gru_block(op: tf.Operation, value: Callable[[Any], Value], product: Product) -> list[Value]:
    x, h, gate_kernel, kernel, gate_bias, bias = op.inputs
    x, h = value(x), value(h)
    r, u = (product([x, h], gate_kernel) + value(gate_bias)).apply("sigmoid").split([h.width] * 2)
    c = (product([x, r * h], kernel) + value(bias)).apply("tanh")
    return [_stop(r), _stop(u), _stop(c), u * (h - c) + c]


def _stop(x: Value) -> Value:
    return x.apply("stop_gradient")


BLOCK_CELLS = {"LSTMBlockCell": _lstm_block, "GRUBlockCell": _gru_block}
