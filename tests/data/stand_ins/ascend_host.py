"""The pretend machine under the stand-in adapters: how it is broken, and what was called."""

import os

import tensorflow.compat.v1 as tf

calls = []
import_error = None  # Raised on import, as when CANN's libraries are missing.
card_works = True
has_hccl = True  # CANN's own Python package, which only the adapter for sessions imports.


def load(adapter):
    calls.append(f"import {adapter}")
    if import_error is not None:
        raise import_error


def register_dropout_gradient():
    """As in TensorFlow, a second call raises KeyError."""
    tf.RegisterGradient("DropOutDoMask")(lambda op, gradient: [gradient, None, None])


def register_optimizer():
    """Make a session whose config names NpuOptimizer start the card, or abort the process."""
    # The real optimizer is native code, below every Python wrapper of a session's constructor.
    base = tf.Session.__base__
    original = base.__init__

    def __init__(self, target="", graph=None, config=None):
        if config is not None and _names_optimizer(config):
            calls.append(f"session on {os.environ.get('ASCEND_DEVICE_ID', '0')}")
            if not card_works:
                os.abort()
        original(self, target, graph, config)

    base.__init__ = __init__


def take_every_session():
    """Give every later session the NPU's settings, as importing `npu_init` does."""
    original = tf.Session.__init__

    def __init__(self, target="", graph=None, config=None):
        config = config or tf.ConfigProto()
        if not _names_optimizer(config):
            config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
        original(self, target, graph, config)

    tf.Session.__init__ = __init__


def _names_optimizer(config):
    optimizers = config.graph_options.rewrite_options.custom_optimizers
    return any(optimizer.name == "NpuOptimizer" for optimizer in optimizers)
