"""The model of the checkpoint in tests/data/contrib, for the original layers or ours."""

from unittest import mock

import tensorflow as tf

from . import cases

v1 = tf.compat.v1
# By variable scope: the class, the number of layers and the direction.
LAYERS = {
    "gru": ("CudnnGRU", 2, "unidirectional"),
    "gru_both": ("CudnnGRU", 2, "bidirectional"),
    "lstm": ("CudnnLSTM", 1, "unidirectional"),
    "lstm_both": ("CudnnLSTM", 2, "bidirectional"),
}
# The original names a layer's weights differently if a call builds it.
BUILT_BY_A_CALL = {"gru", "lstm_both"}


def built(cudnn_rnn, scope, **scope_options):
    kind, count, direction = LAYERS[scope]
    with v1.variable_scope(scope, **scope_options):
        layer = getattr(cudnn_rnn, kind)(count, 3, direction=direction)
        if scope in BUILT_BY_A_CALL:
            with mock.patch.object(layer, "call", lambda inputs, training=None: inputs):
                layer(tf.ones([1, 1, cases.DEPTH]))
        else:
            layer.build([None, None, cases.DEPTH])
    return layer


def build(cudnn_rnn):
    """The built layers, and a step of Adam that needs no cuDNN."""
    layers = {scope: built(cudnn_rnn, scope) for scope in LAYERS}
    # One layer's slots are enough, and keep the file small.
    loss = tf.reduce_sum(tf.sin(3 * layers["lstm"].kernel))
    return layers, v1.train.AdamOptimizer(0.1).minimize(loss)


def inputs_for(layer):
    x = cases.values_for("x", [cases.STEPS, cases.BATCH, cases.DEPTH])
    shapes = layer.state_shape(cases.BATCH)
    return x, tuple(cases.values_for(name, shape) for name, shape in zip("hc", shapes))


def attributes(layer):
    names = (
        "name scope_name num_layers num_units num_dirs direction input_mode input_size rnn_mode "
        "dtype canonical_weight_shapes canonical_bias_shapes"
    )
    values = [getattr(layer, name) for name in names.split()]
    weights = [each.op.name for each in layer.trainable_variables]
    return str([*values, layer.state_shape(9), layer.saveable.name, weights])
