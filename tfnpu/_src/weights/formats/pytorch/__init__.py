"""PyTorch's recurrent modules and cells: in memory, from `torch.save`, or in safetensors."""

from __future__ import annotations

import collections
import re
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping

import numpy as np

from ...combining import with_notes
from ...gates import from_order, in_order
from ...model import (
    KINDS,
    KINDS_BY_GATES,
    RELU,
    Activation,
    Direction,
    LSTMDirection,
    Weights,
    WeightsError,
)
from ...options import TANH_ASSUMED, Options
from ...unreadable import Found, attempt
from ..limits import require_held
from . import files, tensors
from .tensors import Tensor, recognises_object

__all__ = ["NAME", "SUFFIXES", "read", "read_object", "recognises", "recognises_object", "write"]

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


def read(path: Path, options: Options) -> list[Found]:
    return _read(files.tensors(path), {}, repr(str(path)), options)


def read_object(source: Any, options: Options) -> list[Found]:
    modules = dict(source.named_modules()) if hasattr(source, "named_modules") else {}
    held = tensors.inside(source.state_dict() if modules else source)
    return _read(held, modules, f"This {type(source).__name__}", options)


def write(rnn: Weights, path: Path, options: Options) -> list[str]:
    module = rnn.kind.upper()
    is_cell = _is_for_cell(rnn, module, options.cell)
    relu = rnn.activations == (RELU,)
    holds = ["activations"] * relu + ["projection"] * (not is_cell)
    require_held(rnn, f"PyTorch's nn.{module}{'Cell' * is_cell}", *holds, reset_after=True)
    projects = {getattr(each, "projection", None) is not None for each in rnn._directions}
    if True in projects and (False in projects or rnn._widths[0] >= rnn.units[0]):
        raise WeightsError(
            f"{rnn.name!r} has a projection that nn.LSTM cannot hold: every layer must have it, "
            "and it must be narrower than the state. TensorFlow holds it."
        )
    has_biases = any(bias.any() for each in rnn._directions for bias in each[2:4])
    if has_biases and not options.bias:
        raise WeightsError(f"{rnn.name!r} has biases that are not zero. Leave --no-bias out.")

    prefix = options.scope.rstrip(".") + "." if options.scope else ""
    arrays = {}
    for index, layer in enumerate(in_order(rnn, NAME)):
        for side, direction in zip(("", "_reverse"), layer):
            named = dict(zip(_PARAMETERS[: 4 if options.bias else 2], direction))
            if True in projects:
                named["weight_hr"] = direction.projection
            suffix = "" if is_cell else f"_l{index}{side}"
            arrays.update({prefix + k + suffix: np.array(a.T, order="C") for k, a in named.items()})
    files.save(arrays, path)

    notes = []
    if relu:
        notes.append("A state dict has no activation. Make the module with nonlinearity='relu'.")
    if options.bias and not has_biases:
        notes.append(
            "For a module with bias=False, convert with --no-bias (in Python, bias=False)."
        )
    if rnn.format == NAME and len(rnn._directions) == 1 and options.cell is None:
        notes.append(
            f"The names are nn.{module}'s. For nn.{module}Cell, convert with --to-cell "
            f"{module}Cell (in Python, cell=)."
        )
    return notes


def _is_for_cell(rnn: Weights, module: str, stated: str | None) -> bool:
    name = (stated or module).rpartition(".")[2].upper()
    if name not in (module, f"{module}CELL"):
        raise WeightsError(f"In PyTorch {rnn.name!r} is a {module} or a {module}Cell, no {stated}.")
    if name != module and len(rnn._directions) > 1:
        raise WeightsError(f"{rnn.name!r} has several layers or directions, and a cell has one.")
    return name != module


