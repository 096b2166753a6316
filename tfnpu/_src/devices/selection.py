"""Placement that falls back from an NPU to a GPU to the CPU, and says why."""

from __future__ import annotations

import dataclasses
import functools
import logging
import os
import re
import warnings
from typing import Any

import tensorflow as tf

from .. import compat
from . import ascend, threads

_KINDS = ("npu", "gpu", "cpu")
_HIDDEN = "the program has hidden every GPU with set_visible_devices"
_logger = logging.getLogger("tfnpu")


@dataclasses.dataclass(frozen=True)
class Placement:
    """The chosen device. `str()` gives the report.

    Attributes:
        kind: "npu", "gpu" or "cpu".
        index: Its number among the devices of that kind.
        passed_over: Why each better kind was not taken.
    """

    kind: str
    index: int
    passed_over: dict[str, str]

    def __str__(self) -> str:
        reasons = [f"  not {kind}: {reason}" for kind, reason in self.passed_over.items()]
        return "\n".join([f"device: {self.kind}:{self.index}", *reasons])


@dataclasses.dataclass(frozen=True)
class _Request:
    kind: str | None = None
    index: int | None = None

    def __str__(self) -> str:
        return f"{self.kind}" if self.index is None else f"{self.kind}:{self.index}"


# What select_device() chose for this process, or the NPU that session_config() started.
_selected: Placement | None = None
_selected_request = _Request()
_sessions_placed = False


def select_device(prefer: str | None = None, strict: bool = False) -> Placement:
    """Make the best device the default: an NPU, else a GPU, else the CPU.

    Call it once at start-up, before any tensor or variable exists. In a program that has eager
    execution off, it also does what `place_sessions` does.

    Args:
        prefer: Where to start: "npu", "gpu" or "cpu", with an optional ":N". The default is the
            environment variable TFNPU_DEVICE. "npu" skips the look for a card's device nodes.
        strict: Raise instead of falling back.

    Returns:
        The choice and its reasons, which also go to the "tfnpu" logger at level INFO.

    Raises:
        ValueError: If `prefer` or TFNPU_DEVICE names no device.
        RuntimeError: If `strict` is set and the first choice cannot be used, or it is too late
            to change the device.
    """
    global _selected, _selected_request
    request = _request(prefer)
    if _selected is not None and _selected.kind == "npu" and request.kind in ("gpu", "cpu"):
        raise _no_way_back(_selected, request)
    in_sessions = compat.runs_in_sessions()
    placement = _choose(request, strict, in_sessions)
    if placement.kind == "cpu":
        _show_only([])
    elif placement.kind == "gpu" and request.kind == "gpu" and request.index is not None:
        _show_only([_gpus()[placement.index]])
    elif placement.kind == "gpu" and not _visible_gpus():
        _show_only(_gpus())
    _selected, _selected_request = placement, request
    if in_sessions:
        place_sessions()
    return placement


def place_sessions() -> None:
    """Pass the config of every later session through `session_config`.

    That includes the sessions that `tf.keras` and Estimators make. Like the import of Huawei's
    `npu_init`, which it replaces, it can stand at the top of any module: it looks at no device
    until a session is made, and a second call does nothing.
    """
    global _sessions_placed
    if not _sessions_placed:
        _place(tf.compat.v1.Session, default=None)
        growing = tf.compat.v1.ConfigProto(gpu_options={"allow_growth": True})
        _place(tf.compat.v1.InteractiveSession, default=growing)
        _sessions_placed = True


def _place(session_class: Any, default: tf.compat.v1.ConfigProto | None) -> None:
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
    global _selected
    request = _request(prefer)
    placement = _choose(request, strict, for_sessions=True)
    result = tf.compat.v1.ConfigProto()
    result.CopyFrom(compat.default_session_config() if config is None else config)
    result.allow_soft_placement = True
    threads.set_session_count(result.intra_op_parallelism_threads)
    if placement.kind == "npu":
        ascend.configure_session(result)
        _selected = placement
        return result
    if ascend.takes_every_session() or (ascend.has_optimizer(result) and ascend.adapter_imported()):
        warnings.warn(
            f"tfnpu chose {placement.kind}:{placement.index}, but Huawei's adapter is loaded and "
            "will take this session. Remove the import of npu_init, or the config's NpuOptimizer.",
            RuntimeWarning,
            stacklevel=2,
        )
    if prefer is not None:
        result.device_count["NPU"] = 0  # TensorFlow ignores it; `place_sessions` keeps the choice.
    if placement.kind == "cpu":
        if _gpus() and (config is None or "GPU" not in config.device_count):
            result.device_count["GPU"] = 0
    elif request.kind == "gpu" and request.index is not None:
        own = "" if config is None else config.gpu_options.visible_device_list
        result.gpu_options.visible_device_list = own or str(request.index)
    return result


