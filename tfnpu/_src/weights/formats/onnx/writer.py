"""Writes a GRU as a complete ONNX model that runs."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from ...model import Direction, GRUWeights, WeightsError
from ...options import Options
from ...storage.libraries import require
from .activations import to_attributes

# Fixed, because the library's defaults are often newer than any runtime.
_OPSET, _IR_VERSION = 14, 7
_MAX_BYTES = 2**31 - 2**20  # Protobuf's 2 GB limit, minus room for the graph


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    arrays = [array for layer in gru.layers for direction in layer for array in direction]
    dtype = np.dtype("float16" if all(a.dtype == np.float16 for a in arrays) else "float32")
    wide = [array for array in arrays if array.dtype.itemsize > dtype.itemsize]
    if any((array != array.astype(dtype)).any() for array in wide):
        raise WeightsError(
            f"{gru.name!r} has float64 weights, and ONNX Runtime has no float64 GRU. Round them "
            "to float32 first, if that precision is enough."
        )
    if sum(array.size for array in arrays) * dtype.itemsize > _MAX_BYTES:
        raise WeightsError(f"{gru.name!r} is over an ONNX file's 2 GB. Write its layers apart.")
    path.write_bytes(_build_model(gru, dtype).SerializeToString())
    return ["The model computes in float32, which holds these weights exactly."] if wide else []


def _build_model(gru: GRUWeights, dtype: Any) -> Any:
    """A model with the inputs X, sequence_lens and initial_h, and the outputs Y and Y_h."""
    graph = _Builder(dtype)
    directions, count = len(gru.layers[0]), len(gru.layers)
    x = graph.input("X", ["steps", "batch", gru.depth])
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
    groups = {"": gru.layers}
    if len(set(gru.units)) > 1:
        groups = {f"_{number}": gru.layers[number : number + 1] for number in range(count)}
    for suffix, layers in groups.items():
        rows, units = len(layers) * directions, layers[0][0].units
        zeros = np.zeros((rows, 1, units), dtype)
        initial = graph.input(f"initial_h{suffix}", [rows, "state_rows", units], default=zeros)
        initial = graph.add("Expand", initial, whole_batch)
        finals = []
        for number, layer in enumerate(layers):
            own_rows = np.arange(directions, dtype=np.int64) + number * directions
            x, final = _add_layer(
                graph, gru, layer, x, lengths, graph.add("Gather", initial, own_rows)
            )
            finals.append(final)
        final = graph.add("Where", empty, initial, graph.add("Concat", *finals, axis=0))
        graph.output(f"Y_h{suffix}", final, [rows, "batch", units])
    graph.output("Y", x, ["steps", "batch", directions * gru.units[-1]])
    return graph.model()


def _add_layer(
    graph: _Builder, gru: GRUWeights, layer: tuple[Direction, ...], x: str, lengths: str, h: str
) -> tuple[str, str]:
    one_way = "reverse" if gru.backwards else "forward"
    y = graph.add(
        "GRU",
        x,
        np.array([weights.input_kernel.T for weights in layer], graph.dtype),
        np.array([weights.state_kernel.T for weights in layer], graph.dtype),
        np.array([np.concatenate(weights[2:]) for weights in layer], graph.dtype),
        lengths,
        h,
        hidden_size=layer[0].units,
        direction="bidirectional" if gru.bidirectional else one_way,
        linear_before_reset=int(gru.reset_after),
        clip=None if gru.clip is None else float(gru.clip),
        **to_attributes(gru),
    )
    graph.nodes[-1].output.append(f"{y}_state")
    joined = np.array([0, 0, len(layer) * layer[0].units], np.int64)
    return graph.add("Reshape", graph.add("Transpose", y, perm=[0, 2, 1, 3]), joined), f"{y}_state"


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

    def model(self) -> Any:
        helper = self._onnx.helper
        outputs = [self._outputs[-1], *self._outputs[:-1]]  # Y is made last and listed first.
        return helper.make_model(
            helper.make_graph(self.nodes, "gru", self._inputs, outputs, self._stored),
            producer_name="tfnpu",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )

    def _info(self, name: str, dtype: Any, shape: list[Any]) -> Any:
        return self._onnx.helper.make_tensor_value_info(name, self.type_of(dtype), shape)

    def _store(self, name: str, array: np.ndarray) -> str:
        self._stored.append(self._onnx.numpy_helper.from_array(array, name))
        return name
