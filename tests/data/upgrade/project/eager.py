import tensorflow as tf

tf.enable_eager_execution()

import eager_helper

assert eager_helper.width(tf.ones([2, 3])) == 3
assert tf.log(1.0).numpy() == 0
