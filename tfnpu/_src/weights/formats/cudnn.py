"""cuDNN's flat parameter buffer, in an .npy, .npz or raw file.

All matrices come first, by layer and forward before backward, then all biases in that order. Each
direction has three for the input and then three for the state, in the order reset, update,
candidate.
"""

from __future__ import annotations

import itertools
import math
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from ..model import Direction, GRUWeights, WeightsError
from ..options import Options
from ..storage import numpy_files
from . import ascend, openvino
from .limits import require_forward, require_one_width

NAME = "cudnn"
SUFFIXES = (".npy", ".npz", ".raw")

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_CANDIDATES_SHOWN = 6


class _Sizes(NamedTuple):
    depth: int
    units: int
    num_layers: int
    directions: int

    def __str__(self) -> str:
        ways = "bidirectional" if self.directions == 2 else "unidirectional"
        return f"--depth {self.depth} --units {self.units} --num-layers {self.num_layers} --{ways}"


def recognises(path: Path) -> bool:
    names = numpy_files.names(path)
    if any(map(_is_opaque, names)):
        return True
    # Claim every NumPy file that no other format does, so that `read` can say what is wrong.
    ours = path.is_file() and (bool(names) or path.suffix.lower() in SUFFIXES)
    return ours and not (openvino.recognises(path) or ascend.recognises(path))


def read(path: Path, options: Options) -> list[GRUWeights]:
    with path.open("rb") as file:
        start = file.read(len(_NPY))
    suffix = path.suffix.lower()
    if suffix == ".npz" or start.startswith(_ZIP):
        buffers = _load_archive(path)
        return [_unpack(name, buffer, options) for name, buffer in buffers.items()]
    if suffix == ".npy" or start == _NPY:
        return [_unpack("gru", numpy_files.load_npy(path), options)]
    dtype = np.dtype(options.dtype or "float32")
    if path.stat().st_size % dtype.itemsize:
        raise WeightsError(f"{str(path)!r} is cut off, or is not {dtype}: see --dtype.")
    buffer = np.fromfile(str(path), dtype.newbyteorder("<")).astype(dtype, copy=False)
    assumed = "A raw file does not record its type; assumed float32. State another with --dtype."
    return [_unpack("gru", buffer, options, () if options.dtype else (assumed,))]


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    gru._require_plain("cuDNN", reset_after=True)
    require_forward(gru, "cuDNN")
    require_one_width(gru, "cuDNN")
    cells = [direction._swap_gates() for layer in gru.layers for direction in layer]
    matrices = [matrix.T.ravel() for cell in cells for matrix in cell[:2]]
    buffer = np.concatenate(matrices + [bias for cell in cells for bias in cell[2:]])
    flags = str(_Sizes(gru.depth, gru.units[0], len(gru.layers), len(gru.layers[0])))
    suffix = path.suffix.lower()
    if suffix == ".npz":
        numpy_files.save_npz(path, {"opaque": buffer})
    elif suffix == ".npy":
        with path.open("wb") as file:
            np.save(file, buffer)
    else:
        path.write_bytes(buffer.astype(buffer.dtype.newbyteorder("<")).tobytes())
        flags += f" --dtype {buffer.dtype.name} --from cudnn"
    return [f"The buffer does not record its sizes. Read it with {flags}"]


def _is_opaque(name: str) -> bool:
    return name.rpartition("/")[2] in ("opaque", "opaque_kernel")


def _load_archive(path: Path) -> dict[str, np.ndarray]:
    names = numpy_files.names(path)
    wanted = names if len(names) == 1 else list(filter(_is_opaque, names))
    if not wanted:
        raise numpy_files.nothing_found(
            path,
            "cuDNN's buffer (alone, or as `opaque`), OpenVINO's W, R and B, or Ascend's "
            "weight_input and weight_hidden",
        )
    return numpy_files.load_npz(path, wanted)


def _unpack(
    name: str, buffer: np.ndarray, options: Options, notes: tuple[str, ...] = ()
) -> GRUWeights:
    if np.squeeze(numpy_files.floats(buffer, repr(name))).ndim != 1:
        raise WeightsError(f"{name!r} has the shape {buffer.shape}, but cuDNN's buffer is flat.")
    sizes = _infer_sizes(name, buffer.size, options)
    if None in (options.depth, options.units, options.num_layers, options.bidirectional):
        notes += (
            f"The buffer records neither its sizes nor its kind of cell. Took the only GRU of "
            f"its length: {sizes}",
        )
    depth, units, num_layers, directions = sizes
    depths = [depth] * directions + [directions * units] * directions * (num_layers - 1)
    *matrices, biases = np.split(buffer.ravel(), np.cumsum(3 * units * (np.array(depths) + units)))
    cells = []
    for pair, (input_bias, state_bias) in zip(matrices, biases.reshape(-1, 2, 3 * units)):
        kernels = (half.reshape(3 * units, -1).T for half in np.split(pair, [-3 * units * units]))
        cells.append(Direction(next(kernels), next(kernels), input_bias, state_bias)._swap_gates())
    layers = (tuple(cells[at : at + directions]) for at in range(0, len(cells), directions))
    return GRUWeights(tuple(layers), name=name, notes=notes)


def _infer_sizes(name: str, count: int, options: Options) -> _Sizes:
    candidates = list(itertools.islice(_possible_sizes(count, options), _CANDIDATES_SHOWN + 1))
    if len(candidates) == 1:
        return candidates[0]
    if not candidates:
        raise WeightsError(
            f"{name!r} has {count} values, which fits no GRU of the given sizes. Each layer and "
            "direction takes 3 units (depth + units + 2). It may be cut off, or an LSTM."
        )
    listing = "".join(f"\n  {sizes}" for sizes in candidates[:_CANDIDATES_SHOWN])
    raise WeightsError(
        f"cuDNN's buffer does not record its sizes, and the {count} values of {name!r} fit "
        "several GRUs. Give --depth, --units, --num-layers and --bidirectional or "
        "--unidirectional (in Python, depth=, units=, num_layers=, bidirectional=), such as:"
        + listing
    )


def _possible_sizes(count: int, options: Options) -> Iterator[_Sizes]:
    """All sizes that give `count` values and agree with `options`, the widest first."""
    widths = [options.units] if options.units else range(int(math.sqrt(count / 3)), 0, -1)
    for units, directions in itertools.product(widths, (1, 2)):
        columns, rest = divmod(count, 3 * units * directions)
        if rest or options.bidirectional not in (None, directions == 2):
            continue
        # columns = depth + units + 2 + (num_layers - 1) * per_later_layer
        per_later_layer = directions * units + units + 2
        for later_layers, depth in enumerate(range(columns - units - 2, 0, -per_later_layer)):
            if options.depth in (None, depth) and options.num_layers in (None, later_layers + 1):
                yield _Sizes(depth, units, later_layers + 1, directions)
