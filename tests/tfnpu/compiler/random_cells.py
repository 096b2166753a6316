"""Makes, from a seed, a cell of random ops from the compiler's vocabulary."""

import random

import numpy as np
import tensorflow as tf

from .comparing import Cell

WIDTHS = (1, 1, 2, 3, 5, 7, 8, 16, 17, 19, 33)
where, raw = tf.compat.v2.where, tf.raw_ops


def _positive(x):
    return tf.square(tf.tanh(x)) + 0.5


def _as_float(mask):
    return tf.cast(mask, tf.float32)


# Each is smooth enough, and small enough, for rounding errors not to grow much over a few steps.
UNARY = (
    *(tf.abs, tf.cos, tf.sin, tf.math.erf, tf.math.erfc, tf.sigmoid, tf.tanh, tf.negative),
    *(tf.nn.relu, tf.nn.elu, tf.nn.selu, tf.nn.softplus, tf.nn.softsign, tf.nn.leaky_relu),
    *(tf.identity, tf.stop_gradient, tf.math.log_sigmoid),
    lambda x: tf.nn.relu6(x * 5) / 5,
    lambda x: tf.exp(tf.tanh(x)),
    lambda x: tf.math.expm1(tf.tanh(x)),
    lambda x: tf.math.log(_positive(x)),
    lambda x: tf.math.log1p(_positive(x)),
    lambda x: tf.sqrt(_positive(x)),
    lambda x: tf.math.rsqrt(_positive(x)),
    lambda x: tf.math.reciprocal(_positive(x)),
    lambda x: raw.Inv(x=_positive(x)),
    lambda x: _positive(x) ** 0.5,
    lambda x: tf.tanh(x) ** 2,
    lambda x: tf.tanh(x) ** 3,
    lambda x: tf.tanh(x) ** 4 + x**1,
    lambda x: _positive(x) ** -1 - _positive(x) ** -0.5,
    lambda x: tf.tile(x, [1, 2]),
    lambda x: tf.tile(x[:, :1], [1, 19]),
    lambda x: tf.subtract(*tf.unstack(tf.tanh(tf.stack([x, tf.cos(x)], 1)), axis=1)),
    lambda x: tf.stack([x[:, -1], tf.reduce_mean(x, 1)], -1),
    lambda x: tf.stack([x, -x, tf.sin(x)], 1)[:, ::2, -1],
    lambda x: tf.floor(x + 0.37) * 0.5,
    lambda x: tf.sign(x - 0.123) + x,
    lambda x: tf.clip_by_value(x, -0.41, 0.53),
    lambda x: tf.add_n([x, tf.ones_like(x), tf.sin(x)]),
    lambda x: x + tf.zeros_like(x),
    lambda x: tf.compat.v1.where(x > 0.11, x, -x),
    lambda x: x * _as_float(tf.equal(tf.floor(x + 0.37), 0.0)),
    lambda x: tf.reduce_mean(x, 1, keepdims=True),
    lambda x: x - tf.reduce_mean(x, -1, keepdims=True),
    lambda x: tf.tanh(tf.reduce_sum(x, 1) / 4)[:, None],
    lambda x: tf.squeeze(tf.sigmoid(tf.expand_dims(x, 1)), 1),
    lambda x: tf.reshape(tf.reshape(x, [-1]) * 0.5, [-1, _width(x)]),
)
# The comparisons have a margin, because two equal values may be rounded in different ways.
BINARY = (
    *(tf.add, tf.add, tf.subtract, lambda a, b: raw.Add(x=a, y=b)),
    lambda a, b: a * tf.tanh(b),
    lambda a, b: tf.tanh(a) * b,
    lambda a, b: a / _positive(b),
    lambda a, b: raw.Div(x=a, y=_positive(b)),
    lambda a, b: tf.maximum(a, b + 0.013),
    lambda a, b: tf.minimum(a, b + 0.013),
    lambda a, b: tf.math.squared_difference(tf.tanh(a), tf.tanh(b)),
    lambda a, b: where(a > b + 0.013, a, -b),
    lambda a, b: where(a <= 0.21, b, 0.5),
    lambda a, b: where(tf.logical_and(a < 0.31, b >= -0.27), a, b),
    lambda a, b: where(~(a < 0.31) | tf.not_equal(tf.floor(b + 0.37), 0.0), a, b),
    lambda a, b: _as_float(a >= 0.19) * b,
)


def _width(tensor):
    return tensor.shape.as_list()[1]


class Design:
    """The sizes of a random cell and of a call of it."""

    def __init__(self, seed):
        rng, self._seed = random.Random(seed), seed
        self.steps, self.batch = rng.choice((1, 2, 5, 7)), rng.choice((1, 2, 3, 5, 7, 13))
        self.depths = [rng.choice(WIDTHS) for _ in range(rng.choice((1, 1, 2, 3)))]
        self.layers = [
            [rng.choice(WIDTHS) for _ in range(rng.choice((0, 1, 1, 2, 2, 3)))]
            for _ in range(rng.choice((1, 1, 2, 3)))
        ]
        ragged = [rng.randint(0, self.steps) for _ in range(self.batch)]
        self.lengths = rng.choice((None, ragged))
        self.both_directions, self.unknown_axes = rng.random() < 0.2, rng.choice((0, 1, 2))

    def cell(self):
        def step(cell, inputs, state):
            return _Step(cell, random.Random(-self._seed), self.batch).run(inputs, state)

        return Cell(step, self.layers)


