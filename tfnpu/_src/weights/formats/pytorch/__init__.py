"""PyTorch state dicts of `nn.GRU` and `nn.GRUCell`, from `torch.save` or in safetensors."""

from __future__ import annotations

import collections
import re
from pathlib import Path

import numpy as np

from ...model import Direction, GRUWeights, WeightsError
from ...options import Options
from ..limits import require_forward, require_one_width
from . import files
from .files import Tensor

NAME = "pytorch"
SUFFIXES = (".pt", ".pth", ".safetensors")

_PARAMETERS = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_KEY = re.compile(
    r"(?:(?P<prefix>.*?)\.)??(?:parametrizations\.)?"
    r"(?P<parameter>(?:weight|bias)_(?:ih|hh|hr)(?:_l\d+(?:_reverse)?)?"
    r"(?:_orig|_mask|_raw|_[guv]|\.original\d*)?)",
    re.DOTALL,
)


def recognises(path: Path) -> bool:
    return path.is_file() and (
        path.name.lower().endswith(SUFFIXES) or files.is_safetensors(path) or files.is_torch(path)
    )


def read(path: Path, options: Options) -> list[GRUWeights]:
    modules: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)
    for key, tensor in files.tensors(path):
        match = _KEY.fullmatch(key)
        if match:
            parameters = modules[match["prefix"] or ""]
            if parameters.setdefault(match["parameter"], tensor) is not tensor:
                raise WeightsError(f"{str(path)!r} holds {key!r} twice. Save one state dict alone.")
    gates = {prefix: _count_gates(parameters) for prefix, parameters in modules.items()}
    grus = [_gru(prefix or "gru", modules[prefix]) for prefix in modules if gates[prefix] == 3]
    if grus:
        return grus
    if 4 in gates.values():
        raise WeightsError(f"{str(path)!r} holds an LSTM, but no GRU. Only GRUs can be read.")
    raise WeightsError(
        f"{str(path)!r} holds no GRU: no weight_hh_l0 or weight_hh of shape [3 units, units]. "
        "Save the state_dict() of a model that has an nn.GRU or nn.GRUCell, before quantizing it."
    )


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    gru._require_plain("PyTorch's nn.GRU", reset_after=True)
    require_forward(gru, "nn.GRU")
    require_one_width(gru, "nn.GRU")
    prefix = options.scope.rstrip(".") + "." if options.scope else ""
    arrays = {
        f"{prefix}{parameter}_l{index}{side}": np.array(array.T, order="C")
        for index, layer in enumerate(gru.layers)
        for side, direction in zip(("", "_reverse"), layer)
        for parameter, array in zip(_PARAMETERS, direction._swap_gates())
    }
    files.save(arrays, path)
    return []


def _count_gates(parameters: dict[str, Tensor]) -> float | None:
    if any(name.startswith("weight_hr") for name in parameters):
        return 4  # An LSTM with a projection, whose weight_hh can have a GRU's shape
    for name, tensor in parameters.items():
        if name.startswith("weight_hh") and len(tensor.shape) == 2 and tensor.shape[1] > 0:
            gates = tensor.shape[0] / tensor.shape[1]
            if gates in (1, 3, 4):
                return gates
    return None


def _gru(name: str, parameters: dict[str, Tensor]) -> GRUWeights:
    indices = {index for key in parameters for index in re.findall(r"_l(\d+)", key)}
    sides = ("", "_reverse") if any("_reverse" in key for key in parameters) else ("",)
    suffixes = [[f"_l{index}{side}" for side in sides] for index in range(len(indices))] or [[""]]
    kinds = _PARAMETERS if any(key.startswith("bias") for key in parameters) else _PARAMETERS[:2]
    expected = {kind + suffix for layer in suffixes for suffix in layer for kind in kinds}
    missing, extra = sorted(expected - set(parameters)), sorted(set(parameters) - expected)
    if missing or extra:
        problems = [f"lacks {missing}"] * bool(missing) + [f"has {extra}"] * bool(extra)
        raise WeightsError(
            f"{name!r} {' and '.join(problems)}. Save a whole state dict, after removing any "
            "pruning, weight norm or other parametrization."
        )

    def direction(suffix: str) -> Direction:
        arrays = [parameters[kind + suffix].load().T for kind in kinds]
        zeros = [np.zeros(arrays[1].shape[-1:], arrays[1].dtype) for _ in range(4 - len(arrays))]
        return Direction(*arrays, *zeros)

    # Built first in PyTorch's gate order, as swapping needs the shapes to have been checked.
    stored = GRUWeights(tuple(tuple(map(direction, layer)) for layer in suffixes), name=name)
    layers = tuple(tuple(each._swap_gates() for each in layer) for layer in stored.layers)
    return GRUWeights(layers, name=name)
