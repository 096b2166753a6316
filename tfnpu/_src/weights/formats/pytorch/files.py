"""Named tensors in the files of `torch.save` and of safetensors."""

from __future__ import annotations

import functools
import pickle
import re
import zipfile
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple

import numpy as np

from ...model import WeightsError
from ...storage.budget import Budget
from ...storage.libraries import require

_OLD_TORCH_MAGIC = b"\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
_STATE_DICT = "Where you trust it, load it and run torch.save(model.state_dict(), path)."


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]


def is_safetensors(path: Path) -> bool:
    head = _head(path)
    return head[8:10] == b'{"' and int.from_bytes(head[:8], "little") < 1 << 32


def is_torch(path: Path) -> bool:
    head = _head(path)
    first_member = head[30 : 30 + int.from_bytes(head[26:28], "little")]
    is_archive = head.startswith(b"PK") and first_member.endswith(b"/data.pkl")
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
            raise _not_floats(key, dtype)
        return file.get_tensor(key)

    for key in file.keys():  # noqa: SIM118 (not a dict)
        yield key, Tensor(tuple(file.get_slice(key).get_shape()), functools.partial(load, key))


def _torch_tensors(path: Path) -> Iterator[tuple[str, Tensor]]:
    torch = require("torch", "torch")
    budget = Budget(path)

    def load(key: str, tensor: Any) -> np.ndarray:
        floats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
        if tensor.dtype not in floats or tensor.layout != torch.strided or tensor.is_meta:
            raise _not_floats(key, f"{tensor.dtype}, {tensor.layout}, on {tensor.device}")
        claimed, held = tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()
        if claimed > held:
            raise WeightsError(
                f"{key!r} claims {claimed:,} bytes, but the file holds {held:,} for it. If it was "
                "expanded on purpose, call .contiguous() on it before saving."
            )
        budget.spend(key, tensor.shape, tensor.element_size())
        tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
        return tensor.numpy(force=True)

    pending = [("", _unpickle(torch, path))]
    seen = set()  # A pickle can hold a container many times, or inside itself.
    while pending:
        key, value = pending.pop()
        if isinstance(value, torch.Tensor) and not value.is_nested:
            yield key, Tensor(tuple(value.shape), functools.partial(load, key, value))
        elif isinstance(value, (dict, list, tuple)) and id(value) not in seen:
            seen.add(id(value))
            budget.spend(key, [len(value)], len(key))
            items = value.items() if isinstance(value, dict) else enumerate(value)
            named = [(name, item) for name, item in items if isinstance(name, (str, int))]
            pending += [(f"{key}.{name}" if key else str(name), item) for name, item in named[::-1]]


def _unpickle(torch: Any, path: Path) -> Any:
    # This function marks PyTorch 2.6, which fixed the known ways to bypass `weights_only`.
    if not hasattr(torch.serialization, "get_unsafe_globals_in_checkpoint"):
        raise WeightsError(
            "Before PyTorch 2.6, loading a file can run code from it. Upgrade with: "
            "pip install -U torch, or save the weights as safetensors."
        )
    try:
        mmap = _head(path).startswith(b"PK") and _can_map(path)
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
    """Check an archive's sizes, and return whether it can be memory-mapped.

    PyTorch would map a compressed member without decompressing it.
    """
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
    budget = Budget(path)
    for member in members:
        budget.spend(member.filename, [member.file_size], 1)
        if member.filename.endswith("/constants.pkl"):
            raise WeightsError(f"{str(path)!r} is a TorchScript program. {_STATE_DICT}")
    return all(member.compress_type == zipfile.ZIP_STORED for member in members)


def _damaged(path: Path, error: Exception) -> WeightsError:
    # PyTorch's own text for a bad pickle advises switching `weights_only` off.
    cause = "bad pickle" if isinstance(error, pickle.UnpicklingError) else repr(error)
    return WeightsError(
        f"{str(path)!r} is cut off, damaged or not a state dict ({cause}). Copy it again, or save "
        "it again with the default pickle protocol."
    )


def _not_floats(key: str, kind: str) -> WeightsError:
    return WeightsError(
        f"{key!r} is not a dense array of 16, 32 or 64-bit floats ({kind}). Save the model "
        "with its values in float32."
    )
