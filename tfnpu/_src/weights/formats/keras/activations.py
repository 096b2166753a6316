"""Keras's names for the activations that ONNX also has."""

from __future__ import annotations

import math

from .... import compat
from ...gates import scale_gates
from ...model import RELU, SIGMOID, TANH, Activation, Weights, WeightsError


def activations_by_name(keras_3: bool) -> dict[str, Activation]:
    return {
        "sigmoid": SIGMOID,
        "tanh": TANH,
        "relu": RELU,
        "softsign": Activation("softsign"),
        "softplus": Activation("softplus"),
        "elu": Activation("elu", 1.0),
        "linear": Activation("affine", 1.0, 0.0),
        "leaky_relu": Activation("leakyrelu", 0.2),
        "hard_sigmoid": Activation("hardsigmoid", 1 / 6 if keras_3 else 0.2, 0.5),
    }


def in_keras_terms(rnn: Weights) -> tuple[Weights, list[str]]:
    """The same function, and the installed Keras's names for its activations.

    hard_sigmoid's slope differs between Keras 2 and 3. Gates with another slope than this Keras's
    get their weights scaled to make up for it.
    """
    own = activations_by_name(compat.KERAS_3)["hard_sigmoid"]
    gates = rnn.activations[0]
    has_gates = rnn.kind != "rnn" and rnn.clip is None  # A clip would not scale along.
    if has_gates and (gates.name, gates.beta) == (own.name, own.beta) and not _same(gates, own):
        scaled = scale_gates(rnn, (gates.alpha or 0) / (own.alpha or 1))
        rnn = scaled._replace(activations=(own, *rnn.activations[1:]))
    return rnn, [_name(activation, rnn) for activation in rnn.activations]


def _same(one: Activation, other: Activation) -> bool:
    # ONNX keeps the parameters in float32.
    close = (math.isclose(a or 0, b or 0, rel_tol=1e-7) for a, b in zip(one[1:], other[1:]))
    return one.name == other.name and all(close)


def _name(activation: Activation, rnn: Weights) -> str:
    for name, known in activations_by_name(compat.KERAS_3).items():
        if _same(known, activation) and hasattr(compat.keras.activations, name):
            return name
    hint = " hard_sigmoid's slope is 0.2 in Keras 2 and 1/6 in Keras 3."
    raise WeightsError(
        f"{rnn.name!r} uses {activation}, which this Keras has no name for. ONNX holds it."
        + (hint if activation.name == "hardsigmoid" else "")
    )