def _read(
    held: Iterable[tuple[str, Tensor]], modules: Mapping[str, Any], source: str, options: Options
) -> list[Found]:
    groups: dict[str, dict[str, Tensor]] = collections.defaultdict(dict)
    others = []
    for key, tensor in held:
        match = _KEY.fullmatch(key)
        if not match:
            others.append(key)
        elif groups[match["prefix"] or ""].setdefault(match["parameter"], tensor) is not tensor:
            raise WeightsError(f"{source} holds {key!r} twice. Save one state dict alone.")
    found = []
    for prefix, parameters in groups.items():
        kind = _kind_of(parameters)
        if kind is not None:
            arguments = kind, prefix, parameters, others, modules.get(prefix), options
            found.append(attempt(kind, prefix or kind, _module, *arguments))
    if found:
        return found
    raise WeightsError(
        f"{source} holds no GRU, LSTM or plain RNN: no weight_hh_l0 or weight_hh of their shapes. "
        "Save the state_dict() of a model that has an nn.GRU, nn.LSTM, nn.RNN or one of their "
        "cells, before quantizing it."
    )


def _kind_of(parameters: dict[str, Tensor]) -> str | None:
    if any(name.startswith("weight_hr") for name in parameters):
        return "lstm"  # With a projection, its weight_hh can have a GRU's shape.
    for name, tensor in parameters.items():
        if name.startswith("weight_hh") and len(tensor.shape) == 2 and tensor.shape[1] > 0:
            gates = tensor.shape[0] / tensor.shape[1]
            if gates in KINDS_BY_GATES:
                return KINDS_BY_GATES[gates].kind
    return None


def _module(
    kind: str,
    prefix: str,
    parameters: dict[str, Tensor],
    others: list[str],
    module: Any,
    options: Options,
) -> Weights:
    """`others` are the keys of no RNN, and `module` is the object, if it is in memory."""
    name = prefix or kind
    rnn = from_order(KINDS[kind](_layers(name, parameters), name=name), NAME)
    if kind == "rnn" and hasattr(module, "nonlinearity"):
        rnn = rnn._replace(activations=(Activation._parse(module.nonlinearity),))
    elif kind == "rnn":
        notes = () if options.activations else (TANH_ASSUMED,)
        rnn = rnn._replace(activations=options.activations_of(kind), notes=notes)
    return with_notes(rnn, *_doubts(prefix, others, module))


def _doubts(prefix: str, others: list[str], module: Any) -> Iterator[str]:
    """Signs of a cell of the user's own, which may use these weights in another way."""
    if module is not None and not type(module).forward.__module__.startswith("torch.nn."):
        yield (
            f"{type(module).__name__} has a `forward` of its own. These weights are taken to be "
            "used as in PyTorch's own module."
        )
    extra = [key for key in others if key.startswith(f"{prefix}." if prefix else "")]
    if extra:
        yield (
            f"Beside it stands {extra[0]!r}, which is left out. If the cell uses it, as one with "
            "layer normalization does, these weights compute something else."
        )


def _layers(name: str, parameters: dict[str, Tensor]) -> tuple[tuple[Any, ...], ...]:
    indices = {index for key in parameters for index in re.findall(r"_l(\d+)", key)}
    sides = ("", "_reverse") if any("_reverse" in key for key in parameters) else ("",)
    suffixes = [[f"_l{index}{side}" for side in sides] for index in range(len(indices))] or [[""]]
    roles = _PARAMETERS if any(key.startswith("bias") for key in parameters) else _PARAMETERS[:2]
    projection = ("weight_hr",) if any(key.startswith("weight_hr") for key in parameters) else ()
    expected = {role + end for layer in suffixes for end in layer for role in roles + projection}
    missing, extra = sorted(expected - set(parameters)), sorted(set(parameters) - expected)
    if missing or extra:
        problems = [f"lacks {missing}"] * bool(missing) + [f"has {extra}"] * bool(extra)
        raise WeightsError(
            f"{name!r} {' and '.join(problems)}. Save a whole state dict, after removing any "
            "pruning, weight norm or other parametrization."
        )

    def direction(suffix: str) -> Any:
        arrays = [parameters[role + suffix].load().T for role in roles]
        zeros = [np.zeros(arrays[1].shape[-1:], arrays[1].dtype) for _ in range(4 - len(arrays))]
        plain = Direction(*arrays, *zeros)
        if projection:
            return LSTMDirection(*plain, projection=parameters[f"weight_hr{suffix}"].load().T)
        return plain

    return tuple(tuple(map(direction, layer)) for layer in suffixes)
