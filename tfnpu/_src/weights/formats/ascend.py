"""The four variables of Ascend's DynamicGRUV2, in an .npz file or a TensorFlow checkpoint.

The layout follows the op's documentation. It has never been tried on a card.
"""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Iterator, Mapping

import numpy as np

from ..model import Direction, GRUWeights, WeightsError
from ..options import Options
from ..storage import checkpoints, numpy_files
from .layer_names import layer_prefixes
from .limits import require_forward

NAME = "ascend"
SUFFIXES = (".npz",)

VARIABLES = ("weight_input", "weight_hidden", "bias_input", "bias_hidden")
_UNTESTED = "The layout follows DynamicGRUV2's documentation and is untested on an Ascend card."
# Huawei's layer opens a scope of this name, with a number if it is not the first there.
_LAYER_SCOPE = "dynamic_gru_v2"
_DEFAULT_BATCH = 16  # What Huawei's layers take for an unknown batch size.
_ENDLESS = 2**15  # A length that ends no row, and that float16 still holds.


def recognises(path: Path) -> bool:
    return bool(numpy_files.prefixes(path, VARIABLES[:2]))


def read(path: Path, options: Options) -> list[GRUWeights]:
    prefixes = numpy_files.prefixes(path, VARIABLES[:2])
    if not prefixes:
        if path.suffix.lower() != ".npz" and not numpy_files.names(path):
            raise WeightsError(
                f"{str(path)!r} is no .npz file. If it is a checkpoint, read it as `tensorflow`, "
                "which finds Ascend's variables too."
            )
        raise numpy_files.nothing_found(path, "Ascend's weight_input and weight_hidden")
    groups = numpy_files.load_groups(path, prefixes, (*VARIABLES, "gate_order"))
    return [from_arrays(name, group, options) for name, group in groups.items()]


def from_arrays(name: str, values: Mapping[str, np.ndarray], options: Options) -> GRUWeights:
    """One op's GRU, from `values` under the names in `VARIABLES` and perhaps `gate_order`."""
    notes = [_UNTESTED]
    order = options.gate_order
    if "gate_order" in values:
        order = values["gate_order"].astype(str).item()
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
    for variable in VARIABLES:
        if variable in values:
            weights.append(numpy_files.floats(values[variable], f"{variable} of {name!r}"))
        elif variable.startswith("bias"):
            notes.append(f"There is no {variable}; assumed zeros.")
            weights.append(np.zeros(weights[0].shape[-1:], weights[0].dtype))
        else:
            raise WeightsError(f"{name!r} has no {variable}, which DynamicGRUV2 needs.")
    direction = Direction(*weights)
    GRUWeights(((direction,),), name=name)  # Checks the shapes before the gates are split.
    if order == "rzh":
        direction = direction._swap_gates()
    return GRUWeights(((direction,),), name=name, notes=tuple(notes))


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    gru._require_plain("DynamicGRUV2", reset_after=True)
    require_forward(gru, "DynamicGRUV2")
    order, as_npz = options.gate_order or "zrh", path.suffix.lower() == ".npz"
    variables: dict[str, Any] = {}
    for prefix, layer in zip(layer_prefixes(gru, options.scope, gru.bidirectional), gru.layers):
        for half, direction in zip(["fw/", "bw/"] if gru.bidirectional else [""], layer):
            values = direction._swap_gates() if order == "rzh" else direction
            group = {f"dynamicgruv2/{key}": value for key, value in zip(VARIABLES, values)}
            if as_npz:
                group["dynamicgruv2/gate_order"] = np.array(order)
            else:
                group = _as_the_layer_saves(group, prefix + half, options)
            variables.update({prefix + half + key: value for key, value in group.items()})
    notes = [_UNTESTED, f"Run the op with gate_order={order!r}; the weights do not show it."]
    if not as_npz:
        notes += _checkpoint_notes(gru, options)
    if gru.bidirectional or len(gru.layers) > 1:
        notes.append(
            "One op runs one layer forward, so this takes several. Run those under bw/, if any, "
            "on reversed rows, and feed each layer the joined outputs of the one below."
        )
    if as_npz:
        numpy_files.save_npz(path, variables)
    else:
        checkpoints.write_variables(path, variables)
    return notes


def _as_the_layer_saves(weights: dict[str, Any], prefix: str, options: Options) -> dict[str, Any]:
    """All that a default `Saver` expects of the layer, by the names that follow `prefix`."""
    variables = {
        k: w.astype(np.float32) if w.dtype == np.float64 else w for k, w in weights.items()
    }
    rows, steps = options.batch_size or _DEFAULT_BATCH, options.steps or _ENDLESS
    variables["dynamicbase/seq_length"] = np.full(rows, steps, np.int32)
    if re.search(rf"(^|/){_LAYER_SCOPE}(_\d+)?/$", prefix):
        return variables
    return {f"{_LAYER_SCOPE}/{name}": value for name, value in variables.items()}


def _checkpoint_notes(gru: GRUWeights, options: Options) -> Iterator[str]:
    if options.batch_size is None:
        yield (
            "The layer keeps a length for each row, so this restores only with a batch size of "
            f"{_DEFAULT_BATCH}. Give another with --batch-size."
        )
    if options.steps is None:
        yield f"The stored lengths are {_ENDLESS}, which ends no row. Give yours with --steps."
    if any(direction.input_kernel.dtype == np.float64 for direction in gru.layers[0]):
        yield "The layer has no float64, so the weights are rounded to float32."
