"""Placement that falls back from an NPU to a GPU to the CPU, and says why."""

from .selection import Placement, npu_expected, place_sessions, select_device, session_config

__all__ = ["Placement", "npu_expected", "place_sessions", "select_device", "session_config"]
