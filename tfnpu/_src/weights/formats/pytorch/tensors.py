"""The named tensors inside a state dict, or inside whatever else `torch.save` was given."""

from __future__ import annotations

import functools
import sys
from typing import Any, Callable, Iterator, Mapping, NamedTuple

import numpy as np

from ...model import WeightsError
from ...storage.budget import Budget


class Tensor(NamedTuple):
    shape: tuple[int, ...]
    load: Callable[[], np.ndarray]


def recognises_object(source: Any) -> bool:
    torch = sys.modules.get("torch")  # Whoever has one of its objects has imported it.
    return torch is not None and isinstance(source, (torch.nn.Module, Mapping))


def inside(root: Any, budget: Budget | None = None) -> Iterator[tuple[str, Tensor]]:
    """Nested keys are joined by dots. `budget` is that of the file which `root` came from."""
    pending = [("", root)]
    seen = set()  # A pickle can hold a container many times, or inside itself.
    while pending:
        key, value = pending.pop()
        if isinstance(value, sys.modules["torch"].Tensor) and not value.is_nested:
            yield key, Tensor(tuple(value.shape), functools.partial(_load, key, value, budget))
        elif isinstance(value, (Mapping, list, tuple)) and id(value) not in seen:
            seen.add(id(value))
            if budget:
                budget.spend(key, [len(value)], len(key))
            items = value.items() if isinstance(value, Mapping) else enumerate(value)
            named = [(name, item) for name, item in items if isinstance(name, (str, int))]
            pending += [(f"{key}.{name}" if key else str(name), item) for name, item in named[::-1]]


def not_floats(key: str, kind: str) -> WeightsError:
    return WeightsError(
        f"{key!r} is not a dense array of 16, 32 or 64-bit floats ({kind}). Save the model "
        "with its values in float32."
    )


def _load(key: str, tensor: Any, budget: Budget | None) -> np.ndarray:
    torch = sys.modules["torch"]
    floats = (torch.bfloat16, torch.float16, torch.float32, torch.float64)
    if tensor.dtype not in floats or tensor.layout != torch.strided or tensor.is_meta:
        raise not_floats(key, f"{tensor.dtype}, {tensor.layout}, on {tensor.device}")
    if budget:
        claimed, held = tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()
        if claimed > held:
            raise WeightsError(
                f"{key!r} claims {claimed:,} bytes, but the file holds {held:,} for it. If it was "
                "expanded on purpose, call .contiguous() on it before saving."
            )
        budget.spend(key, tensor.shape, tensor.element_size())
    tensor = tensor.float() if tensor.dtype == torch.bfloat16 else tensor
    return tensor.numpy(force=True).copy()  # A module may go on training.
