"""NumPy's .npy and .npz files, without pickles and without trusting the sizes that they claim."""

from __future__ import annotations

import functools
import io
import operator
import zipfile
from pathlib import Path
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from ..model import KINDS, WeightsError

# Trained weights hardly compress. A small archive is exempt, as it may well hold only zeros.
_MAX_EXPANSION = 100
_ALWAYS_ALLOWED_BYTES = 64 << 20


def names(path: Path) -> list[str]:
    """The names of the arrays in an .npz file, or an empty list for any other path."""
    try:
        with zipfile.ZipFile(path) as archive:
            return [name[:-4] for name in archive.namelist() if name.endswith(".npy")]
    except (OSError, zipfile.BadZipFile):
        return []


def prefixes(path: Path, leaves: Sequence[str]) -> list[str]:
    """Each prefix, such as `encoder/` or an empty one, under which the file has all `leaves`."""
    present = dict.fromkeys(names(path))
    candidates = dict.fromkeys(name[: name.rfind("/") + 1] for name in present)
    return [prefix for prefix in candidates if all(prefix + leaf in present for leaf in leaves)]


def nothing_found(path: Path, wanted: str) -> WeightsError:
    present = names(path)
    if not present:
        return WeightsError(
            f"{str(path)!r} is cut off, or is no .npz file of arrays. Copy or save it again."
        )
    listing = ", ".join(map(repr, present[:8])) + (", ..." if len(present) > 8 else "")
    return WeightsError(f"{str(path)!r} holds {listing}, but an RNN needs {wanted}.")


def load_npz(path: Path, wanted: Iterable[str]) -> dict[str, np.ndarray]:
    """Load the `wanted` arrays, skipping any that the file lacks."""
    files = {f"{name}.npy" for name in wanted}
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename in files]
        claimed, size = sum(member.file_size for member in members), path.stat().st_size
        if claimed > max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * size):
            raise WeightsError(
                f"{str(path)!r} has {size} bytes but claims to hold {claimed}. If that is true, "
                "save it again without compression."
            )
        return {member.filename[:-4]: _load_member(archive, member) for member in members}


def load_groups(
    path: Path, prefixes: Sequence[str], leaves: Sequence[str]
) -> dict[str, dict[str, np.ndarray]]:
    """The arrays called `prefix + leaf`, grouped by prefix. No prefix gives the name ""."""
    loaded = load_npz(path, (prefix + leaf for prefix in prefixes for leaf in leaves))
    groups = {}
    for prefix in prefixes:
        present = (leaf for leaf in leaves if prefix + leaf in loaded)
        name = prefix[:-1] or ("/" if any(f"{kind}/" in prefixes for kind in KINDS) else "")
        groups[name] = {leaf: loaded[prefix + leaf] for leaf in present}
    return groups


def load_npy(path: Path) -> np.ndarray:
    return _decode(path.read_bytes(), repr(str(path)))


def save_npz(path: Path, arrays: Mapping[str, Any]) -> None:
    with path.open("wb") as file:  # Given a name, NumPy would add an ending of its own.
        np.savez(file, **arrays)


def floats(array: np.ndarray, place: str) -> np.ndarray:
    """Refuse weights that are integers, since their scale is unknown."""
    if array.dtype.kind != "f":
        raise WeightsError(f"{place} holds {array.dtype}. Save the weights as floats.")
    return array


def _load_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    place = f"{member.filename!r} in {archive.filename!r}"
    # zipfile bounds what it unpacks only for these two methods, and only if given a size.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise WeightsError(f"{place} has a compression that NumPy does not write. Use np.savez.")
    with archive.open(member) as file:
        return _decode(file.read(member.file_size), place)


def _decode(content: bytes, place: str) -> np.ndarray:
    file, npy = io.BytesIO(content), np.lib.format
    old = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise WeightsError(f"{place} holds pickled objects, which can run code. Save plain arrays.")
    # Multiply Python integers, because NumPy's could overflow.
    if functools.reduce(operator.mul, shape, max(dtype.itemsize, 1)) > len(content) - file.tell():
        raise WeightsError(f"{place} is cut off: too short for its shape {shape}. Copy it again.")
    array = np.load(io.BytesIO(content), allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
