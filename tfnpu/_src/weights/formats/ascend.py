"""The variables of Ascend's DynamicGRUV2 and DynamicRNN, in an .npz file or a checkpoint.

The layouts follow the ops' documentation. They have never been tried on a card.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterator, Mapping, NamedTuple

import numpy as np

from .. import gates
from ..model import Direction, GRUWeights, LSTMWeights, Weights, WeightsError
from ..options import Options
from ..storage import checkpoints, numpy_files
from ..unreadable import Found, attempt
from .layer_names import layer_prefixes
from .limits import require_held

NAME = "ascend"
SUFFIXES = (".npz",)


class Layer(NamedTuple):
    title: str
    scope: str  # The layer opens it, with a number if it is not the first there.
    prefix: str  # Of its variables' own names
    variables: tuple[str, ...]


LAYERS = {
    "gru": Layer(
        "DynamicGRUV2",
        "dynamic_gru_v2",
        "dynamicgruv2/",
        ("weight_input", "weight_hidden", "bias_input", "bias_hidden"),
    ),
    "lstm": Layer("DynamicRNN", "dynamic_rnn", "dynamicrnn/", ("w", "b")),
}
_UNTESTED = "The layout follows {}'s documentation and is untested on an Ascend card."
_DEFAULT_BATCH = 16  # What Huawei's layers take for an unknown batch size.
_ENDLESS = 2**15  # A length that ends no row, and that float16 still holds.


def recognises(path: Path) -> bool:
    return any(_prefixes(path, kind) for kind in LAYERS)


def read(path: Path, options: Options) -> list[Found]:
    if not recognises(path):
        if path.suffix.lower() != ".npz" and not numpy_files.names(path):
            raise WeightsError(
                f"{str(path)!r} is no .npz file. If it is a checkpoint, read it as `tensorflow`, "
                "which finds Ascend's variables too."
            )
        wanted = "Ascend's weight_input and weight_hidden, or dynamicrnn/w and dynamicrnn/b"
        raise numpy_files.nothing_found(path, wanted)
    return [
        attempt(kind, name or kind, from_arrays, kind, name or kind, group, options)
        for kind, layer in LAYERS.items()
        for name, group in numpy_files.load_groups(
            path, _prefixes(path, kind), (*layer.variables, "gate_order", "forget_bias")
        ).items()
    ]


def is_own_prefix(kind: str, prefix: str) -> bool:
    """Whether an op's variables may stand under `prefix`. Many a layer has a `w` and a `b`."""
    return kind == "gru" or f"/{prefix}".endswith(f"/{LAYERS[kind].prefix}")


def from_arrays(kind: str, name: str, values: Mapping[str, Any], options: Options) -> Weights:
    """One op's weights. `values` are its variables, and whichever of its attributes are known."""
    return (_gru if kind == "gru" else _lstm)(name, values, options)


def _prefixes(path: Path, kind: str) -> list[str]:
    prefixes = numpy_files.prefixes(path, LAYERS[kind].variables[:2])
    return [prefix for prefix in prefixes if is_own_prefix(kind, prefix)]


