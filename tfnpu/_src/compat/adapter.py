"""Huawei's adapter is another package, with another start-up, on each TensorFlow."""

from __future__ import annotations

import importlib
from typing import Any

import tensorflow as tf

from .versions import TENSORFLOW_1

NPU_ADAPTER = "npu_bridge" if TENSORFLOW_1 else "npu_device"
NPU_ADAPTER_NEEDS = "TensorFlow 1.15" if TENSORFLOW_1 else "TensorFlow 2.6.5"


def load_npu_session_adapter() -> None:
    """Register Huawei's graph optimizer, which `tf.Session` configs then name."""
    adapter = importlib.import_module(NPU_ADAPTER)
    if TENSORFLOW_1:
        return
    importlib.import_module("npu_device.compat.v1.npu_init")
    had_v2_control_flow = tf.compat.v1.control_flow_v2_enabled()
    adapter.compat.enable_v1()
    # enable_v1() switches v2 control flow off, although Huawei recommends it for loops.
    if had_v2_control_flow:
        tf.compat.v1.enable_control_flow_v2()
        tf.compat.v1.enable_resource_variables()


def npu_ops() -> Any:
    """The functions that TensorFlow generates for the adapter's ops, such as `dynamic_rnn`."""
    if TENSORFLOW_1:
        return importlib.import_module("npu_bridge.helper.helper").get_gen_ops()
    return importlib.import_module(NPU_ADAPTER).gen_npu_ops
