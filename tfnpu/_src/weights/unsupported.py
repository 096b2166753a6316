"""Tells what a file is, where no format can read it."""

from __future__ import annotations

import re
from pathlib import Path

_EXPORT = "Convert the model that it was made from, or an ONNX export."
# Files that often bear the name of a model, in place of the model.
_IMPOSTORS = {
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file itself with: git lfs pull",
    rb"(?i)\s*<(!doctype html|html)": "a web page. Download the file itself, from its raw link.",
    rb"\x1f\x8b\x08|BZh\d1AY|\xfd7zXZ|.{257}ustar": "an archive. Unpack it first.",
}
_BY_CONTENTS = {
    rb"....TFL3": f"a TensorFlow Lite model. {_EXPORT}",
    rb"(<\?xml[^>]*>\s*)?<net\s": f"an OpenVINO IR model. {_EXPORT}",
    rb"PK\x03\x04": "a zip archive with no model at its top. Unpack it first.",
    rb"\x80[\x02-\x05]": "a pickle, and loading one can run code. Where you trust it, load it and "
    "pass the model to tfnpu.weights.read.",
    rb"(\xef\xbb\xbf)?\s*\{": "JSON, such as a Keras architecture or a TensorFlow.js model. Name "
    "the .h5 or .keras file that has the weights.",
}
_BY_SUFFIX = {
    ".caffemodel": "a Caffe model",
    ".mindir": "a MindSpore model",
    ".mlmodel": "a Core ML model",
    ".om": "a model that is compiled for Ascend",
    ".params": "a file of MXNet parameters",
    ".pdparams": "a file of PaddlePaddle parameters",
    ".t7": "a Lua Torch model",
}


def impostor(path: Path) -> str | None:
    """What the file is, if no format's file could start as it does."""
    return _by_start(path, _IMPOSTORS)


def describe(path: Path) -> str | None:
    """What a file that no format recognises seems to be, and what to do about it."""
    suffix = path.suffix.lower()
    return (
        f"{_BY_SUFFIX[suffix]}. {_EXPORT}"
        if suffix in _BY_SUFFIX
        else _by_start(path, _BY_CONTENTS)
    )


def _by_start(path: Path, descriptions: dict[bytes, str]) -> str | None:
    with path.open("rb") as file:
        start = file.read(512)
    matches = (
        text for pattern, text in descriptions.items() if re.match(pattern, start, re.DOTALL)
    )
    return next(matches, None)
