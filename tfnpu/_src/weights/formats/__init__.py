"""The formats. Each is a module as `format.py` describes, and one line here."""

from typing import Any, Tuple

from . import ascend, cudnn, keras, onnx, openvino, pytorch, tensorflow

FORMATS: Tuple[Any, ...] = (
    ascend,
    cudnn,
    keras,
    onnx,
    openvino,
    pytorch,
    tensorflow,
)
