"""Writes a Sequential of Keras's own layers, with the Keras that is installed."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from .... import compat
from ...model import Activation, Direction, GRUWeights, WeightsError
from ...options import Options
from ...storage.libraries import require
from .activations import activations_by_name


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    require("h5py", "keras")
    weights_only = path.name.endswith(".weights.h5")
    if not path.name.endswith((".keras", ".h5", ".hdf5")):
        raise WeightsError(
            "Keras tells its files by name: end the target in .keras, .weights.h5 or .h5, in "
            "lower case."
        )
    if (weights_only or path.suffix == ".keras") and not compat.SAVES_KERAS_ARCHIVES:
        raise WeightsError(
            "This Keras predates .keras and .weights.h5 files. End the target in plain .h5, or "
            "convert with TensorFlow 2.13 or later."
        )
    if gru.clip is not None:
        raise WeightsError(f"{gru.name!r} clips at {gru.clip:g}, and Keras cannot. ONNX can.")
    if gru.backwards and len(gru.layers) > 1:
        raise WeightsError(
            f"{gru.name!r} has several layers that read backwards, and Keras's go_backwards "
            "would reverse the steps again at each. ONNX holds it."
        )
    gate, candidate = (_keras_name(each, gru) for each in gru.activations)

    with contextlib.ExitStack() as stack:
        if compat.runs_in_sessions():  # Leave the caller's graph and session as they are.
            stack.enter_context(tf.Graph().as_default())
            stack.enter_context(tf.compat.v1.Session())
        model = _model(gru, gate, candidate)
        (model.save_weights if weights_only else model.save)(str(path))

    notes = []
    if weights_only:
        layer = (
            f"GRU(units, activation={candidate!r}, recurrent_activation={gate!r}, "
            f"reset_after={gru.reset_after}, go_backwards={gru.backwards}, return_sequences=True)"
        )
        layer = f"Bidirectional({layer})" if gru.bidirectional else layer
        notes.append(
            f"The file holds no model. Load it into a Sequential of {layer} for units in "
            f"{list(gru.units)}."
        )
    if gru.backwards:
        notes.append("With go_backwards, Keras gives the outputs last step first.")
    if "hard_sigmoid" in (gate, candidate):
        version = 3 if compat.KERAS_3 else 2
        notes.append(f"Load it with Keras {version}: hard_sigmoid differs between Keras 2 and 3.")
    return notes


def _keras_name(activation: Activation, gru: GRUWeights) -> str:
    for name, known in activations_by_name(compat.KERAS_3).items():
        # ONNX keeps these parameters in float32.
        pairs = zip(known[1:], activation[1:])
        close = all(math.isclose(a or 0, b or 0, rel_tol=1e-7) for a, b in pairs)
        if known.name == activation.name and close and hasattr(compat.keras.activations, name):
            return name
    hint = " hard_sigmoid's slope is 0.2 in Keras 2 and 1/6 in Keras 3."
    raise WeightsError(
        f"{gru.name!r} uses {activation}, which this Keras has no name for. ONNX holds it."
        + (hint if activation.name == "hardsigmoid" else "")
    )


def _model(gru: GRUWeights, gate: str, candidate: str) -> Any:
    keras = compat.keras
    directions = [direction for layer in gru.layers for direction in layer]
    arrays = [array for direction in directions for array in _arrays(direction, gru.reset_after)]
    dtype = np.result_type(*{array.dtype for array in arrays}).name
    layers = [keras.Input((None, gru.depth), dtype=dtype, name="inputs")]
    for index, units in enumerate(gru.units):
        layer = keras.layers.GRU(
            units,
            activation=candidate,
            recurrent_activation=gate,
            recurrent_initializer="glorot_uniform",  # The default is slow, and soon overwritten.
            reset_after=gru.reset_after,
            go_backwards=gru.backwards,
            return_sequences=True,
            dtype=dtype,
            name=f"gru_{index}",
        )
        if gru.bidirectional:
            layer = keras.layers.Bidirectional(layer, dtype=dtype, name=f"bidirectional_{index}")
        layers.append(layer)
    model = keras.Sequential(layers, name="gru")
    model.set_weights(arrays)
    return model


def _arrays(direction: Direction, reset_after: bool) -> list[np.ndarray]:
    bias = np.stack([direction.input_bias, direction.state_bias])
    if not reset_after:
        # A sum in float16 would round visibly.
        exact = bias.dtype if not bias[1].any() else np.promote_types(bias.dtype, np.float32)
        bias = bias.sum(axis=0, dtype=exact)
    return [direction.input_kernel, direction.state_kernel, bias]
