"""Uses every name that --tf2 moves to tf_slim."""
import tensorflow as tf
from tensorflow.contrib import layers
from tensorflow.contrib.framework import add_arg_scope, arg_scope
from tensorflow.contrib.layers.python.layers import initializers

slim = tf.contrib.slim


@add_arg_scope
def scaled(x, factor=1):
    return x * factor


def build():
    image, rows = tf.get_variable("image", [2, 6, 5, 4]), tf.get_variable("rows", [3, 7])
    with arg_scope([scaled], factor=3), slim.arg_scope(
        [layers.fully_connected], activation_fn=tf.tanh, weights_regularizer=slim.l2_regularizer(0.1)
    ):
        outputs = [scaled(layers.fully_connected(rows, 5)), tf.losses.get_regularization_loss()]
    outputs += [
        layers.linear(rows, 2),
        layers.relu(rows, 3),
        layers.conv1d(image[0], 3, 2),
        layers.conv2d(image, 3, 2),
        layers.convolution2d(image, 1, 3),
        layers.conv2d_transpose(image, 3, 2),
        layers.separable_conv2d(image, 3, 2, 1),
        layers.max_pool2d(image, 2),
        layers.avg_pool2d(image, 2),
        layers.flatten(image),
        layers.layer_norm(image),
        layers.instance_norm(image),
        layers.group_norm(image, 2),
        layers.dropout(rows, 0.6, seed=3),
        layers.softmax(rows),
        layers.bias_add(rows),
        layers.one_hot_encoding(tf.constant([1, 2]), 4),
        layers.repeat(rows, 2, layers.fully_connected, 4),
        layers.stack(rows, layers.fully_connected, [4, 2]),
        initializers.xavier_initializer(seed=1)([3, 4]),
        layers.xavier_initializer_conv2d(False, seed=1)([3, 4, 2, 5]),
        tf.contrib.layers.variance_scaling_initializer(seed=1)([3, 4]),
        layers.sum_regularizer([layers.l1_regularizer(0.3)])(rows),
        layers.apply_regularization(layers.l1_l2_regularizer(0.3, 0.2), [rows]),
        slim.model_variable("own", [2, 3]) * slim.variable("plain", [3]),
    ]
    chosen = slim.get_variables("Conv_1") + slim.get_trainable_variables("own")
    chosen += slim.get_model_variables("LayerNorm") + slim.get_variables_to_restore(["rows"])
    return outputs + [tf.identity(variable) for variable in chosen]
