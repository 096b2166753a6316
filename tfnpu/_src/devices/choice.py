"""Tries the NPU, the GPU and the CPU in turn, and remembers what the process has chosen."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import warnings

from . import ascend, gpus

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
class Request:
    """What `prefer` or TFNPU_DEVICE asks for. None leaves that part of the choice open."""

    kind: str | None = None
    index: int | None = None

    def __str__(self) -> str:
        return f"{self.kind}" if self.index is None else f"{self.kind}:{self.index}"


@dataclasses.dataclass
class Selected:
    """What `select_device` chose for this process, or the NPU that `session_config` started."""

    placement: Placement | None = None
    request: Request = dataclasses.field(default_factory=Request)


selected = Selected()


def npu_expected() -> bool:
    """Whether a graph that is built now is likely to run on an NPU. Changes nothing."""
    if ascend.takes_every_session():
        return True
    if selected.placement is not None:
        return selected.placement.kind == "npu"
    if ascend.start_failed():
        return False
    kind = parse_request(None).kind
    if kind is None:
        return ascend.adapter_imported() or (ascend.card_present() and ascend.adapter_installed())
    return kind == "npu" and ascend.adapter_installed()


def parse_request(prefer: str | None) -> Request:
    if prefer is None and selected.request.kind is not None:
        return selected.request
    source, text = "`prefer`", prefer
    if prefer is None:
        source, text = "TFNPU_DEVICE", os.environ.get("TFNPU_DEVICE", "").strip()
        if not text:
            return Request()
    match = re.fullmatch(r"(npu|gpu|cpu)(?::([0-9]+))?", str(text).strip().lower())
    if match is None:
        raise ValueError(
            f"{source} is {text!r}. Use npu, gpu or cpu, with an optional number as in gpu:1."
        )
    return Request(match.group(1), int(match.group(2)) if match.group(2) else None)


def choose(request: Request, strict: bool, for_sessions: bool) -> Placement:
    """The first usable device, from the requested kind down. Starts the adapter for an NPU."""
    if selected.placement is not None and selected.placement.kind == "npu":
        if request.kind in (None, "npu") and request.index in (None, selected.placement.index):
            # Do not return yet: an adapter started for eager code needs a start for sessions.
            request = Request("npu", selected.placement.index)
        elif request.kind == "npu":
            raise cannot_leave_npu(selected.placement, request)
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


def cannot_leave_npu(npu: Placement, request: Request) -> RuntimeError:
    return RuntimeError(
        f"This process already uses npu:{npu.index}, and the adapter cannot change that to "
        f"{request}. Choose the device once, at start-up."
    )


def _try_device(kind: str, index: int | None, named: bool, for_sessions: bool) -> str | None:
    """Returns None if the device is ready for use, or else the reason."""
    if kind == "npu":
        # With sessions, a failed start aborts the process, so check for a card first.
        if not named and not ascend.card_present():
            return "no Ascend card found (/dev/davinci*)"
        return ascend.start(index, for_sessions)
    count = len(gpus.physical()) if kind == "gpu" else 1
    if count == 0:
        if _card_present(kind):
            return "there is an NVIDIA card, but TensorFlow does not see it (check its CUDA setup)"
        return "TensorFlow sees no GPU"
    if index is not None and index >= count:
        return f"there is no {kind}:{index}; the last is {kind}:{count - 1}"
    if kind == "gpu" and not named and not gpus.visible():
        return _HIDDEN
    return None


def _default_index(kind: str) -> int:
    if kind == "npu":
        return ascend.default_index()
    visible = gpus.visible() if kind == "gpu" else []
    return gpus.physical().index(visible[0]) if visible else 0


def _card_present(kind: str) -> bool:
    if kind == "npu":
        return ascend.card_present()
    hidden_on_purpose = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    driver = os.path.join(ascend.DEVICE_FOLDER, "nvidiactl")
    return kind == "gpu" and os.path.exists(driver) and not hidden_on_purpose
