"""`select_device`: chooses a device, and makes it the default for the whole process."""

from __future__ import annotations

from .. import compat
from . import choice, gpus
from .choice import Placement
from .sessions import place_sessions


def select_device(prefer: str | None = None, strict: bool = False) -> Placement:
    """Make the best device the default: an NPU, else a GPU, else the CPU.

    Call it once at start-up, before any tensor or variable exists. In a program that has eager
    execution off, it also does what `place_sessions` does.

    Args:
        prefer: Where to start: "npu", "gpu" or "cpu", with an optional ":N". The default is the
            environment variable TFNPU_DEVICE. "npu" skips the check for a card's device files.
        strict: Raise instead of falling back.

    Returns:
        The choice and its reasons, which also go to the "tfnpu" logger at level INFO.

    Raises:
        ValueError: If `prefer` or TFNPU_DEVICE names no device.
        RuntimeError: If `strict` is set and the first choice cannot be used, or it is too late
            to change the device.
    """
    request = choice.parse_request(prefer)
    earlier = choice.selected.placement
    if earlier is not None and earlier.kind == "npu" and request.kind in ("gpu", "cpu"):
        raise choice.cannot_leave_npu(earlier, request)
    in_sessions = compat.runs_in_sessions()
    placement = choice.choose(request, strict, in_sessions)
    if placement.kind == "cpu":
        gpus.show_only([])
    elif placement.kind == "gpu" and request.kind == "gpu" and request.index is not None:
        gpus.show_only([gpus.physical()[placement.index]])
    elif placement.kind == "gpu" and not gpus.visible():
        gpus.show_only(gpus.physical())
    choice.selected.placement, choice.selected.request = placement, request
    if in_sessions:
        place_sessions()
    return placement
