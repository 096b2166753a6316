import npu_device
import tensorflow as tf

npu_device.open().as_default()

with tf.device("/gpu:0"):
    weight = tf.Variable(0.0)
    target = tf.ones([]) * 3


@tf.function
def step():
    with tf.device("/gpu:0"):
        with tf.GradientTape() as tape:
            loss = (weight - target) ** 2
        weight.assign_sub(0.1 * tape.gradient(loss, weight))
    return loss


losses = [float(step()) for _ in range(3)]
