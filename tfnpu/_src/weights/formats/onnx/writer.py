"""Writes an RNN as a complete ONNX model that runs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ... import gates
from ...model import Weights, WeightsError
from ...options import Options
from ...storage.libraries import require
from ..limits import require_held
from .activations import to_attributes

# Fixed, because the library's defaults are often newer than any runtime.
_OPSET, _IR_VERSION = 14, 7
_MAX_BYTES = 2**31 - 2**20  # Protobuf's 2 GB limit, minus room for the graph


def write(rnn: Weights, path: Path, options: Options) -> list[str]:
    require_held(rnn, "ONNX", "activations", "clip", "peepholes", "backwards", "widths")
    arrays = rnn._arrays
    dtype = np.dtype("float16" if all(a.dtype == np.float16 for a in arrays) else "float32")
    wide = [array for array in arrays if array.dtype.itemsize > dtype.itemsize]
    if any((array != array.astype(dtype)).any() for array in wide):
        raise WeightsError(
            f"{rnn.name!r} has float64 weights, and ONNX Runtime has no float64 {rnn._TITLE}. "
            "Round them to float32 first, if that precision is enough."
        )
    if sum(array.size for array in arrays) * dtype.itemsize > _MAX_BYTES:
        raise WeightsError(f"{rnn.name!r} is over an ONNX file's 2 GB. Write its layers apart.")
    path.write_bytes(_build_model(rnn, dtype).SerializeToString())
    return ["The model computes in float32, which holds these weights exactly."] if wide else []


def _build_model(rnn: Weights, dtype: Any) -> Any:
    """A model from X, sequence_lens and initial_h to Y and Y_h. An LSTM also has c beside h."""
    graph = _Builder(dtype)
    directions, count = len(rnn.layers[0]), len(rnn.layers)
    x = graph.input("X", ["steps", "batch", rnn.depth])
    steps, batch = (
        graph.add("Gather", graph.add("Shape", x), np.array([axis], np.int64)) for axis in (0, 1)
    )
    longest = np.array([np.iinfo(np.int32).max], np.int32)
    lengths = graph.input("sequence_lens", ["length_rows"], default=longest)
    lengths = graph.add("Min", lengths, graph.add("Cast", steps, to=graph.type_of(np.int32)))
    lengths = graph.add("Expand", graph.add("Max", lengths, np.zeros(1, np.int32)), batch)
    # For a row of length 0, ONNX Runtime's last state is zeros. Ours is the initial state.
    empty = graph.add("Equal", lengths, np.zeros(1, np.int32))
    empty = graph.add("Reshape", empty, np.array([1, -1, 1], np.int64))
    one = np.ones(1, np.int64)
    whole_batch = graph.add("Concat", one, batch, one, axis=0)

    # Layers of different widths cannot share one state tensor.
    ordered = gates.in_order(rnn, "onnx")
    groups = {"": ordered}
    if len(set(rnn.units)) > 1:
        groups = {f"_{number}": ordered[number : number + 1] for number in range(count)}
    for suffix, layers in groups.items():
        rows, units = len(layers) * directions, layers[0][0].units
        zeros = np.zeros((rows, 1, units), dtype)
        names = [part + suffix for part in ("hc" if rnn.kind == "lstm" else "h")]
        given = [graph.input(f"initial_{n}", [rows, "state_rows", units], zeros) for n in names]
        initials = [graph.add("Expand", each, whole_batch) for each in given]
        finals = []
        for number, layer in enumerate(layers):
            own_rows = np.arange(directions, dtype=np.int64) + number * directions
            state = [graph.add("Gather", initial, own_rows) for initial in initials]
            x, state = _add_layer(graph, rnn, layer, x, lengths, state)
            finals.append(state)
        for name, initial, parts in zip(names, initials, zip(*finals)):
            final = graph.add("Where", empty, initial, graph.add("Concat", *parts, axis=0))
            graph.output(f"Y_{name}", final, [rows, "batch", units])
    graph.output("Y", x, ["steps", "batch", directions * rnn.units[-1]])
    return graph.model(rnn.kind)


def _add_layer(
    graph: _Builder, rnn: Weights, layer: tuple[Any, ...], x: str, lengths: str, state: list[str]
) -> tuple[str, list[str]]:
    one_way = "reverse" if rnn.backwards else "forward"
    peepholes = np.zeros((len(layer), 3, layer[0].units), graph.dtype)
    for rows, weights in zip(peepholes, layer):
        if getattr(weights, "peepholes", None) is not None:
            rows[:] = weights.peepholes[gates.ONNX_PEEPHOLES]
    y = graph.add(
        rnn.kind.upper(),
        x,
        np.array([weights.input_kernel.T for weights in layer], graph.dtype),
        np.array([weights.state_kernel.T for weights in layer], graph.dtype),
        np.array([np.concatenate(weights[2:4]) for weights in layer], graph.dtype),
        lengths,
        *state,
        *([peepholes.reshape(len(layer), -1)] if peepholes.any() else []),
        hidden_size=layer[0].units,
        direction="bidirectional" if rnn.bidirectional else one_way,
        linear_before_reset=int(rnn.reset_after) if rnn.kind == "gru" else None,
        clip=None if rnn.clip is None else float(rnn.clip),
        **to_attributes(rnn),
    )
    last = [f"{y}_state", f"{y}_cell"][: len(state)]
    graph.nodes[-1].output.extend(last)
    joined = np.array([0, 0, len(layer) * layer[0].units], np.int64)
    return graph.add("Reshape", graph.add("Transpose", y, perm=[0, 2, 1, 3]), joined), last


class _Builder:
    def __init__(self, dtype: Any) -> None:
        self._onnx = require("onnx", "onnx")
        self.dtype = dtype
        self.nodes: list[Any] = []
        self._inputs: list[Any] = []
        self._outputs: list[Any] = []
        self._stored: list[Any] = []

    def type_of(self, dtype: Any) -> int:
        return self._onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def input(self, name: str, shape: list[Any], default: np.ndarray | None = None) -> str:
        if default is not None:
            self._store(name, default)
        self._inputs.append(
            self._info(name, self.dtype if default is None else default.dtype, shape)
        )
        return name

    def output(self, name: str, value: str, shape: list[Any]) -> None:
        self.nodes.append(self._onnx.helper.make_node("Identity", [value], [name]))
        self._outputs.append(self._info(name, self.dtype, shape))

    def add(self, op: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        name = f"{op.lower()}_{sum(node.op_type == op for node in self.nodes)}"
        names = [
            value if isinstance(value, str) else self._store(f"{name}_input_{position}", value)
            for position, value in enumerate(inputs)
        ]
        self.nodes.append(self._onnx.helper.make_node(op, names, [name], name, **attributes))
        return name

    def model(self, name: str) -> Any:
        helper = self._onnx.helper
        outputs = [self._outputs[-1], *self._outputs[:-1]]  # Y is made last and listed first.
        return helper.make_model(
            helper.make_graph(self.nodes, name, self._inputs, outputs, self._stored),
            producer_name="tfnpu",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )

    def _info(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self.type_of(dtype), shape)

    def _store(self, name: str, array: np.ndarray) -> str:
        self._stored.append(self._onnx.numpy_helper.from_array(array, name))
        return name
