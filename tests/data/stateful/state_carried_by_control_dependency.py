import tensorflow.compat.v1 as tf


def build():
    x = tf.ones([1, 2, 1])
    h = tf.get_variable("h", [1, 1], initializer=tf.zeros_initializer(), trainable=False)
    cell = tf.nn.rnn_cell.BasicRNNCell(1)
    with tf.variable_scope("m", initializer=tf.constant_initializer(0.5)):
        outputs, state = tf.nn.static_rnn(cell, tf.unstack(x, axis=1), initial_state=h)
    with tf.control_dependencies([h.assign(state)]):  # carry the state to the next batch
        return tf.stack(outputs, axis=1)
