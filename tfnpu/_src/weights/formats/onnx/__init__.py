"""ONNX models with GRU, LSTM and RNN nodes."""

from __future__ import annotations

from pathlib import Path

from .reader import read
from .writer import write

__all__ = ["NAME", "SUFFIXES", "read", "recognises", "write"]

NAME = "onnx"
SUFFIXES = (".onnx",)


def recognises(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES
