"""Reads the GRU, LSTM and RNN nodes of an ONNX model."""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from ... import gates
from ...combining import with_notes
from ...model import KINDS, Direction, LSTMDirection, Weights, WeightsError
from ...options import Options
from ...storage.libraries import require
from ...unreadable import Found, Unreadable, attempt
from .activations import from_attributes, unrounded
from .graph import Graph, NotConstant, attributes_of, input_of, op_of
from .wiring import Wiring

_DIRECTIONS = {b"forward": 1, b"reverse": 1, b"bidirectional": 2}
_KINDS = {kind.upper(): kind for kind in KINDS}
_BIAS, _PEEPHOLES = 3, 7  # Positions among a node's inputs


def read(path: Path, options: Options) -> list[Found]:
    onnx = require("onnx", "onnx")
    malformed = (
        require("google.protobuf.message", "onnx").DecodeError,
        onnx.checker.ValidationError,
        # What NumPy and the library raise for nodes and tensors that break the spec
        *(ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError),
    )
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        # Protobuf accepts a file that is cut between two fields. The opsets are stored after the
        # graph, so such a file lacks them.
        if not model.HasField("graph") or not model.opset_import:
            raise ValueError("it has no graph or no opset")
        return _read_model(model, path)
    except WeightsError:
        raise
    except malformed as error:
        raise WeightsError(
            f"{str(path)!r} is cut off, damaged or not an ONNX model ({str(error)!r}). Copy or "
            "export it again."
        ) from error


def _read_model(model: Any, path: Path) -> list[Found]:
    graph = Graph(model, path)
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    ops = [op for body in bodies for op in _all_ops(body)]
    wiring = Wiring(model, graph)
    found: list[Found] = []
    for op, kind in _KINDS.items():
        nodes = [node for node in model.graph.node if op_of(node) == op]
        names = [node.name or kind for node in nodes]
        names = [name if names.count(name) == 1 else f"{name}#{n}" for n, name in enumerate(names)]
        nested = f"{op} nodes inside If, Loop, Scan or functions are not read. Export them alone."
        notes = [nested] if ops.count(op) > len(nodes) else []
        layers = [
            attempt(kind, name, _read_layer, graph, wiring, node, name, notes)
            for node, name in zip(nodes, names)
        ]
        found += _stacked(wiring, nodes, layers)
    if found:
        return found
    instead = f"Its ops are {sorted(set(ops))[:20]}. Export the RNN as one node, not unrolled."
    if set(ops) & set(_KINDS):
        instead = "Those inside If, Loop, Scan or functions are not read. Export them on their own."
    elif "com.microsoft.DynamicQuantizeLSTM" in ops:
        instead = "Its LSTM is quantized. Read the model from before that."
    raise WeightsError(f"{str(path)!r} has no GRU, LSTM or RNN node. {instead}")


def _stacked(wiring: Wiring, nodes: list[Any], layers: list[Found]) -> list[Found]:
    """Join each node to the one below it, wherever the graph proves that they are a stack."""
    stacks: list[tuple[list[Any], Weights]] = []
    for node, layer in zip(nodes, layers):
        if isinstance(layer, Unreadable):
            continue
        members, rnn = [node], layer
        for index, (lower, below) in enumerate(stacks):
            sizes = len(below.layers[-1]), below.units[-1]
            if _variant(below) == _variant(layer) and wiring.continues(lower, node, *sizes):
                members = [*lower, node]
                rnn = below._replace(layers=below.layers + layer.layers)
                del stacks[index]
                break
        stacks.append((members, with_notes(rnn, *layer.notes)))
    return [*(rnn for _, rnn in stacks), *(each for each in layers if isinstance(each, Unreadable))]


def _variant(rnn: Weights) -> tuple[Any, ...]:
    return rnn._variant, rnn.backwards, rnn.bidirectional


def _read_layer(graph: Graph, wiring: Wiring, node: Any, name: str, notes: list[str]) -> Weights:
    notes = [*wiring.state_notes(node, name), *wiring.input_notes(node, name), *notes]
    return with_notes(_read_node(graph, node, name), *notes)


def _read_node(graph: Graph, node: Any, name: str) -> Weights:
    kind, attributes = KINDS[_KINDS[op_of(node)]], attributes_of(node)
    direction = attributes.get("direction", b"forward")
    count = _DIRECTIONS[direction]
    w, r = (_weights(graph, name, node.input[position]) for position in (1, 2))
    units = attributes.get("hidden_size") or r.shape[-1]
    columns = len(kind._GATES) * units
    if (w.ndim, w.shape[:2], r.shape) != (3, (count, columns), (count, columns, units)):
        raise ValueError(f"{name} has W {w.shape} and R {r.shape} for {count} x {units} units")
    bias = input_of(node, _BIAS)
    b = _weights(graph, name, bias) if bias else np.zeros((count, 2 * columns), w.dtype)
    if b.shape != (count, 2 * columns):
        raise ValueError(f"{name} has B {b.shape} for {count} x {units} units")
    layer: list[Any] = [Direction(w[n].T, r[n].T, *np.split(b[n], 2)) for n in range(count)]
    if input_of(node, _PEEPHOLES):
        p = _weights(graph, name, node.input[_PEEPHOLES]).reshape(count, 3, units)
        # Exporters write zeros for an LSTM that has none.
        if p.any():
            ordered = p[:, gates.ONNX_PEEPHOLES]
            layer = [LSTMDirection(*each)._replace(peepholes=n) for each, n in zip(layer, ordered)]
    if attributes.get("input_forget"):
        raise WeightsError(
            f"{name!r} couples its input and forget gates (input_forget=1), which no other format "
            "does. Export it with four gates."
        )
    clip = attributes.get("clip", math.inf)
    if not clip > 0:
        raise WeightsError(
            f"{name!r} has clip={clip:g}, which ONNX Runtime rejects and others take as no clip. "
            "Remove the attribute from the node."
        )
    activations, notes = from_attributes(name, attributes, count, kind.activations)
    reset = {"reset_after": bool(attributes.get("linear_before_reset", 0))}
    stored = kind(
        (tuple(layer),),
        **(reset if kind.kind == "gru" else {}),
        activations=activations,
        clip=None if clip == math.inf else unrounded(clip),
        backwards=direction == b"reverse",
        name=name,
        notes=tuple(notes),
    )
    return gates.from_order(stored, "onnx")


def _weights(graph: Graph, name: str, value: str) -> np.ndarray:
    try:
        array = graph.constant(value)
    except NotConstant as source:
        raise WeightsError(
            f"{name!r} gets its weights {value!r} from {source}. Export the model with its "
            "parameters, unquantized and with constant folding."
        ) from source
    if array.dtype.kind != "f" or not array.size:
        raise ValueError(f"{value} holds {array.size} values of {array.dtype}")
    return array


def _all_ops(nodes: Iterable[Any]) -> Iterator[str]:
    for node in nodes:
        yield op_of(node)
        for attribute in node.attribute:
            yield from _all_ops(attribute.g.node)
