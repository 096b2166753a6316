"""Which stack this is, and what follows from that."""

import tensorflow as tf

keras = tf.keras

_VERSION = tuple(map(int, tf.__version__.split(".")[:2]))

TENSORFLOW_1 = _VERSION < (2, 0)
UP_TO_2_6 = _VERSION <= (2, 6)
KERAS_3 = hasattr(keras, "ops")

HAS_XLA = not TENSORFLOW_1
REPORTS_EAGER_OPS = not TENSORFLOW_1

# TensorFlow 1's static_rnn returns a Keras cell's only state as a tensor, even if it got a list.
ALWAYS_UNWRAPS_KERAS_STATE = TENSORFLOW_1

# Under mixed precision, a stateful RNN layer gives its cell float32 states and needs them back so.
KEEPS_FLOAT32_STATES = UP_TO_2_6 and not TENSORFLOW_1

# TensorFlow 1 derives a random op's seed from the number of ops that the graph already has.
SEEDS_OPS_BY_COUNT = TENSORFLOW_1

# Earlier releases would write an old .h5 file under the name .keras or .weights.h5.
SAVES_KERAS_ARCHIVES = _VERSION >= (2, 13)


def describe_gpu(gpu: object) -> str:
    """The card's name, and the CUDA that TensorFlow was built for, as far as it tells them."""
    if TENSORFLOW_1:
        return "TensorFlow 1.15 does not name its GPU"
    name = tf.config.experimental.get_device_details(gpu).get("device_name", "an unnamed GPU")
    build = tf.sysconfig.get_build_info()
    return f"{name}; built for CUDA {build.get('cuda_version')}, cuDNN {build.get('cudnn_version')}"
