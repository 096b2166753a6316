"""Keras's names for the activations that ONNX also has."""

from __future__ import annotations

from ...model import SIGMOID, TANH, Activation


def activations_by_name(keras_3: bool) -> dict[str, Activation]:
    return {
        "sigmoid": SIGMOID,
        "tanh": TANH,
        "relu": Activation("relu"),
        "softsign": Activation("softsign"),
        "softplus": Activation("softplus"),
        "elu": Activation("elu", 1.0),
        "linear": Activation("affine", 1.0, 0.0),
        "leaky_relu": Activation("leakyrelu", 0.2),
        "hard_sigmoid": Activation("hardsigmoid", 1 / 6 if keras_3 else 0.2, 0.5),
    }
