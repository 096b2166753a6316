"""Huawei's adapter is another package, with another start-up, on each TensorFlow."""

from __future__ import annotations

import contextlib
import importlib
import sys
from typing import Any, Iterator

import tensorflow as tf

from .versions import TENSORFLOW_1

NPU_ADAPTER = "npu_bridge" if TENSORFLOW_1 else "npu_device"
NPU_ADAPTER_NEEDS = "TensorFlow 1.15" if TENSORFLOW_1 else "TensorFlow 2.6.5"

_BRIDGE = "npu_bridge" if TENSORFLOW_1 else "npu_device.compat.v1"
_REGISTERED_TWICE = "DropOutDoMask"


def _import_bridge() -> Any:
    """`npu_bridge`, or the copy of it that `npu_device` holds, also once the card is open."""
    if TENSORFLOW_1 or _BRIDGE in sys.modules:
        return importlib.import_module(_BRIDGE)
    # Private: `as_default()` registers a gradient that this import registers again, which raises.
    # The two are the same function, and TensorFlow has no public way to withdraw one.
    gradients = sys.modules[tf.RegisterGradient.__module__]._gradient_registry._registry
    earlier = gradients.pop(_REGISTERED_TWICE, None)
    try:
        return importlib.import_module(_BRIDGE)
    finally:
        if earlier is not None:
            gradients[_REGISTERED_TWICE] = earlier


def load_npu_session_adapter() -> None:
    """Register Huawei's graph optimizer, which `tf.Session` configs then name."""
    _import_bridge()
    if not TENSORFLOW_1:
        importlib.import_module(f"{_BRIDGE}.npu_init")
        with _keeping_v2_behavior():
            importlib.import_module(NPU_ADAPTER).compat.enable_v1()


def npu_ops() -> Any:
    """The functions that TensorFlow generates for the adapter's ops, such as `dynamic_rnn`."""
    if TENSORFLOW_1:
        return importlib.import_module("npu_bridge.helper.helper").get_gen_ops()
    return importlib.import_module(NPU_ADAPTER).gen_npu_ops


def npu_graph_ops() -> Any:
    """Huawei's module `npu_ops`, which has its dropout and registers its ops' gradients."""
    _import_bridge()
    return importlib.import_module(f"{_BRIDGE}.estimator.npu_ops")


@contextlib.contextmanager
def _keeping_v2_behavior() -> Iterator[None]:
    """Undo what `disable_v2_behavior` does to the way that a program builds its graphs."""
    v1 = tf.compat.v1
    had_v2_control_flow = v1.control_flow_v2_enabled()
    had_resource_variables = v1.resource_variables_enabled()
    had_v2_shapes = isinstance(tf.TensorShape([1])[0], int)
    try:
        yield
    finally:
        if had_v2_control_flow:
            v1.enable_control_flow_v2()
        if had_v2_control_flow or had_resource_variables:  # v2 loops need them.
            v1.enable_resource_variables()
        if had_v2_shapes:
            v1.enable_v2_tensorshape()
