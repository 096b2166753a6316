"""Finds the config and the GRU cells in a Keras file, without trusting its links or sizes."""

from __future__ import annotations

import contextlib
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Iterator

import numpy as np

from ...model import WeightsError
from ...storage.budget import Budget
from ...storage.libraries import require
from .cells import Cell, Layout, has_gates, layout_of, to_direction

# The errors that a damaged file causes in zipfile, json and h5py, or in our walk over its config.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)
_BUILT_IN_FILTERS = {1, 2, 3}  # gzip, shuffle and checksum. HDF5 looks for a plugin for others.


class KerasFile:
    """The model's config and the GRU cells that a Keras file holds.

    Attributes:
        config: The model's config, or None in a file of weights only.
        old_layout: True for a plain `.h5` file, where each top-level layer has one flat list of
            named weights. `.keras` and `.weights.h5` files have the new layout: each object has
            an HDF5 group, whose path is made of attribute names and class names.
        cells: The GRU cells. In the old layout they are in the order of the stored weights, and
            a cell's path is its layer's name followed by the scope of its weights.
    """

    def __init__(self, root: Any, config: Any, version: str | None, budget: Budget) -> None:
        self._h5py, self._budget = require("h5py", "keras"), budget
        if "model_config" in root.attrs:
            config = json.loads(_text(root.attrs["model_config"]))
            version = _text(root.attrs["keras_version"])
        if "model_weights" in list(root):
            root = self._member(root, "model_weights")
        self.config = config
        self.keras_3 = version is not None and int(version.split(".")[0]) >= 3
        self.old_layout = "layer_names" in root.attrs or "layer_names0" in root.attrs
        self.has_lstm = False
        self.cells: list[Cell] = []
        for path, datasets in (self._old_weight_groups if self.old_layout else self._weight_groups)(
            root
        ):
            shapes = [dataset.shape for dataset in datasets]
            self.has_lstm |= has_gates(shapes, 4)
            layout = layout_of(shapes)
            if layout is not None:
                self.cells.append(self._cell(path, layout, datasets))

    def _weight_groups(self, root: Any) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
        names: list[str] = []
        root.visit(names.append)  # This follows no soft or external link.
        for name in names:
            # Some releases of Keras 2 have this name for `layers`, and backslashes on Windows.
            *path, last = re.split(
                r"[/\\]", name.replace("_layer_checkpoint_dependencies", "layers")
            )
            if last == "vars" and "optimizer" not in path:
                group = root[name]
                if set(group) == {str(index) for index in range(len(group))}:
                    yield tuple(path), [self._member(group, str(i)) for i in range(len(group))]

    def _old_weight_groups(self, root: Any) -> Iterator[tuple[tuple[str, ...], list[Any]]]:
        for layer in _names(root, "layer_names"):
            group = self._member(root, layer)
            names = _names(group, "weight_names")
            roles = [re.sub(r"(_\d+)?(:\d+)?$", "", name) for name in names]
            for start, role in enumerate(roles):
                ours = re.fullmatch(r"(.*?)/?gates[/_]kernel", role)
                scope = role[: -len("kernel")]
                if ours:
                    scope, count = ours.group(1), 6
                elif roles[start : start + 2] == [scope + "kernel", scope + "recurrent_kernel"]:
                    count = 3 if roles[start + 2 : start + 3] == [scope + "bias"] else 2
                else:
                    continue
                datasets = [self._member(group, name) for name in names[start : start + count]]
                yield (layer, *filter(None, scope.split("/"))), datasets

    def _member(self, group: Any, name: str) -> Any:
        for part in filter(None, name.split("/")):
            link = group.get(part, getlink=True)
            if link is not None and not isinstance(link, self._h5py.HardLink):
                raise WeightsError(
                    f"{name!r} is an HDF5 link, which Keras never writes and which is not "
                    "followed. Save the model again with Keras."
                )
            group = group[part]
        return group

    def _cell(self, path: tuple[str, ...], layout: Layout, datasets: list[Any]) -> Cell:
        return Cell(path, layout, to_direction(layout, [self._array(each) for each in datasets]))

    def _array(self, dataset: Any) -> np.ndarray:
        storage = dataset.id.get_create_plist()
        filters = {storage.get_filter(index)[0] for index in range(storage.get_nfilters())}
        if dataset.is_virtual or storage.get_external_count() or filters - _BUILT_IN_FILTERS:
            raise WeightsError(
                f"{dataset.name!r} is stored in another file or needs an HDF5 plugin. Neither is "
                "opened. Save the model again with Keras."
            )
        self._budget.spend(dataset.name, dataset.shape, dataset.dtype.itemsize)
        if not dataset.id.get_storage_size():
            raise WeightsError(f"{dataset.name!r} was never written. Save the model again.")
        if dataset.dtype.kind == "V" and dataset.attrs.get("dtype") == "bfloat16":
            return (dataset[()].view("<u2").astype(np.uint32) << 16).view(np.float32)
        if dataset.dtype.kind != "f":
            raise WeightsError(
                f"{dataset.name!r} has the dtype {dataset.dtype}. Save the model in floating point."
            )
        return dataset[()].astype(dataset.dtype.newbyteorder("="), copy=False)


@contextlib.contextmanager
def open_keras_file(path: Path) -> Iterator[KerasFile]:
    """Open a file. Errors in the `with` block, such as from a bad config, also count as damage."""
    h5py = require("h5py", "keras")
    shard = re.fullmatch(r"(.*)_\d{5}\.weights\.h5", path.name)
    if shard and path.with_name(f"{shard.group(1)}.weights.json").exists():
        raise WeightsError(
            f"{str(path)!r} is one shard, and may hold only part of a GRU. Save the weights "
            "without `max_shard_size`."
        )
    try:
        with contextlib.ExitStack() as stack:
            config, version = None, None
            source: Any = path
            if not h5py.is_hdf5(str(path)):
                source = stack.enter_context(tempfile.TemporaryFile())
                config, version = _unpack(path, source)
            yield KerasFile(
                stack.enter_context(h5py.File(source, "r")), config, version, Budget(path)
            )
    except WeightsError:
        raise
    except _DAMAGE as error:
        raise WeightsError(
            f"{str(path)!r} is cut off, damaged or not a Keras file ({error!r}). Copy it again, "
            "or save the model again."
        ) from error


def _unpack(path: Path, weights: IO[bytes]) -> tuple[Any, str]:
    """Copy an archive's weights into `weights`, and return its config and Keras version.

    HDF5 seeks so often that reading it from inside the zip file would be slow.
    """
    budget = Budget(path)
    with zipfile.ZipFile(path) as archive:

        def member(name: str) -> IO[bytes]:
            budget.spend(name, [archive.getinfo(name).file_size], 1)
            return archive.open(name)

        def parse(name: str) -> Any:
            # Without a length, zipfile may decompress more than the size that the member claims.
            return json.loads(member(name).read(archive.getinfo(name).file_size))

        shutil.copyfileobj(member("model.weights.h5"), weights)
        return parse("config.json"), parse("metadata.json")["keras_version"]


def _names(group: Any, attribute: str) -> list[str]:
    """Read a list of names. Keras splits a long one over `attribute0`, `attribute1` and so on."""
    parts = [attribute] if attribute in group.attrs else []
    while attribute not in group.attrs and f"{attribute}{len(parts)}" in group.attrs:
        parts.append(f"{attribute}{len(parts)}")
    return [_text(name) for part in parts for name in group.attrs[part]]


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
