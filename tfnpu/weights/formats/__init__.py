"""The formats. Each is a module as `format.py` describes, and one line here."""

from typing import Any, Tuple

from . import ascend, cudnn, openvino

FORMATS: Tuple[Any, ...] = (
    ascend,
    cudnn,
    openvino,
)