def _lstm(name: str, values: Mapping[str, Any], options: Options) -> Weights:
    notes = [_UNTESTED.format(LAYERS["lstm"].title)]
    kernel, bias = (numpy_files.floats(values[key], f"{key} of {name!r}") for key in "wb")
    forget_bias = float(values.get("forget_bias", options.forget_bias or 0))
    if "forget_bias" not in values and options.forget_bias is None:
        notes.append(
            "The file does not record forget_bias. The op's default, 0, is assumed. State another "
            "with --forget-bias."
        )
    direction: Any = gates.from_fused(kernel, bias, len(bias) // 4)
    stored = LSTMWeights(((direction,),), name=name, notes=tuple(notes))
    return gates.add_forget_bias(gates.from_order(stored, NAME), forget_bias)


def _gru(name: str, values: Mapping[str, Any], options: Options) -> Weights:
    notes = [_UNTESTED.format(LAYERS["gru"].title)]
    order = options.gate_order
    if "gate_order" in values:
        order = np.asarray(values["gate_order"]).astype(str).item()
        if order not in ("zrh", "rzh") or options.gate_order not in (None, order):
            raise WeightsError(
                f"{name!r} records the gate order {order!r}. It must be 'zrh' or 'rzh', and agree "
                "with --gate-order if that is given."
            )
    elif order is None:
        notes.append(
            "The file does not record the gate order; assumed zrh, as in Ascend's TensorFlow "
            "layer. MindSpore's default needs --gate-order rzh."
        )
    weights = []
    for variable in LAYERS["gru"].variables:
        if variable in values:
            weights.append(numpy_files.floats(values[variable], f"{variable} of {name!r}"))
        elif variable.startswith("bias"):
            notes.append(f"There is no {variable}; assumed zeros.")
            weights.append(np.zeros(weights[0].shape[-1:], weights[0].dtype))
        else:
            raise WeightsError(f"{name!r} has no {variable}, which DynamicGRUV2 needs.")
    stored = GRUWeights(((Direction(*weights),),), name=name, notes=tuple(notes))
    return gates.from_order(stored, order or NAME)


def write(rnn: Any, path: Path, options: Options) -> list[str]:
    if rnn.kind not in LAYERS:
        raise WeightsError(f"{rnn.name!r} is a plain RNN, for which Ascend has no op. ONNX has.")
    op = LAYERS[rnn.kind]
    require_held(rnn, op.title, "widths", reset_after=True)
    if rnn.kind == "gru":
        attribute, setting = "gate_order", options.gate_order or "zrh"
        layers: Any = gates.in_order(rnn, setting)
    else:
        attribute, setting = "forget_bias", options.forget_bias or 0.0  # type: ignore[assignment]
        ordered = gates.in_order(gates.add_forget_bias(rnn, -float(setting)), NAME)
        layers = [list(map(gates.to_fused, layer)) for layer in ordered]
    as_npz = path.suffix.lower() == ".npz"
    variables: dict[str, Any] = {}
    for prefix, layer in zip(layer_prefixes(rnn, options.scope, rnn.bidirectional), layers):
        for half, values in zip(["fw/", "bw/"] if rnn.bidirectional else [""], layer):
            group = {op.prefix + key: value for key, value in zip(op.variables, values)}
            if as_npz:
                group[op.prefix + attribute] = np.array(setting)
            else:
                group = _as_the_layer_saves(op, group, prefix + half, options)
            variables.update({prefix + half + key: value for key, value in group.items()})
    notes = [
        _UNTESTED.format(op.title),
        f"Run the op with {attribute}={setting!r}; the weights do not show it.",
    ]
    if not as_npz:
        notes += _checkpoint_notes(rnn, options)
    if rnn.bidirectional or len(rnn.layers) > 1:
        notes.append(
            "One op runs one layer forward, so this takes several. Run those under bw/, if any, "
            "on reversed rows, and feed each layer the joined outputs of the one below."
        )
    if as_npz:
        numpy_files.save_npz(path, variables)
    else:
        checkpoints.write_variables(path, variables)
    return notes


def _as_the_layer_saves(
    op: Layer, weights: dict[str, Any], prefix: str, options: Options
) -> dict[str, Any]:
    """All that a default `Saver` expects of the layer, by the names that follow `prefix`."""
    variables = {
        k: w.astype(np.float32) if w.dtype == np.float64 else w for k, w in weights.items()
    }
    rows, steps = options.batch_size or _DEFAULT_BATCH, options.steps or _ENDLESS
    variables["dynamicbase/seq_length"] = np.full(rows, steps, np.int32)
    if re.search(rf"(^|/){op.scope}(_\d+)?/$", prefix):
        return variables
    return {f"{op.scope}/{name}": value for name, value in variables.items()}


def _checkpoint_notes(rnn: Weights, options: Options) -> Iterator[str]:
    if options.batch_size is None:
        yield (
            "The layer keeps a length for each row, so this restores only with a batch size of "
            f"{_DEFAULT_BATCH}. Give another with --batch-size."
        )
    if options.steps is None:
        yield f"The stored lengths are {_ENDLESS}, which ends no row. Give yours with --steps."
    if any(direction.input_kernel.dtype == np.float64 for direction in rnn.layers[0]):
        yield "The layer has no float64, so the weights are rounded to float32."
