import numpy as np
import tensorflow as tf

# This fails once TensorFlow has started.
tf.config.threading.set_inter_op_parallelism_threads(1)

x = np.linspace(-1, 1, 8).reshape(8, 1)
with tf.device("/gpu:0"):
    model = tf.keras.Sequential([tf.keras.Input([1]), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    losses = model.fit(x, 3 * x, epochs=3, verbose=0).history["loss"]
