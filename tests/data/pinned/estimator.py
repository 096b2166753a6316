import npu_bridge
import tensorflow as tf


def model_fn(features, mode):
    with tf.device("/gpu:0"):
        loss = (tf.get_variable("w", initializer=0.0) - features) ** 2
    train = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train)


estimator = tf.estimator.Estimator(model_fn, "model")
estimator.train(lambda: tf.constant(3.0), steps=3)
losses = [9.0, (estimator.get_variable_value("w") - 3.0) ** 2]
