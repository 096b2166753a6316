"""The activations of an ONNX GRU, LSTM or RNN node.

The node has one list of alphas and one of betas. Each activation that needs one takes the next.
"""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from ...model import Activation, Weights, WeightsError

# Each activation's default alpha and beta. None means that the spec has none or runtimes disagree.
_DEFAULTS: dict[str, tuple[float | None, ...]] = {
    "Affine": (None, None),
    "Elu": (1.0,),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    "Relu": (),
    "ScaledTanh": (None, None),
    "Sigmoid": (),
    "Softplus": (),
    "Softsign": (),
    "Tanh": (),
    "ThresholdedRelu": (None,),
}
_SPELLINGS = {name.lower(): name for name in _DEFAULTS}
_PARAMETERS = ("activation_alpha", "activation_beta")


def from_attributes(
    name: str, attributes: dict[str, Any], directions: int, usual: tuple[Activation, ...]
) -> tuple[tuple[Activation, ...], list[str]]:
    """The activations of one direction of a node, and notes on them."""
    names = attributes.get("activations") or [each.name.encode() for each in usual] * directions
    if len(usual) == 1:
        names = names[:directions]  # An RNN node's default list has two even for one direction.
    queues = [[unrounded(value) for value in attributes.get(key, ())] for key in _PARAMETERS]
    activations = []
    for kind in (text.decode().lower() for text in names):
        defaults = _DEFAULTS[_spelling(name, kind)]
        values = [queue.pop(0) if queue else default for queue, default in zip(queues, defaults)]
        if None in values:
            raise WeightsError(
                f"{name!r} uses {kind} without its alpha or beta, and runtimes do not agree on a "
                "default. Set activation_alpha and activation_beta on the node."
            )
        activations.append(Activation(kind, *values))
    count = len(usual)
    if len(activations) != count * directions or activations != activations[:count] * directions:
        raise WeightsError(
            f"{name!r} has the activations {', '.join(map(str, activations))}. It needs "
            f"{count}, the same in each direction. Export each direction as a node of its own."
        )
    unused = (
        "The node has more alphas or betas than its activations take. They are consumed in turn, "
        "as in ONNX Runtime, and the rest ignored."
    )
    return tuple(activations[:count]), [unused] if any(queues) else []


def to_attributes(rnn: Weights) -> dict[str, Any]:
    attributes: dict[str, Any] = {"activations": []}
    for activation in rnn.activations * len(rnn.layers[0]):
        spelling = _spelling(rnn.name, activation.name)
        attributes["activations"].append(spelling)
        for key, given, default in zip(_PARAMETERS, activation[1:], _DEFAULTS[spelling]):
            value = default if given is None else given
            if value is None:
                raise WeightsError(f"{rnn.name!r} uses {activation}, which needs an {key}.")
            attributes.setdefault(key, []).append(float(value))
    return attributes


def unrounded(value: float) -> float:
    """Undo float32's rounding of a fraction such as 1 / 6, which other formats look for."""
    simple = float(Fraction(value).limit_denominator(1000))
    return simple if np.float32(simple) == np.float32(value) else value


def _spelling(name: str, kind: str) -> str:
    if kind not in _SPELLINGS:
        raise WeightsError(
            f"{name!r} uses the activation {kind!r}, but ONNX has only {', '.join(_DEFAULTS)}."
        )
    return _SPELLINGS[kind]
