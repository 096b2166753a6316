from npu_bridge.npu_init import *
import numpy as np

x = np.linspace(-1, 1, 8).reshape(8, 1)
with tf.device("/gpu:0"):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=[1])])
    model.compile("sgd", "mse")
    losses = model.fit(x, 3 * x, epochs=3, verbose=0).history["loss"]
