"""Chooses the format for a path that is read or written."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Sequence

from . import unsupported
from .formats import ascend, cudnn, keras, onnx, openvino, pytorch, tensorflow
from .model import WeightsError

FORMATS: tuple[Any, ...] = (ascend, cudnn, keras, onnx, openvino, pytorch, tensorflow)


def names() -> list[str]:
    return sorted(module.NAME for module in FORMATS)


def for_source(path: Path, name: str | None) -> Any:
    # A checkpoint's prefix is not a file, so a path that does not exist may still be a source.
    if path.is_file():
        if not path.stat().st_size:
            raise WeightsError(f"{str(path)!r} is empty. Copy or save it again.")
    elif path.exists() and not path.is_dir():
        raise WeightsError(f"{str(path)!r} is a pipe or a device. Copy it to a file first.")
    elif not path.exists() and not any(module.recognises(path) for module in FORMATS):
        raise WeightsError(f"There is no file or checkpoint {str(path)!r}.")
    if name is not None:
        return _named(name)
    found = [module for module in FORMATS if module.recognises(path)]
    if path.is_file() and path.suffix.lower() != ".raw" and ".data-" not in path.name:
        # Bare numbers may start with any bytes.
        what = unsupported.impostor(path) or (None if found else unsupported.describe(path))
        if what:
            raise WeightsError(f"{str(path)!r} is {what}")
    if len(found) == 1:
        return found[0]
    if path.is_dir():
        raise WeightsError(
            f"{str(path)!r} is a folder with no checkpoint or model. Name a file in it."
        )
    raise _unclear(f"the name and contents of {str(path)!r}", "--from", found)


def for_object(source: Any, name: str | None) -> Any:
    # Keras is asked before PyTorch, because on that backend a Keras layer is also a module.
    for module in FORMATS if name is None else [_named(name)]:
        if hasattr(module, "recognises_object") and module.recognises_object(source):
            return module
    raise WeightsError(
        f"Cannot read weights from a {type(source).__name__}. Give a path, a Keras layer or model, "
        "or a PyTorch module or state dict."
    )


def for_target(path: Path, name: str | None) -> Any:
    if name is not None:
        return _named(name)
    file_name = path.name.lower()
    found = [module for module in FORMATS if file_name.endswith(module.SUFFIXES)]
    if len(found) == 1:
        return found[0]
    raise _unclear(f"the name {str(path)!r}", "--to", found)


def _named(name: str) -> Any:
    for module in FORMATS:
        if name.lower() == module.NAME:
            return module
    raise WeightsError(f"There is no format {name!r}. The formats are {', '.join(names())}.")


def _unclear(evidence: str, flag: str, candidates: Sequence[Any]) -> WeightsError:
    choices = sorted(module.NAME for module in candidates) or names()
    return WeightsError(
        f"Cannot tell the format from {evidence}. Give it with {flag} (in Python, format=): "
        f"{', '.join(choices)}."
    )
