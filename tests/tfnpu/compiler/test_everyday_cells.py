"""Cells as people write them, which should compile."""

import tensorflow as tf

from tests.markers import default_on
from tfnpu._src import compat

from .comparing import UNITS, simple
from .traps import LENGTHS, assert_auto_like_the_loop, cases, rnn

layers, where = compat.keras.layers, tf.compat.v2.where


def with_layer(make_layer, **options):
    return lambda: rnn(lambda cell, h: cell.layer(h, **options), layer=make_layer())()


def activation(name):
    return rnn(lambda cell, h: getattr(compat.keras.activations, name)(h * 3) / 3)


def gates(cut):
    def update(cell, x, h):
        keep, new = cut(cell.dense("gates", tf.concat([x, h], 1), 2 * UNITS))
        return h + tf.sigmoid(keep) * (tf.tanh(new) - h)

    return lambda: simple(update)


def moments_norm(cell, h):
    mean, variance = tf.compat.v2.nn.moments(h, [1], keepdims=True)
    return tf.nn.batch_normalization(h, mean, variance, cell.weight("b", UNITS), None, 0.1)


def folded(z):
    return tf.reshape(z, [-1, 2, UNITS])


STEPS = {
    "unstacked_gates": (gates(lambda z: tf.unstack(folded(z), axis=1)), None),
    "indexed_gates": (gates(lambda z: (folded(z)[:, 0], folded(z)[:, 1, :])), None),
    "stack_and_flatten": (rnn(lambda c, h: tf.stack(tf.unstack(h, axis=1)[::-1], 1)), None),
    "moments": (rnn(moments_norm), None),
    "l2_normalize": (rnn(lambda c, h: tf.nn.l2_normalize(h, 1)), None),
    "norm": (rnn(lambda c, h: h / tf.norm(h, axis=1, keepdims=True)), None),
    "std": (rnn(lambda c, h: h / (1 + tf.math.reduce_std(h, 1, keepdims=True))), None),
    "einsum": (rnn(lambda c, h: tf.einsum("bi,ij->bj", h, c.weight("w", UNITS, UNITS))), None),
    "tensordot": (rnn(lambda c, h: tf.tensordot(h, c.weight("w", UNITS, UNITS), 1)), None),
    "tile": (rnn(lambda c, h: tf.tile(h[:, :1], [1, UNITS]) * h), None),
    "tile_two": (rnn(lambda c, h: tf.tile(h[:, :3], [1, 2])[:, 1:]), None),
    "every_other": (rnn(lambda c, h: tf.concat([h[:, ::2], h[:, 1::2]], 1)), None),
    "reversed_columns": (rnn(lambda c, h: h[:, ::-1]), "scattered"),
    "einsum_transposed": (
        rnn(lambda c, h: tf.einsum("bi,ji->bj", h, c.weight("w", UNITS, UNITS))),
        None,
    ),
    "swish": (rnn(lambda c, h: tf.nn.swish(h)), None),
    "softmax": (rnn(lambda c, h: tf.nn.softmax(h * 3)), "op Softmax"),
    "max": (rnn(lambda c, h: h - tf.reduce_max(h, 1, keepdims=True)), "op Max"),
    "cumsum": (rnn(lambda c, h: tf.cumsum(h, 1) / 3), "op Cumsum"),
    "logic": (rnn(lambda c, h: where(~(h > 0.5) | tf.not_equal(tf.sign(h), 1.0), h, 0.1)), None),
    "equal_booleans": (
        rnn(lambda c, h: where(tf.equal(h > 0, c.weight("w", UNITS) > 0), h, -h / 2)),
        None,
    ),
    "unequal_booleans": (rnn(lambda c, h: where(tf.not_equal(h[:, :1] > 0, h > 0), h, 0.1)), None),
    "powers": (rnn(lambda c, h: (h * h + 1) ** -0.5 + (h + 2) ** -1 - h**4 + h**1), None),
    "trained_power": (rnn(lambda c, h: (h + 2) ** c.weight("p")), "op Pow"),
    "complex": (rnn(lambda c, h: tf.abs(tf.complex(h, h))), "op Complex"),
}
KERAS_STEPS = {
    "dense": (
        with_layer(
            lambda: layers.Dense(
                UNITS,
                "tanh",
                kernel_initializer=compat.keras.initializers.Constant(0.3),
                kernel_regularizer="l2",
            )
        ),
        None,
    ),
    "layer_norm": (
        with_layer(lambda: layers.LayerNormalization(epsilon=0.1)),
        None if compat.KERAS_3 or compat.TENSORFLOW_1 else "op FusedBatchNorm",
    ),
    "layer_norm_small_epsilon": (with_layer(lambda: layers.LayerNormalization(epsilon=1e-6)), None),
    "batch_norm": (with_layer(layers.BatchNormalization, training=False), None),
    "dropout_off": (with_layer(lambda: layers.Dropout(0.5), training=False), None),
    "dropout_on": (
        with_layer(lambda: layers.Dropout(1e-7), training=True),
        "op AssignVariableOp" if compat.KERAS_3 else None,
    ),
    "prelu": (with_layer(layers.PReLU), None),
    "relu": (with_layer(lambda: layers.ReLU(0.5, 0.1, 0.2)), None),
    **{
        name: (activation(name), None)
        for name in ("gelu", "swish", "mish", "hard_sigmoid", "hard_swish")
        if hasattr(compat.keras.activations, name)
    },
}


@cases(STEPS)
@default_on("keras3")
def test_tensorflow_ops(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, lengths=LENGTHS, unknown_axes=2)


@cases(KERAS_STEPS)
@default_on("keras3", "tf_keras", "tf26")
def test_keras_layers_and_activations(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause, lengths=LENGTHS, unknown_axes=2)
