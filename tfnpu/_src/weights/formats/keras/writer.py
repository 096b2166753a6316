"""Writes a Sequential of Keras's own layers, with the Keras that is installed."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Any

import tensorflow as tf

from .... import compat
from ...model import Weights, WeightsError
from ...options import Options
from ...storage.libraries import require
from ..limits import require_held
from .activations import in_keras_terms
from .building import CLASSES, REVERSED_NOTE, arrays_of, cell_arguments, dtype_of


def write(rnn: Weights, path: Path, options: Options) -> list[str]:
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
    require_held(rnn, "Keras", "activations", "backwards", "widths")
    if rnn.backwards and len(rnn.layers) > 1:
        raise WeightsError(
            f"{rnn.name!r} has several layers that read backwards, and Keras's go_backwards "
            "would reverse the steps again at each. ONNX and tfnpu.layers.from_weights hold it."
        )
    if len(set(rnn.activations[1:])) > 1:
        raise WeightsError(
            f"{rnn.name!r} uses {rnn.activations[1]} for its candidate and {rnn.activations[2]} "
            "for its output, but Keras's LSTM has one activation for both. ONNX holds them."
        )
    written, activations = in_keras_terms(rnn)
    arguments = cell_arguments(written, activations)
    arguments.update(go_backwards=rnn.backwards, return_sequences=True)

    with contextlib.ExitStack() as stack:
        if compat.runs_in_sessions():  # Leave the caller's graph and session as they are.
            stack.enter_context(tf.Graph().as_default())
            stack.enter_context(tf.compat.v1.Session())
        model = _model(written, arguments)
        (model.save_weights if weights_only else model.save)(str(path))

    notes = []
    if weights_only:
        listed = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
        layer = f"{CLASSES[rnn.kind]}(units, {listed})"
        layer = f"Bidirectional({layer})" if rnn.bidirectional else layer
        notes.append(
            f"The file holds no model. Load it into a Sequential of {layer} for units in "
            f"{list(rnn.units)}."
        )
    if rnn.backwards:
        notes.append(REVERSED_NOTE)
    if "hard_sigmoid" in activations:
        version = 3 if compat.KERAS_3 else 2
        notes.append(f"Load it with Keras {version}: hard_sigmoid differs between Keras 2 and 3.")
    if written is not rnn:
        notes.append("The gates' weights are scaled to make up for hard_sigmoid's other slope.")
    return notes


def _model(rnn: Weights, arguments: dict[str, Any]) -> Any:
    keras, dtype = compat.keras, dtype_of(rnn)
    layers = [keras.Input((None, rnn.depth), dtype=dtype, name="inputs")]
    for index, units in enumerate(rnn.units):
        layer = getattr(keras.layers, CLASSES[rnn.kind])(
            units,
            **arguments,
            recurrent_initializer="glorot_uniform",  # The default is slow, and soon overwritten.
            dtype=dtype,
            name=f"{rnn.kind}_{index}",
        )
        if rnn.bidirectional:
            layer = keras.layers.Bidirectional(layer, dtype=dtype, name=f"bidirectional_{index}")
        layers.append(layer)
    model = keras.Sequential(layers, name=rnn.kind)
    model.set_weights(arrays_of(rnn, rnn._directions))
    return model
