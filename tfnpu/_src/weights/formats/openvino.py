"""The W, R and B of OpenVINO's GRU, LSTM and RNN cells and sequences, in an .npz file.

The node's attributes, such as `clip`, are stored as further arrays. They are optional in a source,
and always written to a target.
"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from .. import gates
from ..model import (
    KINDS_BY_GATES,
    RELU,
    SIGMOID,
    TANH,
    Activation,
    Direction,
    GRUWeights,
    Weights,
    WeightsError,
)
from ..options import Options
from ..storage import numpy_files
from ..unreadable import Found, attempt
from .layer_names import layer_prefixes
from .limits import require_held

NAME = "openvino"
SUFFIXES = (".npz",)

_ATTRIBUTES = ("activations", "clip", "direction", "linear_before_reset")
_ACTIVATIONS = (SIGMOID, TANH, RELU)


def recognises(path: Path) -> bool:
    return bool(numpy_files.prefixes(path, "WR"))


def read(path: Path, options: Options) -> list[Found]:
    prefixes = numpy_files.prefixes(path, "WR")
    if not prefixes:
        raise numpy_files.nothing_found(path, "OpenVINO's W, R and B")
    nodes = numpy_files.load_groups(path, prefixes, ("W", "R", "B", *_ATTRIBUTES))
    found = []
    for name, node in nodes.items():
        rows, units = (1, 0, *node["R"].shape)[-2:]
        kind = KINDS_BY_GATES.get(rows / (units or 1), GRUWeights)
        name = name or kind.kind
        found.append(attempt(kind.kind, name, _from_node, kind, name, node, options))
    return found


def write(rnn: Weights, path: Path, options: Options) -> list[str]:
    require_held(rnn, "OpenVINO", "activations", "clip", "backwards", "widths")
    for activation in rnn.activations:
        if activation not in _ACTIVATIONS:
            raise WeightsError(
                f"{rnn.name!r} uses {activation}, but OpenVINO's {rnn._TITLE} runs only sigmoid, "
                "tanh and relu. ONNX holds it."
            )
    direction = "bidirectional" if rnn.bidirectional else "reverse" if rnn.backwards else "forward"
    attributes: dict[str, Any] = {
        "activations": [activation.name for activation in rnn.activations],
        "clip": rnn.clip or 0.0,
        "direction": direction,
    }
    example = f"activations={attributes['activations']}"
    if rnn.kind == "gru":
        attributes["linear_before_reset"] = rnn.reset_after
        example = f"linear_before_reset={rnn.reset_after}"
    notes = [
        f"W, R and B do not carry the node's attributes, such as {example}. Pass it those stored "
        "beside them."
    ]
    if rnn.layers[0][0].input_bias.dtype == np.float16:
        notes.append("Wrote float32, because float16 would round the sums of the biases.")
    rnn = rnn._astype(np.result_type(np.float32, *{array.dtype for array in rnn._arrays}))
    contents: dict[str, Any] = {}
    for prefix, layer in zip(layer_prefixes(rnn, options.scope), gates.in_order(rnn, NAME)):
        inputs = [(each.input_kernel.T, each.state_kernel.T, _bias(each, rnn)) for each in layer]
        # A cell, which only runs forward, has no axis of directions.
        weights = inputs[0] if direction == "forward" else map(np.stack, zip(*inputs))
        node = dict(zip("WRB", map(np.ascontiguousarray, weights)))
        node.update(hidden_size=layer[0].units, **attributes)
        contents.update({prefix + key: value for key, value in node.items()})
    numpy_files.save_npz(path, contents)
    return notes


def _bias(direction: Direction, rnn: Weights) -> np.ndarray:
    """OpenVINO keeps only the sum of two biases, except for the candidate's under reset-after."""
    first, second = direction.input_bias, direction.state_bias
    summed = len(first) - rnn.reset_after * direction.units
    return np.concatenate([first[:summed] + second[:summed], first[summed:], second[summed:]])


def _from_node(kind: Any, name: str, node: Mapping[str, np.ndarray], options: Options) -> Weights:
    is_gru, blocks = kind is GRUWeights, len(kind._GATES)
    if "B" not in node:
        raise WeightsError(
            f"{name!r} has no B. Save zeros as B: [{blocks} units]"
            + ", or [4 units] for linear_before_reset. Its length tells the reset form" * is_gru
            + "."
        )
    w, r, b = (numpy_files.floats(node[key], f"{key} of {name!r}") for key in "WRB")
    shapes = [w.shape, r.shape, b.shape]
    if w.ndim == 2:
        w, r, b = w[None], r[None], b[None]
    units = r.shape[-1]
    columns = blocks * units
    if not (
        (w.ndim, r.ndim) == (3, 3)
        and w.shape[:2] == r.shape[:2] == (len(w), columns)
        and b.shape in ((len(w), columns), (len(w), columns + is_gru * units))
    ):
        raise WeightsError(
            f"W, R and B of {name!r} have the shapes {shapes}. In OpenVINO they are [n units, "
            "depth], [n units, units] and [n units], perhaps after an axis of directions. n is 3 "
            "for a GRU, whose B may also be [4 units], 4 for an LSTM and 1 for a plain RNN."
        )
    reset_after = b.shape[1] > columns
    if bool(node.get("linear_before_reset", reset_after)) != reset_after:
        raise WeightsError(f"linear_before_reset of {name!r} contradicts the length of its B.")
    layer = []
    for kernel, state_kernel, bias in zip(w, r, b):
        state_bias = np.zeros(columns, bias.dtype)
        if reset_after:
            state_bias[-units:] = bias[columns:]
        layer.append(Direction(kernel.T, state_kernel.T, bias[:columns], state_bias))

    notes: list[str] = []
    stored = kind(
        (tuple(layer),),
        **({"reset_after": reset_after} if is_gru else {}),
        activations=_activations(kind, name, node, options, notes),
        clip=_clip(node, options, notes),
        backwards=_backwards(name, node, notes),
        name=name,
        notes=tuple(notes),
    )
    return gates.from_order(stored, NAME)


def _activations(
    kind: Any, name: str, node: Mapping[str, np.ndarray], options: Options, notes: list[str]
) -> tuple[Activation, ...]:
    if "activations" in node:
        stored = tuple(Activation(word.lower()) for word in node["activations"].astype(str).ravel())
        if len(stored) != len(kind.activations) or not set(stored) <= set(_ACTIVATIONS):
            count = ("one", "two", "three")[len(kind.activations) - 1]
            raise WeightsError(
                f"The activations of {name!r} must be {count} of sigmoid, tanh, relu."
            )
        return stored
    if options.activations is None:
        usual = " and ".join(map(str, dict.fromkeys(kind.activations)))
        notes.append(
            f"The file does not record the activations; assumed {usual}. State others with "
            "--activations."
        )
    return options.activations_of(kind.kind)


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
