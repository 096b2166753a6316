"""The calls to Huawei's adapters, `npu_device` and `npu_bridge`. Untested on a real card."""

from __future__ import annotations

import glob
import importlib
import importlib.util
import os
import sys

import tensorflow as tf

from .. import compat

DEVICE_FOLDER = "/dev"
_OPTIMIZER = "NpuOptimizer"
_SESSION_PATCHERS = ("npu_bridge.npu_init", "npu_device.compat.v1.npu_init")

# A failed start leaves the adapter half started, and a second try would skip start-up.
_start_failure: str | None = None
# The values of `for_sessions` that the adapter has been started with.
_started: set[bool] = set()


def card_present() -> bool:
    def found(pattern: str) -> bool:
        return bool(glob.glob(os.path.join(DEVICE_FOLDER, pattern)))

    return found("davinci_manager") and (found("davinci[0-9]*") or found("vdavinci*"))


def adapter_imported() -> bool:
    return sys.modules.get(compat.NPU_ADAPTER) is not None


def adapter_installed() -> bool:
    """Look for the adapter without importing it, which would load the driver."""
    return adapter_imported() or importlib.util.find_spec(compat.NPU_ADAPTER) is not None


def takes_every_session() -> bool:
    """Whether Huawei's `npu_init` has patched `tf.Session` to use the NPU, asked for or not."""
    return any(name in sys.modules for name in _SESSION_PATCHERS)


def start_failed() -> bool:
    return _start_failure is not None


def start(index: int | None, for_sessions: bool) -> str | None:
    """Start the adapter on a card. Returns None, or why that failed."""
    global _start_failure
    if for_sessions in _started:  # A later failure of the other kind of start does not undo it.
        return None
    if _start_failure is not None:
        return _start_failure
    if not adapter_installed():
        return (
            f"{compat.NPU_ADAPTER} is not installed (it comes from Huawei and needs "
            f"{compat.NPU_ADAPTER_NEEDS}; this is {tf.__version__})"
        )
    try:
        if for_sessions:
            compat.load_npu_session_adapter()
            if index is not None:
                os.environ["ASCEND_DEVICE_ID"] = str(index)
        else:
            importlib.import_module(compat.NPU_ADAPTER).open(index).as_default()
        _started.add(for_sessions)
    except Exception as error:  # Native libraries fail to load with errors of many kinds.
        _start_failure = f"{compat.NPU_ADAPTER} failed to start ({type(error).__name__}: {error})"
    return _start_failure


def default_index() -> int:
    """The logical card that the adapter takes when it is given none."""
    text = os.environ.get("ASCEND_DEVICE_ID", "").strip()
    return int(text) if text.isdecimal() else 0


def has_optimizer(config: tf.compat.v1.ConfigProto) -> bool:
    optimizers = config.graph_options.rewrite_options.custom_optimizers
    return any(optimizer.name == _OPTIMIZER for optimizer in optimizers)


def configure_session(config: tf.compat.v1.ConfigProto) -> None:
    """Add the settings that the adapter requires."""
    rewrites = config.graph_options.rewrite_options
    if not has_optimizer(config):
        rewrites.custom_optimizers.add(name=_OPTIMIZER).parameter_map["use_off_line"].b = True
    rewrites.remapping = rewrites.OFF
    rewrites.memory_optimization = rewrites.OFF
    config.graph_options.optimizer_options.global_jit_level = tf.compat.v1.OptimizerOptions.OFF
