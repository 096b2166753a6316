"""Reads the call stack. It imports no TensorFlow, so the recorder can use it before the script."""

from __future__ import annotations

from types import FrameType
from typing import Iterator


def frames(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""
