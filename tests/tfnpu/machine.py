"""A pretend machine for tests of placement: its cards, its adapters and a clean tfnpu."""

import importlib
import os
import sys
from pathlib import Path

import pytest
import tensorflow as tf

from tfnpu._src.devices import ascend, choice, sessions

STAND_INS = Path(__file__).parents[1] / "data" / "stand_ins"
SETTINGS = ("TFNPU_DEVICE", "ASCEND_DEVICE_ID", "CUDA_VISIBLE_DEVICES")


class Machine:
    """Starts with only a CPU."""

    def __init__(self, monkeypatch, device_folder):
        self._monkeypatch, self._device_folder = monkeypatch, device_folder
        self.gpus, self.visible_gpus = [], []
        self.tensorflow_started = False

        patch = monkeypatch.setattr
        patch(os, "environ", {k: v for k, v in os.environ.items() if k not in SETTINGS})
        patch(ascend, "DEVICE_FOLDER", str(device_folder))
        patch(ascend, "_start_failure", None)
        patch(ascend, "_started", set())
        patch(choice, "selected", choice.Selected())
        patch(sessions, "_sessions_placed", False)
        patch(tf.config.experimental, "list_physical_devices", lambda kind: self.gpus)
        patch(tf.config.experimental, "get_visible_devices", lambda kind: self.visible_gpus)
        patch(tf.config.experimental, "set_visible_devices", self._set_visible_gpus)
        # What tfnpu and the stand-ins do to this process must not reach other tests.
        v1 = tf.compat.v1
        for session in (v1.Session, v1.InteractiveSession, v1.Session.__base__):
            patch(session, "__init__", session.__init__)
        patch(tf.compat.v1, "disable_v2_behavior", lambda: None)
        patch(tf, "function", tf.function)
        function_class = type(tf.function(lambda: None))
        patch(function_class, "__call__", function_class.__call__)

    def add_nodes(self, *names):
        for name in names:
            (self._device_folder / name).touch()

    def add_npu(self):
        self.add_nodes("davinci_manager", "davinci4")

    def add_gpus(self, count):
        self.gpus = self.visible_gpus = [f"GPU:{index}" for index in range(count)]

    def install_adapters(self):
        """Returns the stand-ins' `ascend_host`."""
        self._monkeypatch.syspath_prepend(str(STAND_INS))
        return importlib.import_module("ascend_host")

    def _set_visible_gpus(self, gpus, kind):
        if self.tensorflow_started:
            raise RuntimeError("Visible devices cannot be modified after being initialized")
        self.visible_gpus = gpus


@pytest.fixture(name="machine")
def machine_fixture(monkeypatch, tmp_path):
    yield Machine(monkeypatch, tmp_path)
    sys.modules[tf.RegisterGradient.__module__]._gradient_registry._registry.pop(
        "DropOutDoMask", None
    )
    for name in list(sys.modules):
        if name.partition(".")[0] in ("ascend_host", "npu_bridge", "npu_device"):
            del sys.modules[name]