def npu_expected() -> bool:
    """Whether a graph that is built now is likely to run on an NPU. Changes nothing."""
    if ascend.takes_every_session():
        return True
    if _selected is not None:
        return _selected.kind == "npu"
    if ascend.start_failed():
        return False
    kind = _request(None).kind
    if kind is None:
        return ascend.adapter_imported() or (ascend.card_present() and ascend.adapter_installed())
    return kind == "npu" and ascend.adapter_installed()


def _request(prefer: str | None) -> _Request:
    if prefer is None and _selected_request.kind is not None:
        return _selected_request
    source, text = "`prefer`", prefer
    if prefer is None:
        source, text = "TFNPU_DEVICE", os.environ.get("TFNPU_DEVICE", "").strip()
        if not text:
            return _Request()
    match = re.fullmatch(r"(npu|gpu|cpu)(?::([0-9]+))?", str(text).strip().lower())
    if match is None:
        raise ValueError(
            f"{source} is {text!r}. Use npu, gpu or cpu, with an optional number as in gpu:1."
        )
    return _Request(match.group(1), int(match.group(2)) if match.group(2) else None)


def _choose(request: _Request, strict: bool, for_sessions: bool) -> Placement:
    if _selected is not None and _selected.kind == "npu":
        if request.kind in (None, "npu") and request.index in (None, _selected.index):
            # Go on to the adapter, which may have been started for eager use only.
            request = _Request("npu", _selected.index)
        elif request.kind == "npu":
            raise _no_way_back(_selected, request)
    first = _KINDS.index(request.kind or "npu")
    passed_over = dict.fromkeys(_KINDS[:first], f"{request} was asked for")
    for kind in _KINDS[first:]:
        named = kind == request.kind
        index = request.index if named else None
        problem = _try_device(kind, index, named, for_sessions)
        if problem is None:
            if index is None:
                index = _default_index(kind)
            break
        if strict:
            raise RuntimeError(
                f"Cannot use the {kind.upper()}: {problem}. Prefer another device, or turn "
                "`strict` off to fall back."
            )
        if named or (problem != _HIDDEN and _card_present(kind)):
            message = f"Cannot use the {kind.upper()}, so falling back: {problem}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        passed_over[kind] = problem
    else:
        index = 0
        del passed_over["cpu"]
    placement = Placement(kind, index, passed_over)
    _logger.info("%s", placement)
    return placement


def _no_way_back(npu: Placement, request: _Request) -> RuntimeError:
    return RuntimeError(
        f"This process already uses npu:{npu.index}, and the adapter cannot change that to "
        f"{request}. Choose the device once, at start-up."
    )


def _try_device(kind: str, index: int | None, named: bool, for_sessions: bool) -> str | None:
    """Returns None if the device is ready for use, or else the reason."""
    if kind == "npu":
        # In a session, a failed start aborts the process, so look before loading the adapter.
        if not named and not ascend.card_present():
            return "no Ascend card found (/dev/davinci*)"
        return ascend.start(index, for_sessions)
    count = len(_gpus()) if kind == "gpu" else 1
    if count == 0:
        if _card_present(kind):
            return "there is an NVIDIA card, but TensorFlow does not see it (check its CUDA setup)"
        return "TensorFlow sees no GPU"
    if index is not None and index >= count:
        return f"there is no {kind}:{index}; the last is {kind}:{count - 1}"
    if kind == "gpu" and not named and not _visible_gpus():
        return _HIDDEN
    return None


def _default_index(kind: str) -> int:
    if kind == "npu":
        return ascend.default_index()
    visible = _visible_gpus() if kind == "gpu" else []
    return _gpus().index(visible[0]) if visible else 0


def _card_present(kind: str) -> bool:
    if kind == "npu":
        return ascend.card_present()
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    driver = os.path.join(ascend.DEVICE_FOLDER, "nvidiactl")
    return kind == "gpu" and os.path.exists(driver) and not hidden_on_purpose


def _gpus() -> list[object]:
    return tf.config.experimental.list_physical_devices("GPU")


def _visible_gpus() -> list[object]:
    return tf.config.experimental.get_visible_devices("GPU")


def _show_only(gpus: list[object]) -> None:
    if _visible_gpus() == gpus:
        return
    try:
        tf.config.experimental.set_visible_devices(gpus, "GPU")
    except RuntimeError as error:
        raise RuntimeError(
            "TensorFlow has already started its devices. Call select_device() before any tensor "
            "or variable is made."
        ) from error
