"""Reads the GRU nodes of an ONNX model."""

from __future__ import annotations

import dataclasses
import math
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from ...combining import with_notes
from ...model import Direction, GRUWeights, WeightsError
from ...options import Options
from ...storage.libraries import require
from .activations import from_attributes, unrounded
from .graph import Graph, NotConstant, attributes_of, input_of, op_of
from .wiring import Wiring

_DIRECTIONS = {b"forward": 1, b"reverse": 1, b"bidirectional": 2}


def read(path: Path, options: Options) -> list[GRUWeights]:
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


def _read_model(model: Any, path: Path) -> list[GRUWeights]:
    graph = Graph(model, path)
    nodes = [node for node in model.graph.node if op_of(node) == "GRU"]
    bodies = [model.graph.node, *(function.node for function in model.functions)]
    ops = [op for body in bodies for op in _all_ops(body)]
    nested = "GRU nodes inside If, Loop, Scan or functions are not read. Export them on their own."
    if not nodes:
        instead = (
            f"Its ops are {sorted(set(ops))[:20]}. Export the GRU as a GRU node, not unrolled."
        )
        if "LSTM" in ops:
            instead = "It holds an LSTM, whose weights make no GRU."
        raise WeightsError(f"{str(path)!r} has no GRU. {nested if 'GRU' in ops else instead}")

    names = [node.name or "gru" for node in nodes]
    names = [name if names.count(name) == 1 else f"{name}#{n}" for n, name in enumerate(names)]
    wiring = Wiring(model, graph)
    layers = [
        with_notes(_read_node(graph, node, name), *wiring.state_notes(node, name))
        for node, name in zip(nodes, names)
    ]
    notes = [nested] if ops.count("GRU") > len(nodes) else []
    return [with_notes(gru, *notes) for gru in _stacked(wiring, nodes, layers)]


def _stacked(wiring: Wiring, nodes: list[Any], layers: list[GRUWeights]) -> list[GRUWeights]:
    """Join each node to the one below it, wherever the graph proves that they are a stack."""
    stacks: list[tuple[list[Any], GRUWeights]] = []
    for node, layer in zip(nodes, layers):
        members, gru = [node], layer
        for index, (lower, below) in enumerate(stacks):
            sizes = len(below.layers[-1]), below.units[-1]
            if _variant(below) == _variant(layer) and wiring.continues(lower, node, *sizes):
                members = [*lower, node]
                gru = dataclasses.replace(below, layers=below.layers + layer.layers)
                del stacks[index]
                break
        stacks.append((members, with_notes(gru, *layer.notes)))
    return [gru for _, gru in stacks]


def _variant(gru: GRUWeights) -> tuple[Any, ...]:
    return gru.reset_after, gru.activations, gru.clip, gru.backwards, gru.bidirectional


def _read_node(graph: Graph, node: Any, name: str) -> GRUWeights:
    attributes = attributes_of(node)
    direction = attributes.get("direction", b"forward")
    count = _DIRECTIONS[direction]
    w, r = (_weights(graph, name, node.input[position]) for position in (1, 2))
    units = attributes.get("hidden_size") or r.shape[-1]
    if (w.ndim, w.shape[:2], r.shape) != (3, (count, 3 * units), (count, 3 * units, units)):
        raise ValueError(f"{name} has W {w.shape} and R {r.shape} for {count} x {units} units")
    bias = input_of(node, 3)
    b = _weights(graph, name, bias) if bias else np.zeros((count, 6 * units), w.dtype)
    if b.shape != (count, 6 * units):
        raise ValueError(f"{name} has B {b.shape} for {count} x {units} units")
    clip = attributes.get("clip", math.inf)
    if not clip > 0:
        raise WeightsError(
            f"{name!r} has clip={clip:g}, which ONNX Runtime rejects and others take as no clip. "
            "Remove the attribute from the node."
        )
    activations, notes = from_attributes(name, attributes, count)
    return GRUWeights(
        (tuple(Direction(w[n].T, r[n].T, *np.split(b[n], 2)) for n in range(count)),),
        reset_after=bool(attributes.get("linear_before_reset", 0)),
        activations=activations,
        clip=None if clip == math.inf else unrounded(clip),
        backwards=direction == b"reverse",
        name=name,
        notes=tuple(notes),
    )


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
