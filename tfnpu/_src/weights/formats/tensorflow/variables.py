"""The named arrays of a checkpoint, SavedModel or frozen graph, and the graph that uses them."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Callable, Mapping

import numpy as np
import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.core.protobuf import saved_model_pb2

from ...model import WeightsError
from ...storage.budget import Budget
from ...storage.checkpoints import Checkpoint, is_checkpoint
from .graph import Graph, unfolded
from .objects import ObjectGraph

_SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")
_GRAPHS = (".pb", ".pbtxt")
_DAMAGE = (message.DecodeError, text_format.ParseError)


class Variables:
    """A file's arrays, which are read only on request.

    Attributes:
        path: The file, or the checkpoint's prefix.
        objects: What an object-based checkpoint records about the owners of its variables.
    """

    def __init__(
        self,
        path: Path,
        shapes: Mapping[str, Any],
        read: Callable[[str], np.ndarray],
        graph_def: Callable[[], Any],
        objects: ObjectGraph | None = None,
        frozen: bool = False,
    ) -> None:
        self.path, self.objects, self.frozen = path, objects, frozen
        self._keys = {objects.name_of(key) if objects else key: key for key in sorted(shapes)}
        self.shapes = {name: tuple(shapes[key]) for name, key in self._keys.items()}
        self._read, self._graph_def = read, graph_def
        self._graph: Graph | None = None

    def read(self, name: str) -> np.ndarray:
        return self._read(self._keys[name])

    def prefixes(self, ending: str) -> list[str]:
        return [name[: -len(ending)] for name in self.shapes if f"/{name}".endswith(f"/{ending}")]

    def own_name(self, name: str) -> str:
        """What the variable called itself, which is also its name in the graph."""
        return self.objects.full_names.get(self._keys[name], name) if self.objects else name

    @property
    def graph(self) -> Graph:
        """Empty, if the file has none."""
        if self._graph is None:
            self._graph = Graph(self._graph_def())
        return self._graph


def recognises(path: Path) -> bool:
    if path.is_file() and path.suffix.lower() in _GRAPHS:
        return True
    return is_checkpoint(path) or _saved_model(path) is not None


def open_variables(path: Path) -> Variables:
    # A folder that also has a `checkpoint` file has always meant that checkpoint.
    saved_model = None if is_checkpoint(path) else _saved_model(path)
    if saved_model is not None:
        return _from_saved_model(saved_model)
    if path.is_file() and path.suffix.lower() in _GRAPHS and not is_checkpoint(path):
        return _from_constants(path, _parse(path, tf.compat.v1.GraphDef()))
    checkpoint = Checkpoint(path)
    return _from_checkpoint(checkpoint, lambda: _meta_graph(Path(f"{checkpoint.prefix}.meta")))


def _saved_model(path: Path) -> Path | None:
    files = [path / name for name in _SAVED_MODELS] if path.is_dir() else [path]
    return next((file for file in files if file.name in _SAVED_MODELS and file.is_file()), None)


def _meta_graph(file: Path) -> Any:
    try:
        return _parse(file, tf.compat.v1.MetaGraphDef()).graph_def
    except (WeightsError, OSError):
        return tf.compat.v1.GraphDef()  # The notes then say what is assumed without it.


def _from_saved_model(file: Path) -> Variables:
    graphs = _parse(file, saved_model_pb2.SavedModel()).meta_graphs
    if not graphs:
        raise WeightsError(f"{str(file)!r} holds no graph. If it is a frozen graph, rename it.")
    graph = next((each for each in graphs if "serve" in each.meta_info_def.tags), graphs[0])
    if not any(re.match("Variable|VarHandleOp", node.op) for node in graph.graph_def.node):
        return _from_constants(file, graph.graph_def)
    checkpoint = Checkpoint(file.with_name("variables") / "variables")
    variables = _from_checkpoint(checkpoint, lambda: graph.graph_def)
    if variables.objects:
        variables.objects.add_keras_metadata(graph, file.with_name("keras_metadata.pb"))
    return variables


def _from_checkpoint(checkpoint: Checkpoint, graph_def: Callable[[], Any]) -> Variables:
    objects = ObjectGraph.of(checkpoint)
    return Variables(checkpoint.prefix, checkpoint.shapes, checkpoint.read, graph_def, objects)


def _from_constants(file: Path, graph_def: Any) -> Variables:
    budget = Budget(file)
    constants = {
        unfolded(node.name): node.attr["value"].tensor
        for node in graph_def.node
        if node.op == "Const"
    }
    shapes = {
        name: [dim.size for dim in tensor.tensor_shape.dim]
        for name, tensor in constants.items()
        if tensor.tensor_shape.dim and tf.as_dtype(tensor.dtype).is_floating
    }

    def read(name: str) -> np.ndarray:
        dtype = tf.as_dtype(constants[name].dtype)
        budget.spend(name, shapes[name], dtype.size)  # One stored value can fill any shape.
        array = tf.make_ndarray(constants[name])
        return array.astype(np.float32) if dtype == tf.bfloat16 else array

    return Variables(file.absolute(), shapes, read, lambda: graph_def, frozen=True)


def _parse(file: Path, proto: Any) -> Any:
    try:
        if file.suffix.lower() == ".pbtxt":
            return text_format.Parse(file.read_text("utf-8-sig"), proto)
        proto.ParseFromString(file.read_bytes())
    except _DAMAGE as error:
        raise WeightsError(
            f"{str(file)!r} is cut off, damaged or not a TensorFlow {type(proto).__name__} "
            f"({str(error)[:200]!r}). Copy or export it again."
        ) from error
    return proto
