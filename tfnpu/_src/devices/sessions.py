"""Sends a `tf.Session` to the chosen device, through its config."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import tensorflow as tf

from .. import compat
from . import ascend, choice, gpus, threads

_sessions_placed = False


def place_sessions() -> None:
    """Pass the config of every later session through `session_config`.

    That includes the sessions that `tf.keras` and Estimators make. Like the import of Huawei's
    `npu_init`, which it replaces, it is safe at the top of any module: it queries no device
    until a session is made, and a second call does nothing.
    """
    global _sessions_placed
    if not _sessions_placed:
        _patch_constructor(tf.compat.v1.Session, default=None)
        growing = tf.compat.v1.ConfigProto(gpu_options={"allow_growth": True})
        _patch_constructor(tf.compat.v1.InteractiveSession, default=growing)
        _sessions_placed = True


def _patch_constructor(session_class: Any, default: tf.compat.v1.ConfigProto | None) -> None:
    original = session_class.__init__

    @functools.wraps(original)
    def initialize(self: Any, target: Any = "", graph: Any = None, config: Any = None) -> None:
        if config is None:
            config = session_config(default)
        elif isinstance(config, tf.compat.v1.ConfigProto) and config.device_count.get("NPU") != 0:
            config = session_config(config)
        original(self, target, graph, config)

    session_class.__init__ = initialize


def session_config(
    config: tf.compat.v1.ConfigProto | None = None,
    *,
    prefer: str | None = None,
    strict: bool = False,
) -> tf.compat.v1.ConfigProto:
    """A copy of `config` that sends a `tf.Session` to the best device, with soft placement on.

    `prefer`, `strict` and the errors are those of `select_device`. With no `prefer`, it follows
    an earlier call of `select_device`. With no `config`, it starts from the program's `tf.config`
    settings, as a session does.
    """
    request = choice.parse_request(prefer)
    placement = choice.choose(request, strict, for_sessions=True)
    result = tf.compat.v1.ConfigProto()
    result.CopyFrom(compat.default_session_config() if config is None else config)
    result.allow_soft_placement = True
    threads.set_session_count(result.intra_op_parallelism_threads)
    if placement.kind == "npu":
        ascend.configure_session(result)
        choice.selected.placement = placement
        return result
    if ascend.takes_every_session() or (ascend.has_optimizer(result) and ascend.adapter_imported()):
        warnings.warn(
            f"tfnpu chose {placement.kind}:{placement.index}, but Huawei's adapter is loaded and "
            "will take this session. Remove the import of npu_init, or the config's NpuOptimizer.",
            RuntimeWarning,
            stacklevel=2,
        )
    if prefer is not None:
        # Marks the config, so that `place_sessions` does not choose again. TensorFlow ignores it.
        result.device_count["NPU"] = 0
    if placement.kind == "cpu":
        if gpus.physical() and (config is None or "GPU" not in config.device_count):
            result.device_count["GPU"] = 0
    elif request.kind == "gpu" and request.index is not None:
        own = "" if config is None else config.gpu_options.visible_device_list
        result.gpu_options.visible_device_list = own or str(request.index)
    return result
