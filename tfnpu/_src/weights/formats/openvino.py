"""The W, R and B of OpenVINO's GRUCell-3 and GRUSequence-5, in an .npz file.

The node's attributes, such as `clip`, are stored as further arrays. They are optional in a source,
and always written to a target.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from ..model import SIGMOID, TANH, Activation, Direction, GRUWeights, WeightsError
from ..options import Options
from ..storage import numpy_files
from .layer_names import layer_prefixes

NAME = "openvino"
SUFFIXES = (".npz",)

_ATTRIBUTES = ("activations", "clip", "direction", "linear_before_reset")
_ACTIVATIONS = (SIGMOID, TANH, Activation("relu"))


def recognises(path: Path) -> bool:
    return bool(numpy_files.prefixes(path, "WR"))


def read(path: Path, options: Options) -> list[GRUWeights]:
    prefixes = numpy_files.prefixes(path, "WR")
    if not prefixes:
        raise numpy_files.nothing_found(path, "OpenVINO's W, R and B")
    nodes = numpy_files.load_groups(path, prefixes, ("W", "R", "B", *_ATTRIBUTES))
    return [_from_node(name, node, options) for name, node in nodes.items()]


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    for activation in gru.activations:
        if activation not in _ACTIVATIONS:
            raise WeightsError(
                f"{gru.name!r} uses {activation}, but OpenVINO's GRU runs only sigmoid, tanh and "
                "relu. ONNX holds it."
            )
    direction = "bidirectional" if gru.bidirectional else "reverse" if gru.backwards else "forward"
    contents: dict[str, Any] = {}
    notes = [
        "W, R and B do not carry the node's attributes, such as "
        f"linear_before_reset={gru.reset_after}. Pass it those stored beside them."
    ]
    dtype = np.result_type(np.float32, *{each.dtype for layer in gru.layers for each in layer[0]})
    if gru.layers[0][0].input_bias.dtype == np.float16:
        notes.append("Wrote float32, because float16 would round the sums of the biases.")
    for prefix, halves in zip(layer_prefixes(gru, options.scope), gru.layers):
        layer = [Direction(*(array.astype(dtype) for array in half)) for half in halves]
        inputs = [(each.input_kernel.T, each.state_kernel.T, _bias(each, gru)) for each in layer]
        # GRUCell, which only runs forward, has no axis of directions.
        weights = inputs[0] if direction == "forward" else map(np.stack, zip(*inputs))
        node = {
            **dict(zip("WRB", map(np.ascontiguousarray, weights))),
            "hidden_size": layer[0].units,
            "activations": [activation.name for activation in gru.activations],
            "clip": gru.clip or 0.0,
            "direction": direction,
            "linear_before_reset": gru.reset_after,
        }
        contents.update({prefix + key: value for key, value in node.items()})
    numpy_files.save_npz(path, contents)
    return notes


def _bias(direction: Direction, gru: GRUWeights) -> np.ndarray:
    """OpenVINO keeps only the sum of two biases, except for the candidate's under reset-after."""
    summed = (2 if gru.reset_after else 3) * direction.units
    first, second = direction.input_bias, direction.state_bias
    return np.concatenate([first[:summed] + second[:summed], first[summed:], second[summed:]])


def _from_node(name: str, node: Mapping[str, np.ndarray], options: Options) -> GRUWeights:
    if "B" not in node:
        raise WeightsError(
            f"{name!r} has no B, whose length tells the reset form. Save zeros as B: [3 units], "
            "or [4 units] for linear_before_reset."
        )
    w, r, b = (numpy_files.floats(node[key], f"{key} of {name!r}") for key in "WRB")
    shapes = [w.shape, r.shape, b.shape]
    if w.ndim == 2:
        w, r, b = w[None], r[None], b[None]
    units = r.shape[-1]
    if not (
        (w.ndim, r.ndim) == (3, 3)
        and w.shape[:2] == r.shape[:2] == (len(w), 3 * units)
        and b.shape in ((len(w), 3 * units), (len(w), 4 * units))
    ):
        lstm = " These are an LSTM's." if r.shape[-2:] == (4 * units, units) else ""
        raise WeightsError(
            f"W, R and B of {name!r} have the shapes {shapes}. In OpenVINO a GRU's are [3 units, "
            "depth], [3 units, units] and [3 units] or [4 units], perhaps after an axis of "
            f"directions.{lstm}"
        )
    reset_after = b.shape[1] == 4 * units
    if bool(node.get("linear_before_reset", reset_after)) != reset_after:
        raise WeightsError(f"linear_before_reset of {name!r} contradicts the length of its B.")
    layer = []
    for kernel, state_kernel, bias in zip(w, r, b):
        state_bias = np.zeros(3 * units, bias.dtype)
        if reset_after:
            state_bias[2 * units :] = bias[3 * units :]
        layer.append(Direction(kernel.T, state_kernel.T, bias[: 3 * units], state_bias))

    notes: list[str] = []
    return GRUWeights(
        (tuple(layer),),
        reset_after=reset_after,
        activations=_activations(name, node, options, notes),
        clip=_clip(node, options, notes),
        backwards=_backwards(name, node, notes),
        name=name,
        notes=tuple(notes),
    )


def _activations(
    name: str, node: Mapping[str, np.ndarray], options: Options, notes: list[str]
) -> tuple[Activation, Activation]:
    if "activations" in node:
        pair = [Activation(word.lower()) for word in node["activations"].astype(str).ravel()]
        if len(pair) != 2 or not set(pair) <= set(_ACTIVATIONS):
            raise WeightsError(f"The activations of {name!r} must be two of sigmoid, tanh, relu.")
        return pair[0], pair[1]
    if options.activations is None:
        notes.append(
            "The file does not record the activations; assumed sigmoid and tanh. State others "
            "with --activations."
        )
    return options.activations or (SIGMOID, TANH)


def _clip(node: Mapping[str, np.ndarray], options: Options, notes: list[str]) -> float | None:
    if "clip" in node:
        clip = float(node["clip"].item())
        return clip if 0 < clip < math.inf else None
    if options.clip is None:
        notes.append("The file does not record a clip; assumed none. State one with --clip.")
    return options.clip


def _backwards(name: str, node: Mapping[str, np.ndarray], notes: list[str]) -> bool:
    sequence = node["W"].ndim == 3
    both = sequence and len(node["W"]) == 2
    if "direction" not in node:
        if sequence and not both:
            notes.append("The file does not record the direction; assumed forward.")
        return False
    direction = node["direction"].astype(str).item().lower()
    if direction not in (["bidirectional"] if both else ["forward", "reverse"]):
        raise WeightsError(f"The direction {direction!r} of {name!r} does not fit its W.")
    return direction == "reverse"
