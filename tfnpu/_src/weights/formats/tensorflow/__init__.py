"""TensorFlow's checkpoints, SavedModels and frozen graphs."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

from ...combining import with_notes
from ...model import GRUWeights, Weights, WeightsError
from ...options import Options
from ...unreadable import Found, attempt
from .. import ascend
from . import cells, equations, keras_layers
from .variables import Variables, open_variables, recognises
from .writer import write

__all__ = ["NAME", "SUFFIXES", "read", "recognises", "write"]

NAME = "tensorflow"
SUFFIXES = (".ckpt",)

_EXPLANATIONS = {
    r"(gates/kernel|w_ru)$": "is a GRU cell's name, but the cell's other variables are missing or "
    "have other shapes. Save the whole cell.",
    r"opaque_kernel$": "is cuDNN's flat buffer. Save it with numpy.save and read that file, giving "
    "its sizes.",
    r"(?i)lstm|gru": "belongs to a cell whose variables are not those of any stock cell, such as "
    "a convolutional one, or one with layer normalization.",
    r"^(trainable_)?variables/\d+$": "is one of a SavedModel's numbered variables, which do not "
    "show their layers. Save the Keras model as .keras or .h5 and read that file.",
}


def read(path: Path, options: Options) -> list[Found]:
    variables = open_variables(path)
    found = [*cells.read(variables, options), *_ascend_layers(variables, options)]
    found = _with_keras_layers(found, keras_layers.read(variables, options), options)
    if not found:
        raise WeightsError(
            f"{str(variables.path)!r} holds no GRU, LSTM or plain RNN. {_describe(variables)}"
        )
    return [
        each._replace(sources=(str(variables.path),)) if isinstance(each, Weights) else each
        for each in found
    ]


def _with_keras_layers(found: list[Found], layers: list[Found], options: Options) -> list[Found]:
    """tfnpu 0.1.0 passed over Keras's GRUs, so they must not obscure the choice of another."""
    grus = [each for each in layers if each.kind == "gru"]
    has_other = any(isinstance(each, GRUWeights) for each in found)
    if options.kind == "all" or not (grus and has_other):
        return found + layers
    note = f"The file also holds the Keras GRU {grus[0].name!r}. Give --kind all to choose that."
    noted = [with_notes(each, note) if isinstance(each, GRUWeights) else each for each in found]
    return [*noted, *(each for each in layers if each.kind != "gru")]


def _ascend_layers(variables: Variables, options: Options) -> Iterator[Found]:
    def read_layer(kind: str, prefix: str, name: str) -> Weights:
        own = [each for each in ascend.LAYERS[kind].variables if prefix + each in variables.shapes]
        values = {each: variables.read(prefix + each) for each in own}
        values.update(equations.ascend_attributes(variables.graph, prefix + own[0]))
        return ascend.from_arrays(kind, name, values, options)

    for kind, layer in ascend.LAYERS.items():
        for prefix in variables.prefixes(layer.variables[0]):
            first, second = (
                variables.shapes.get(prefix + each, ()) for each in layer.variables[:2]
            )
            if kind == "gru":
                fits = len(first) == len(second) == 2 and second[1] == 3 * second[0]
            else:
                fits = len(first) == 2 and first[1:] == second
            if fits and ascend.is_own_prefix(kind, prefix):
                name = prefix[:-1] or kind
                yield attempt(kind, name, read_layer, kind, prefix, name)


def _describe(variables: Variables) -> str:
    """Say what a file holds instead of an RNN, for the error message."""
    names = list(variables.shapes)
    if variables.frozen and variables.graph.has_op("Dequantize"):
        return "Its weights are quantized. Read the checkpoint, or the graph from before that."
    for pattern, explanation in _EXPLANATIONS.items():
        for name in names:
            if re.search(pattern, name):
                return f"{name!r} {explanation}"
    if variables.frozen:
        return (
            f"It is a graph with {len(names)} constant arrays, starting with {names[:5]}. If the "
            "weights were renamed, or are not frozen into it, read the checkpoint."
        )
    return f"It has {len(names)} variables, starting with {names[:5]}. Check the path."
