"""Placement that falls back from an NPU to a GPU to the CPU, and says why."""

from . import gpus
from .choice import Placement, npu_expected
from .selection import select_device
from .sessions import place_sessions, session_config

__all__ = ["Placement", "gpus", "npu_expected", "place_sessions", "select_device", "session_config"]
