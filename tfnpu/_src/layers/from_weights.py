"""Builds the layers that compute what trained weights do."""

from __future__ import annotations

import warnings
from typing import Any, Sequence

import tensorflow as tf

from .. import compat
from ..weights.formats.keras.activations import in_keras_terms
from ..weights.formats.keras.building import (
    CLASSES,
    REVERSED_NOTE,
    arrays_of,
    cell_arguments,
    dtype_of,
)
from ..weights.formats.limits import require_held
from ..weights.model import Weights
from ..weights.reading import read_aloud
from . import drop_in
from .extended_lstm import ExtendedLSTMCell


def from_weights(
    source: Any, *, return_sequences: bool = True, batch_size: int | None = None, **options: Any
) -> list[Any]:
    """Built layers, from the bottom up, that compute what a GRU, LSTM or plain RNN does.

    Args:
        source: What `tfnpu.weights.read` returns, or what it takes if that has one RNN. In that
            case its notes become warnings.
        return_sequences: For the top layer. The others always return theirs.
        batch_size: Only a stateful layer needs it.
        **options: For every layer, such as `return_state`, `engine`, `stateful`, `trainable` or
            `dtype`. A `name` gets each layer's number added.

    Raises:
        WeightsError: If the source cannot be read, or Keras lacks one of its activations.
    """
    rnn = source if isinstance(source, Weights) else read_aloud(source)
    if rnn.kind != "lstm":
        require_held(rnn, "Keras", "activations", "backwards", "widths")
    rnn, activations = in_keras_terms(rnn)
    if rnn.backwards and return_sequences:
        warnings.warn(f"{rnn.name!r} reads backwards. {REVERSED_NOTE}", stacklevel=2)
    name, options = options.pop("name", None), {"dtype": dtype_of(rnn), **options}
    general = {key: options[key] for key in ("dtype", "trainable") if key in options}

    # Each layer with go_backwards would reverse the steps again, so one layer holds such a stack.
    groups = [rnn.layers] if rnn.backwards else [(layer,) for layer in rnn.layers]
    layers = []
    for index, group in enumerate(groups):
        named = {"name": f"{name}_{index}"} if name else {}
        own = {**options, **named, "return_sequences": return_sequences or index + 1 < len(groups)}
        sides = list(zip(*group))
        layer = _layer(rnn, sides[0], activations, go_backwards=rnn.backwards, **own)
        if rnn.bidirectional:
            backward = _layer(rnn, sides[1], activations, go_backwards=True, **own)
            wrap = compat.keras.layers.Bidirectional
            layer = wrap(layer, backward_layer=backward, **general, **named)
        with tf.name_scope(layer.name):  # Keras 2 needs it to tell the weights apart in a file.
            layer.build((batch_size, None, group[0][0].depth))
        layer.set_weights(arrays_of(rnn, [direction for side in sides for direction in side]))
        layers.append(layer)
    return layers


def _layer(rnn: Weights, stack: Sequence[Any], activations: list[str], **options: Any) -> Any:
    """One layer that runs the directions in `stack` on top of each other."""
    stock, arguments = compat.keras.layers, cell_arguments(rnn, activations)
    if len(stack) == 1 and not _needs_extended_cell(rnn, stack[0]):
        return getattr(drop_in, CLASSES[rnn.kind])(stack[0].units, **arguments, **options)
    cells = []
    for direction in stack:
        cell, further = getattr(stock, f"{CLASSES[rnn.kind]}Cell"), {}
        if _needs_extended_cell(rnn, direction):
            cell = ExtendedLSTMCell
            further = {
                "output_activation": activations[2],
                "peepholes": direction.peepholes is not None,
                "projection": None if direction.projection is None else len(direction.state_kernel),
                **{key: getattr(rnn, key) for key in ("clip", "cell_clip", "projection_clip")},
            }
        cells.append(cell(direction.units, **arguments, **further, dtype=options["dtype"]))
    whole = stock.StackedRNNCells(cells, dtype=options["dtype"]) if len(cells) > 1 else cells[0]
    return drop_in.RNN(whole, **options)


def _needs_extended_cell(rnn: Weights, direction: Any) -> bool:
    extras = (*direction[4:], rnn.clip, rnn.cell_clip, rnn.projection_clip)
    return any(each is not None for each in extras) or len(set(rnn.activations[1:])) > 1
