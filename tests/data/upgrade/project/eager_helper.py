import tensorflow as tf


def width(x):
    return x.shape[1].value + int(tf.reduce_sum(x, keep_dims=True).numpy().sum() - 6)