class _Step:
    """One call of the cell. Each call makes the same choices."""

    def __init__(self, cell, rng, batch):
        self._cell, self._rng, self._batch, self._values = cell, rng, batch, []

    def run(self, inputs, state):
        rng, outputs, new_state = self._rng, list(inputs), []
        for old in state:
            self._values = [*outputs, *old]
            for _ in range(rng.randint(2, 14 // len(state) + 2)):
                self._values.append(self._operation())
            new_state.append([self._update(each, old) for each in old])
            candidates = [*self._values[-2:], *new_state[-1], self._any()]
            outputs = [rng.choice(candidates) for _ in range(rng.choice((1, 1, 2, 3)))]
        return outputs, new_state

    def _update(self, own, old):
        kind = self._rng.random()
        if kind < 0.25:  # A state that stays, is swapped, or delays another value.
            same = [v for v in (*old, *self._values) if _width(v) == _width(own)]
            return self._rng.choice(same)
        if kind < 0.3:
            return self._each_row(_width(own))
        new = self._fitted(self._any(), _width(own))
        return tf.tanh(new if kind < 0.6 else new + own)

    def _any(self):
        return self._rng.choice(self._rng.choice((self._values, self._values[-3:])))

    def _operation(self):
        rng, x = self._rng, self._any()
        kind = rng.choice(("unary", "binary", "outside", "product", "slice", "concat", "sum"))
        if kind == "unary":
            return rng.choice(UNARY)(x)
        if kind == "product":
            return self._product(x, rng.choice(WIDTHS))
        if kind == "slice":
            return self._slice(x, rng.randint(1, _width(x)))
        if kind == "concat":
            parts = [self._any() for _ in range(rng.randint(1, 2))]
            parts += [x] if rng.random() < 0.8 else [x, self._each_row(rng.choice(WIDTHS))]
            return tf.concat(rng.sample(parts, len(parts)), rng.choice((1, -1)))
        if kind == "sum":
            terms = [x, self._beside(x, rng.random() < 0.4)]
            widest = terms[0] + terms[1]
            count = rng.randint(1, 2) if _width(widest) > 1 else 1
            terms += [self._beside(widest, rng.random() < 0.4) for _ in range(count)]
            first, *others = rng.sample(terms, len(terms))
            return sum(others, first) * 0.5
        return rng.choice(BINARY)(*rng.sample([x, self._beside(x, kind == "outside")], 2))

    def _beside(self, x, is_outside):
        """A value that broadcasts against `x`."""
        rng = self._rng
        width = rng.choice(WIDTHS) if _width(x) == 1 else rng.choice((1, _width(x), _width(x)))
        if not is_outside:
            return self._fitted(self._any(), width)
        return rng.choice(
            (
                lambda: tf.constant(rng.uniform(-1, 1)),
                lambda: self._weight(),
                lambda: self._weight(width),
                lambda: tf.sigmoid(self._weight(1, width)),
                lambda: tf.stop_gradient(self._weight(width)),
                lambda: self._each_row(width),
            )
        )()

    def _each_row(self, width):
        if self._rng.random() < 0.5:
            return self._weight(self._batch, width) * 1
        rows = tf.cast(tf.range(tf.shape(self._values[0])[0]), tf.float32)
        return tf.sin(rows[:, None] + np.arange(width, dtype=np.float32))

    def _weight(self, *shape):
        """Two weights of one shape are often the same weight."""
        return tf.convert_to_tensor(self._cell.weight(f"{shape} {self._rng.randint(0, 1)}", *shape))

    def _fitted(self, x, width):
        if _width(x) >= width and self._rng.random() < 0.6:
            return self._slice(x, width)
        return self._product(x, width)

    def _product(self, x, width):
        transposed = self._rng.random() < 0.3
        kernel = self._weight(*((width, _width(x)) if transposed else (_width(x), width)))
        product = tf.matmul(x, kernel / _width(x) ** 0.5, transpose_b=transposed)
        return tf.nn.bias_add(product, self._weight(width)) if self._rng.random() < 0.4 else product

    def _slice(self, x, width):
        rng, whole = self._rng, _width(x)
        start = rng.randint(0, whole - width)
        sizes = [size for size in (start, width, whole - start - width) if size]
        ways = [
            lambda: x[:, start : start + width],
            lambda: x[..., start - whole :][:, :width],
            lambda: tf.slice(x, [0, start], [-1, width]),
            lambda: tf.split(x, sizes, 1)[start > 0],
        ]
        if whole % width == 0:
            ways.append(lambda: rng.choice(tf.split(x, whole // width, -1)))
        if width == 1:
            ways.append(lambda: tf.expand_dims(x[:, start], 1))
        return rng.choice(ways)()
