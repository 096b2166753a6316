"""Named tensors in the files of `torch.save` and of safetensors."""

from __future__ import annotations

import functools
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ...model import WeightsError
from ...storage.budget import Budget
from ...storage.libraries import require
from .tensors import Tensor, inside, not_floats

_OLD_TORCH_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_STATE_DICT = "Where you trust it, load it and run torch.save(model.state_dict(), path)."
# What NumPy's scalars and arrays are pickled with. Checkpoints often hold a score beside the model.
_NUMPY_GLOBALS = (
    "numpy.dtype",
    "numpy.ndarray",
    *(
        f"numpy.{core}.multiarray.{name}"
        for core in ("core", "_core")
        for name in ("scalar", "_reconstruct")
    ),
)


class _Ignored:
    """Is unpickled in place of a NumPy value, so that none of NumPy's code runs on the file."""

    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


def is_safetensors(path: Path) -> bool:
    head = _head(path)
    return head[8:10] == b'{"' and int.from_bytes(head[:8], "little") < 1 << 32


def is_torch(path: Path) -> bool:
    head = _head(path)
    first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    # A TorchScript program starts with its first tensor.
    is_archive = head.startswith(b"PK") and first_member.endswith((b"/data.pkl", b"/data/0"))
    return is_archive or _OLD_TORCH_MAGIC in head[:32]


def tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    """Every tensor in the file, or in all shards if it is one. Nested keys are joined by dots."""
    for shard in _shards(path):
        safe = is_safetensors(shard) or shard.suffix.lower() == ".safetensors"
        yield from (_safetensors if safe else _torch_tensors)(shard)


def save(arrays: dict[str, np.ndarray], path: Path) -> None:
    if path.suffix.lower() == ".safetensors":
        path.write_bytes(require("safetensors.numpy", "torch").save(arrays, {"format": "pt"}))
    else:
        torch = require("torch", "torch")
        with path.open("wb") as file:
            torch.save({key: torch.from_numpy(array) for key, array in arrays.items()}, file)


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(512)


def _shards(path: Path) -> Iterator[Path]:
    match = re.fullmatch(r"(.*)-\d{5}-of-(\d{5})(\.\w+)", path.name)
    if not match:
        yield path
        return
    stem, count, suffix = match.groups()
    for number in range(1, int(count) + 1):
        shard = path.with_name(f"{stem}-{number:05}-of-{count}{suffix}")
        if not shard.is_file():
            raise WeightsError(f"The shard {str(shard)!r} is missing. Put it beside the others.")
        yield shard


def _safetensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    safetensors = require("safetensors", "torch")
    try:
        file = safetensors.safe_open(str(path), "np")  # It checks every size against the file's.
    except (safetensors.SafetensorError, OSError) as error:
        raise _damaged(path, error) from error

    def load(key: str) -> np.ndarray:
        dtype = file.get_slice(key).get_dtype()
        if dtype == "BF16":
            require("ml_dtypes", "torch")  # Importing it registers bfloat16 with NumPy.
            return file.get_tensor(key).astype(np.float32)
        if dtype not in ("F16", "F32", "F64"):
            raise not_floats(key, dtype)
        return file.get_tensor(key)

    for key in file.keys():  # noqa: SIM118 (not a dict)
        yield key, Tensor(tuple(file.get_slice(key).get_shape()), functools.partial(load, key))


def _torch_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    return inside(_unpickle(require("torch", "torch"), path), Budget(path))


def _unpickle(torch: Any, path: Path) -> Any:
    # This function marks PyTorch 2.6, which fixed the known ways to bypass `weights_only`.
    if not hasattr(torch.serialization, "get_unsafe_globals_in_checkpoint"):
        raise WeightsError(
            "Before PyTorch 2.6, loading a file can run code from it. Upgrade with: "
            "pip install -U torch, or save the weights as safetensors."
        )
    try:
        mmap = _head(path).startswith(b"PK") and _can_map(path)
        with torch.serialization.safe_globals([(_Ignored, name) for name in _NUMPY_GLOBALS]):
            if mmap:
                return torch.load(str(path), map_location="cpu", weights_only=True, mmap=True)
            with path.open("rb") as file:
                return torch.load(file, map_location="cpu", weights_only=True)
    except WeightsError:
        raise
    except Exception as error:  # A damaged pickle can raise anything.
        needed = re.search(r"GLOBAL (\S+)", str(error))
        if isinstance(error, pickle.UnpicklingError) and needed:
            raise WeightsError(
                f"{str(path)!r} holds a pickled {needed.group(1)!r}, and loading a whole model or "
                f"other object could run code. {_STATE_DICT}"
            ) from error
        raise _damaged(path, error) from error


def _can_map(path: Path) -> bool:
    """Check an archive's sizes and checksums, and return whether it can be memory-mapped.

    PyTorch ignores the checksums, and would map a compressed member without decompressing it.
    """
    with zipfile.ZipFile(path) as archive:
        members, budget = archive.infolist(), Budget(path)
        for member in members:
            budget.spend(member.filename, [member.file_size], 1)
            if member.filename.endswith("/constants.pkl"):
                raise WeightsError(f"{str(path)!r} is a TorchScript program. {_STATE_DICT}")
        # PyTorch can be told to leave the checksums at zero.
        damaged = archive.testzip() if any(member.CRC for member in members) else None
    if damaged is not None:
        raise zipfile.BadZipFile(f"wrong checksum for {damaged}")
    return all(member.compress_type == zipfile.ZIP_STORED for member in members)


def _damaged(path: Path, error: Exception) -> WeightsError:
    # PyTorch's own text for a bad pickle advises switching `weights_only` off.
    cause = "bad pickle" if isinstance(error, pickle.UnpicklingError) else repr(error)
    return WeightsError(
        f"{str(path)!r} is cut off, damaged or not a state dict ({cause}). Copy it again, or save "
        "it again with the default pickle protocol."
    )
