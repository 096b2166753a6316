import ascend_host
import tensorflow as tf


def enable_v1():
    ascend_host.calls.append("enable_v1")
    tf.compat.v1.disable_v2_behavior()
