"""What can be known about an ONNX graph's values without running it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Callable, Container, Mapping

import numpy as np

from ...model import WeightsError
from ...storage.libraries import require

# Exporters cut, join and transpose weights, which takes a few times their size.
_MAX_GROWTH = 16
_MAX_PROBE_SIZE = 1 << 24


def _slice(x: np.ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    index = [slice(None)] * x.ndim
    for n, axis in enumerate(range(len(starts)) if axes is None else axes):
        index[axis] = slice(starts[n], ends[n], None if steps is None else steps[n])
    return x[tuple(index)]


def _reshape(x: np.ndarray, shape: Any, allowzero: int = 0) -> Any:
    return x.reshape([size if size or allowzero else x.shape[n] for n, size in enumerate(shape)])


def _cast(x: np.ndarray, to: int, **_: Any) -> Any:
    cast = x.astype(require("onnx", "onnx").helper.tensor_dtype_to_np_dtype(to))
    return cast.astype(np.float32) if cast.dtype.name == "bfloat16" else cast


# Ops that only rearrange a tensor. Their parameters are named and ordered so that each works both
# as an attribute, in old opsets, and as an input, in later ones.
LAYOUT_OPS: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Reshape": _reshape,
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else tuple(axes)),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}
_FOLDED_OPS: dict[str, Callable[..., Any]] = {
    **LAYOUT_OPS,
    "Cast": _cast,
    "CastLike": lambda x, like, **_: x.astype(like.dtype),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Slice": _slice,
}
COPYING_OPS = {*_FOLDED_OPS, "Expand", "Gather", "Split", "Tile"}


class NotConstant(Exception):
    """A value that is known only when the model runs. The argument says where it comes from."""


def op_of(node: Any) -> str:
    """A node's op type. A custom op gets its domain as a prefix, so it never matches ONNX's."""
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def input_of(node: Any, position: int) -> str:
    """The name of a node's input, or "" for an optional one that is left out."""
    return node.input[position] if position < len(node.input) else ""


def attributes_of(node: Any) -> dict[str, Any]:
    helper = require("onnx", "onnx").helper
    return {item.name: helper.get_attribute_value(item) for item in node.attribute}


class Graph:
    """The main graph of the model that was read from `path`."""

    def __init__(self, model: Any, path: Path) -> None:
        graph = model.graph
        self._folder = path.absolute().parent.resolve()
        self._stored = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output if name}
        self._types = {info.name: info.type for info in (*graph.input, *graph.value_info)}
        self._values: dict[str, np.ndarray] = {}
        self._file_sizes = {path: path.stat().st_size}
        self._bytes_taken = 0

    def constant(self, name: str) -> np.ndarray:
        """A stored value, or one that is only cast, cut, joined and rearranged from stored ones."""
        if name not in self._values:
            self._values[name] = self._compute(name)
        return self._values[name]

    def fill_value(self, node: Any) -> np.ndarray:
        """The value that a ConstantOfShape node repeats."""
        tensor = attributes_of(node).get("value")
        return np.zeros(1) if tensor is None else self._load(tensor)

    def origin(self, name: str, ops: Container[str]) -> tuple[str, list[Any]]:
        """Trace `name` back through the first inputs of nodes whose op is in `ops`.

        Returns the value where the trace stops, and the nodes passed, in the order that they run.
        """
        nodes: list[Any] = []
        while name in self.producers and op_of(self.producers[name]) in ops:
            nodes.append(self.producers[name])
            name = nodes[-1].input[0]
            if len(nodes) > len(self.producers):
                raise ValueError(f"{name!r} is computed from itself")
        return name, nodes[::-1]

    def feeds(self, lower: Any, upper: Any, directions: int, units: int) -> bool:
        """Whether one recurrent node reads just the other's outputs, with the directions joined.

        We run the ops between the two nodes on an array of distinct numbers, and check that each
        number arrives in the right place. The array has the steps and batch size that the graph
        fixes. If it leaves them open, we try two unrelated sizes.
        """
        source, nodes = self.origin(upper.input[0], LAYOUT_OPS)
        if [source] != lower.output[:1]:
            return False
        fixed = [*self._fixed_sizes(lower.input[0]), 0, 0]
        for free_steps, free_batch in ((2, 3), (7, 5)):
            steps, batch = fixed[0] or free_steps, fixed[1] or free_batch
            size = steps * directions * batch * units
            if size > _MAX_PROBE_SIZE:
                return False
            sent = np.arange(size, dtype=np.int32).reshape(steps, directions, batch, units)
            value = sent
            try:
                for node in nodes:
                    value = self._apply(node, {node.input[0]: value})
            except (NotConstant, ValueError, IndexError):
                return False
            if not np.array_equal(value, sent.transpose(0, 2, 1, 3).reshape(steps, batch, -1)):
                return False
        return True

    def _fixed_sizes(self, name: str) -> list[int]:
        dims = self._types[name].tensor_type.shape.dim if name in self._types else ()
        return [max(dim.dim_value, 0) for dim in dims]

    def _compute(self, name: str) -> np.ndarray:
        if name in self._stored:
            return self._load(self._stored[name])
        if name not in self.producers:
            raise NotConstant("an input of the model")
        node = self.producers[name]
        if op_of(node) == "Constant":
            ((kind, value),) = attributes_of(node).items()
            return self._load(value) if kind == "value" else np.array(value)
        if op_of(node) not in _FOLDED_OPS:
            raise NotConstant(f"a {op_of(node)!r} node")
        if op_of(node) in ("Cast", "CastLike", "Concat", "Reshape"):  # The others never copy.
            self._take(sum(self.constant(source).nbytes for source in node.input if source))
        return self._apply(node, {})

    def _apply(self, node: Any, known: Mapping[str, np.ndarray]) -> np.ndarray:
        inputs = [
            known[name] if name in known else self.constant(name) if name else None
            for name in node.input
        ]
        return _FOLDED_OPS[op_of(node)](*inputs, **attributes_of(node))

    def _load(self, tensor: Any) -> np.ndarray:
        onnx = require("onnx", "onnx")
        if onnx.external_data_helper.uses_external_data(tensor):
            self._check_external(onnx.external_data_helper.ExternalDataInfo(tensor))
        array = onnx.numpy_helper.to_array(tensor, str(self._folder))
        return array.astype(np.float32) if tensor.data_type == onnx.TensorProto.BFLOAT16 else array

    def _check_external(self, info: Any) -> None:
        file = (self._folder / info.location).resolve()
        if self._folder not in file.parents:
            raise WeightsError(
                f"The model keeps weights in {info.location!r}, outside its own folder. Save it "
                "again with its data beside it."
            )
        size = file.stat().st_size if file.is_file() else 0
        if not size or (info.offset or 0) + (info.length or 0) > size:
            raise WeightsError(
                f"The model keeps weights in {info.location!r}, which is missing or cut off. "
                "Copy that file beside the model."
            )
        self._file_sizes[file] = size
        self._take(info.length or size - (info.offset or 0))

    def _take(self, size: int) -> None:
        self._bytes_taken += size
        if self._bytes_taken > _MAX_GROWTH * sum(self._file_sizes.values()):
            raise WeightsError(
                "The model builds weights far larger than its files. Export it again with "
                "constant folding."
            )
