"""The files of a TensorFlow checkpoint: finding them, and reading and writing named arrays."""

from __future__ import annotations

import functools
import operator
import os
import re
from pathlib import Path
from typing import Any, Mapping

import numpy as np
import tensorflow as tf

from ..model import WeightsError

_PART = re.compile(r"\.(index|meta|data-\d+-of-(?P<shards>\d+))$")
_TABLE_END = bytes.fromhex("57fb808b247547db")  # An index and a one-file checkpoint both end so.


def is_checkpoint(path: Path) -> bool:
    """Whether `path` is a checkpoint's prefix, one of its files, its folder or the state file."""
    if path.is_dir():
        return (path / "checkpoint").is_file()
    if path.is_file():
        return path.name == "checkpoint" or _PART.search(path.name) is not None or _is_v1(path)
    return bool(_parts(path))


class Checkpoint:
    """A checkpoint whose files are all there. Arrays are read only on request."""

    def __init__(self, path: Path) -> None:
        self.prefix = _prefix(path.absolute())
        self._unread_bytes = sum(shard.stat().st_size for shard in self._shards())
        try:
            self._reader = tf.train.load_checkpoint(str(self.prefix))
            self.shapes: dict[str, list[int]] = self._reader.get_variable_to_shape_map()
            self._dtypes = self._reader.get_variable_to_dtype_map()
        except (tf.errors.OpError, RuntimeError, ValueError) as error:
            if "[" in str(self.prefix):
                raise WeightsError(
                    f"TensorFlow takes the brackets in {str(self.prefix)!r} for a pattern. "
                    "Rename or move the checkpoint."
                ) from error
            raise self._damaged(str(error)) from error

    def read(self, name: str) -> np.ndarray:
        """A float variable, joined if it is partitioned.

        Read each variable only once, because every read counts against the size of the files.
        """
        dtype = self._dtypes[name]
        if not dtype.is_floating:
            raise WeightsError(f"{name!r} holds {dtype.name}. Use the model's float checkpoint.")
        # Check the size first: TensorFlow allocates what the index claims before reading data.
        self._unread_bytes -= functools.reduce(operator.mul, self.shapes[name], dtype.size)
        if self._unread_bytes < 0:
            raise self._damaged(f"its data files are too small to hold {name!r}")
        array = self.stored(name)
        return array.astype(np.float32) if dtype == tf.bfloat16 else array

    def stored(self, name: str) -> Any:
        """A value of any type, as it is."""
        try:
            return self._reader.get_tensor(name)
        except (tf.errors.OpError, RuntimeError, ValueError, IndexError) as error:
            raise self._damaged(f"{name!r}: {error}") from error

    def _shards(self) -> list[Path]:
        parts = _parts(self.prefix)
        if Path(f"{self.prefix}.index") not in parts and _is_v1(self.prefix):
            return [self.prefix] * 2  # It may store a float16 in a single byte.
        counts = {int(count) for count in parts.values() if count}
        if not any(part.suffix == ".index" for part in parts):
            raise self._missing(".index")
        if not counts:
            raise self._missing(".data-00000-of-*")
        # If the files' names give two shard counts, one is left from an older save. Only the index
        # knows which, so missing shards cannot be checked for here.
        if len(counts) == 1:
            (count,) = counts
            for number in range(count):
                ending = f".data-{number:05}-of-{count:05}"
                if Path(f"{self.prefix}{ending}") not in parts:
                    raise self._missing(ending)
        return [part for part, count in parts.items() if count]

    def _missing(self, ending: str) -> WeightsError:
        return WeightsError(
            f"{f'{self.prefix}{ending}'!r} is missing. A checkpoint needs its .index file and "
            "every .data shard: copy them all into one folder."
        )

    def _damaged(self, cause: str) -> WeightsError:
        return WeightsError(
            f"The checkpoint {str(self.prefix)!r} is cut off or damaged ({cause!r}). Copy its "
            ".index and .data files again."
        )


def write_variables(path: Path, variables: Mapping[str, np.ndarray]) -> None:
    """Write `path`.index and one data shard, as a `tf.train.Saver` does."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        slots = [v1.placeholder(array.dtype) for array in variables.values()]
        save = tf.raw_ops.SaveV2(
            prefix=str(Path(path).absolute()),
            tensor_names=list(variables),
            shape_and_slices=[""] * len(slots),
            tensors=slots,
        )
        with v1.Session(config=v1.ConfigProto(device_count={"GPU": 0})) as session:
            try:
                session.run(save, {s.name: a for s, a in zip(slots, variables.values())})
            except tf.errors.OpError as error:
                raise WeightsError(f"The checkpoint was not written: {error.message}") from error


def _is_v1(path: Path) -> bool:
    """Whether this is a whole checkpoint in one file, as TensorFlow wrote them before 0.12."""
    if not path.is_file() or path.stat().st_size < len(_TABLE_END):
        return False
    with path.open("rb") as file:
        file.seek(-len(_TABLE_END), os.SEEK_END)
        return file.read() == _TABLE_END


def _parts(prefix: Path) -> dict[Path, str | None]:
    """Map each file of a checkpoint to the shard count in its name, or None if it has none."""
    siblings = prefix.parent.iterdir() if prefix.parent.is_dir() else ()
    matches = {
        file: _PART.match(file.name, len(prefix.name))
        for file in siblings
        if file.name.startswith(prefix.name)
    }
    return {file: match["shards"] for file, match in matches.items() if match}


def _prefix(path: Path) -> Path:
    if path.is_dir():
        return _latest(path)
    if not path.is_file():
        return path
    if path.name == "checkpoint":
        return _latest(path.parent)
    return path.with_name(_PART.sub("", path.name) or path.name)


def _latest(folder: Path) -> Path:
    try:
        state = tf.train.get_checkpoint_state(str(folder))
    except ValueError:
        state = None
    if state is None:
        raise WeightsError(
            f"{str(folder)!r} has no `checkpoint` file that names a checkpoint. Give the path of "
            "an .index file instead."
        )
    # A Saver records absolute paths, so a copied folder still points at the original.
    return folder / Path(state.model_checkpoint_path.replace("\\", "/")).name
