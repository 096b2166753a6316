import tensorflow as tf


def train(head):
    x = tf.random_normal([4, 3, 2], seed=1)
    with tf.device("/gpu:0"):
        _, state = tf.nn.dynamic_rnn(tf.contrib.rnn.GRUCell(5), x, dtype=tf.float32)
        loss = tf.reduce_mean(tf.square(head(state) - 3))
    step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return [session.run([loss, step])[0] for _ in range(10)]


def crf():
    return tf.contrib.crf.crf_decode  # noqa: NPU203
