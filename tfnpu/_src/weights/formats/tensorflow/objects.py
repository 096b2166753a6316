"""The tree of objects that an object-based checkpoint records, and Keras's configs for them."""

from __future__ import annotations

import collections
import importlib
import json
import re
from pathlib import Path
from typing import Any

from tensorflow.core.protobuf import trackable_object_graph_pb2

from ...storage.checkpoints import Checkpoint

_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
# Lists through which a model or an optimizer holds variables that belong to its layers.
_LISTS = re.compile(r"_?(all_|trainable_|non_trainable_)?(variables|weights)|keras_api")
_METADATA_MODULE = "tensorflow.python.keras.protobuf.saved_metadata_pb2"


class ObjectGraph:
    """Names each variable by the path to its owner.

    Attributes:
        full_names: By key, the name that each variable had in its program.
        config: The Keras model's, if Keras 2 saved it in a SavedModel.
    """

    def __init__(self, nodes: Any) -> None:
        self._nodes = nodes
        self._layer_names: dict[int, str] = {}
        self.config: Any = None
        self.full_names: dict[str, str] = {}
        self._names: dict[str, str] = {}
        paths = self._paths()
        for number, node in enumerate(nodes):
            for value in node.attributes:
                if value.full_name:
                    self.full_names[value.checkpoint_key] = value.full_name.partition(":")[0]
                if number in paths:
                    self._names[value.checkpoint_key] = "/".join(paths[number])
        self._uses = collections.Counter(self.full_names.values())

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> ObjectGraph | None:
        if not any(key.endswith(_VALUE) for key in checkpoint.shapes):
            return None
        graph = trackable_object_graph_pb2.TrackableObjectGraph()
        if _GRAPH_KEY in checkpoint.shapes:
            graph.ParseFromString(checkpoint.stored(_GRAPH_KEY))
        return cls(graph.nodes)

    def name_of(self, key: str) -> str:
        """The path in `key`, unless that leads through a list that hides the variable's layer."""
        if not key.endswith(_VALUE):
            return key
        name = key[: -len(_VALUE)].replace(".S", "/")
        *_, holder, number = ["", *name.split("/")]
        if not (number.isdigit() and _LISTS.fullmatch(holder)):
            return name
        full_name = self.full_names.get(key, "")
        return self._names.get(key) or (full_name if self._uses[full_name] == 1 else name)

    def add_keras_metadata(self, meta_graph: Any, file: Path) -> None:
        """Keras 2 keeps it in the graph up to TensorFlow 2.4, and later in `file`."""
        objects = meta_graph.object_graph_def.nodes
        texts = {number: node.user_object.metadata for number, node in enumerate(objects)}
        if file.is_file():
            try:
                saved = importlib.import_module(_METADATA_MODULE).SavedMetadata()
            except ImportError:  # TensorFlow 1.15. The notes then say what is assumed.
                return
            saved.ParseFromString(file.read_bytes())
            texts.update({node.node_id: node.metadata for node in saved.nodes})
        layers = {number: json.loads(text) for number, text in texts.items() if text}
        if "config" in layers.get(0, ()):
            self.config = layers[0]
            self._layer_names = {number: layer.get("name") for number, layer in layers.items()}

    def keras_path(self, prefix: str) -> tuple[str, ...]:
        """The path of an object, with the names that `config` has for the layers on the way."""
        path: list[str] = []
        number = 0
        for part in prefix.strip("/").split("/") if self.config else ():
            children = {each.local_name: each.node_id for each in self._nodes[number].children}
            if part not in children:
                break
            number = children[part]
            is_layer = re.fullmatch(r"layer(_with_weights)?-\d+", part)
            path += ["layers", self._layer_names.get(number) or part] if is_layer else [part]
        else:
            if path:
                return tuple(path)
        return tuple(filter(None, prefix.split("/")))

    def _paths(self) -> dict[int, tuple[str, ...]]:
        """The shortest path to each object that leads through none of `_LISTS`."""
        paths: dict[int, tuple[str, ...]] = {0: ()}
        pending = collections.deque([0] if self._nodes else [])
        while pending:
            number = pending.popleft()
            for child in self._nodes[number].children:
                if child.node_id not in paths and not _LISTS.fullmatch(child.local_name):
                    paths[child.node_id] = (*paths[number], child.local_name)
                    pending.append(child.node_id)
        return paths
