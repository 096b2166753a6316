"""Finds the config and the cells in a Keras file, without trusting its links or sizes."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path
from typing import IO, Any, Callable, Iterator

import numpy as np

from ...model import WeightsError
from ...storage.budget import Budget
from ...storage.libraries import require
from .cells import Group, layout_of
from .saved import Paths, Saved
from .weight_names import cells_among

WEIGHTS, CONFIG, _METADATA = "model.weights.h5", "config.json", "metadata.json"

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


class _Reader:
    def __init__(self, budget: Budget) -> None:
        self._h5py, self._budget = require("h5py", "keras"), budget

    def saved(self, root: Any, config: Any, version: str | None) -> Saved:
        if "model_config" in root.attrs:
            config = json.loads(_text(root.attrs["model_config"]))
        if "keras_version" in root.attrs:
            version = _text(root.attrs["keras_version"])
        if "model_weights" in list(root):
            root = self._member(root, "model_weights")
        if "layer_names" in root.attrs or "layer_names0" in root.attrs:
            return Saved(list(self._old_weight_groups(root)), Paths.SCOPES, config, version)
        return Saved(list(self._weight_groups(root)), Paths.CLASSES, config, version)

    def _weight_groups(self, root: Any) -> Iterator[Group]:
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
                    arrays = [[self._member(group, str(i))] for i in range(len(group))]
                    found = self._group(tuple(path), arrays)
                    # Many a layer has arrays that are shaped like a plain RNN's.
                    is_cell = any(part in ("cell", "cells") for part in path[-2:])
                    if is_cell or (layout_of(found.shapes) or ["rnn"])[0] != "rnn":
                        yield found

    def _old_weight_groups(self, root: Any) -> Iterator[Group]:
        for layer in _names(root, "layer_names"):
            group = self._member(root, layer)
            for named in cells_among(_names(group, "weight_names")):
                arrays = [[self._member(group, name) for name in blocks] for blocks in named.arrays]
                path = (layer, *filter(None, named.scope.split("/")))
                yield self._group(path, arrays)._replace(keras_1=named.keras_1)

    def _group(self, path: tuple[str, ...], arrays: list[list[Any]]) -> Group:
        """Each of `arrays` is a list of datasets, which are its blocks of columns."""
        shapes = [
            (*blocks[0].shape[:-1], *(size * len(blocks) for size in blocks[0].shape[-1:]))
            for blocks in arrays
        ]
        return Group(path, shapes, functools.partial(self._joined, arrays))

    def _joined(self, arrays: list[list[Any]]) -> list[np.ndarray]:
        return [np.concatenate(list(map(self._array, blocks)), -1) for blocks in arrays]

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
def open_keras_file(path: Path) -> Iterator[Saved]:
    """Open a file. Errors in the `with` block, such as from a bad config, also count as damage."""
    h5py = require("h5py", "keras")
    shard = re.fullmatch(r"(.*)_\d{5}\.weights\.h5", path.name)
    if shard and path.with_name(f"{shard.group(1)}.weights.json").exists():
        raise WeightsError(
            f"{str(path)!r} is one shard, and may hold only part of an RNN. Save the weights "
            "without `max_shard_size`."
        )
    try:
        with contextlib.ExitStack() as stack:
            config, version = None, None
            source: Any = path
            if path.is_dir():
                source = path / WEIGHTS
                config, version = _described(lambda name: (path / name).read_bytes())
            elif not h5py.is_hdf5(str(path)):
                source = stack.enter_context(tempfile.TemporaryFile())
                config, version = _unpack(path, source)
            root = stack.enter_context(h5py.File(source, "r"))
            yield _Reader(Budget(source if path.is_dir() else path)).saved(root, config, version)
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

        shutil.copyfileobj(member(WEIGHTS), weights)
        # Without a length, zipfile may decompress more than the size that the member claims.
        return _described(lambda name: member(name).read(archive.getinfo(name).file_size))


def _described(content: Callable[[str], bytes]) -> tuple[Any, str]:
    return json.loads(content(CONFIG)), json.loads(content(_METADATA))["keras_version"]


def _names(group: Any, attribute: str) -> list[str]:
    """Read a list of names. Keras splits a long one over `attribute0`, `attribute1` and so on."""
    parts = [attribute] if attribute in group.attrs else []
    while attribute not in group.attrs and f"{attribute}{len(parts)}" in group.attrs:
        parts.append(f"{attribute}{len(parts)}")
    return [_text(name) for part in parts for name in group.attrs[part]]


def _text(value: str | bytes) -> str:
    return value.decode() if isinstance(value, bytes) else value
