"""The process that uses the device. It answers each case that it is sent with an outcome."""

from __future__ import annotations

import platform
import sys
from multiprocessing.connection import Connection

import numpy as np
import tensorflow as tf

from .. import compat, devices
from ..engines.native import library
from ..version import __version__
from . import trial
from .cases import Account


def serve(connection: Connection) -> None:
    prefer, strict = connection.recv()
    try:
        placement = devices.select_device(prefer, strict)
    except (ValueError, RuntimeError) as error:
        connection.send(RuntimeError(str(error)))
        return
    if placement.kind == "npu":
        # Under v1 control flow an NPU gets "unroll", which has rows of its own.
        tf.compat.v1.enable_control_flow_v2()
        tf.compat.v1.enable_resource_variables()
    if compat.runs_in_sessions():
        tf.compat.v1.Session().close()  # A broken card aborts here, not once for every case.
    connection.send(Account(f"{placement.kind}:{placement.index}", _describe(placement)))
    while True:
        case = connection.recv()
        if case is None:
            return
        connection.send(trial.run(case, on_card=placement.kind != "cpu"))


def _describe(placement: devices.Placement) -> str:
    versions = {
        "tfnpu": __version__,
        "TensorFlow": tf.__version__,
        "Keras": getattr(compat.keras, "__version__", "2"),
        "NumPy": np.__version__,
        "Python": platform.python_version(),
    }
    if placement.kind == "npu":
        adapter = sys.modules[compat.NPU_ADAPTER]
        versions[compat.NPU_ADAPTER] = getattr(adapter, "__version__", "of unknown version")
    lines = [
        ", ".join(f"{name} {version}" for name, version in versions.items()),
        platform.platform(),
        str(placement),
    ]
    if placement.kind == "gpu":
        lines.append(compat.describe_gpu(devices.gpus.physical()[placement.index]))
    if placement.kind != "npu":
        lines.append(f"native engine: {library.LOADED}")
    way = "a session" if compat.runs_in_sessions() else "tf.function"
    return "\n".join([*lines, f"in {way}, with v{1 + compat.control_flow_v2()} control flow"])


if __name__ == "__main__":
    serve(Connection(int(sys.argv[1])))
