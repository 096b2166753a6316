"""cuDNN's flat parameter buffer, in an .npy, .npz or raw file.

All matrices come first, by layer and forward before backward, then all biases in that order. Each
direction has one for each gate for the input, and then as many for the state.
"""

from __future__ import annotations

import itertools
import math
from pathlib import Path
from typing import Iterator, NamedTuple

import numpy as np

from .. import gates
from ..model import KINDS, RELU, Direction, Weights, WeightsError
from ..options import TANH_ASSUMED, Options
from ..storage import numpy_files
from . import ascend, openvino
from .limits import require_held

NAME = "cudnn"
SUFFIXES = (".npy", ".npz", ".raw")

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_CANDIDATES_SHOWN = 6


class _Sizes(NamedTuple):
    kind: str
    depth: int
    units: int
    num_layers: int
    directions: int

    def __str__(self) -> str:
        ways = "bidirectional" if self.directions == 2 else "unidirectional"
        sizes = f"--depth {self.depth} --units {self.units} --num-layers {self.num_layers} --{ways}"
        return sizes if self.kind == "gru" else f"--kind {self.kind} {sizes}"


def recognises(path: Path) -> bool:
    names = numpy_files.names(path)
    if any(map(_is_opaque, names)):
        return True
    # Claim every NumPy file that no other format does, so that `read` can say what is wrong.
    ours = path.is_file() and (bool(names) or path.suffix.lower() in SUFFIXES)
    return ours and not (openvino.recognises(path) or ascend.recognises(path))


def read(path: Path, options: Options) -> list[Weights]:
    with path.open("rb") as file:
        start = file.read(len(_NPY))
    suffix = path.suffix.lower()
    if suffix == ".npz" or start.startswith(_ZIP):
        buffers = _load_archive(path)
        return [_unpack(name, buffer, options) for name, buffer in buffers.items()]
    if suffix == ".npy" or start == _NPY:
        return [_unpack("", numpy_files.load_npy(path), options)]
    dtype = np.dtype(options.dtype or "float32")
    if path.stat().st_size % dtype.itemsize:
        raise WeightsError(f"{str(path)!r} is cut off, or is not {dtype}: see --dtype.")
    buffer = np.fromfile(str(path), dtype.newbyteorder("<")).astype(dtype, copy=False)
    assumed = "A raw file does not record its type; assumed float32. State another with --dtype."
    return [_unpack("", buffer, options, () if options.dtype else (assumed,))]


def write(rnn: Weights, path: Path, options: Options) -> list[str]:
    relu = rnn.activations == (RELU,)
    require_held(rnn, "cuDNN", *["activations"] * relu, reset_after=True)
    cells = [direction for layer in gates.in_order(rnn, NAME) for direction in layer]
    matrices = [matrix.T.ravel() for cell in cells for matrix in cell[:2]]
    buffer = np.concatenate(matrices + [bias for cell in cells for bias in cell[2:4]])
    flags = str(_Sizes(rnn.kind, rnn.depth, rnn.units[0], len(rnn.layers), len(rnn.layers[0])))
    flags += " --activation relu" * relu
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
) -> Weights:
    place = repr(name) if name else "The buffer"
    if np.squeeze(numpy_files.floats(buffer, place)).ndim != 1:
        raise WeightsError(f"{place} has the shape {buffer.shape}, but cuDNN's buffer is flat.")
    sizes = _infer_sizes(place, buffer.size, options)
    kind, depth, units, num_layers, directions = sizes
    if None in (options.depth, options.units, options.num_layers, options.bidirectional):
        notes += (
            "The buffer records neither its sizes nor its kind of cell. Took the only "
            f"{KINDS[kind]._TITLE} of its length: {sizes}",
        )
    settings = {}
    if kind == "rnn":
        settings["activations"] = options.activations_of(kind)
        notes += () if options.activations else (TANH_ASSUMED,)
    columns = len(KINDS[kind]._GATES) * units
    depths = [depth] * directions + [directions * units] * directions * (num_layers - 1)
    *matrices, biases = np.split(buffer.ravel(), np.cumsum(columns * (np.array(depths) + units)))
    cells = []
    for pair, (input_bias, state_bias) in zip(matrices, biases.reshape(-1, 2, columns)):
        kernels = (half.reshape(columns, -1).T for half in np.split(pair, [-columns * units]))
        cells.append(Direction(next(kernels), next(kernels), input_bias, state_bias))
    layers = (tuple(cells[at : at + directions]) for at in range(0, len(cells), directions))
    stored = KINDS[kind](tuple(layers), name=name or kind, notes=notes, **settings)
    return gates.from_order(stored, NAME)


def _infer_sizes(place: str, count: int, options: Options) -> _Sizes:
    def fitting(*kinds: str) -> list[_Sizes]:
        sizes = (each for kind in kinds for each in _possible_sizes(kind, count, options))
        return list(itertools.islice(sizes, _CANDIDATES_SHOWN + 1))

    kind = options.kind if options.kind in KINDS else None
    candidates = fitting(kind or "gru")
    # With fewer sizes than these, some plain RNN fits nearly any length, even a cut-off one.
    if not kind and not candidates and options.depth and options.units:
        candidates = fitting("lstm") or (fitting("rnn") if options.num_layers else [])
    if len(candidates) == 1:
        return candidates[0]
    wanted = KINDS[candidates[0].kind if candidates else kind or "gru"]
    other_kinds = "" if kind else " For an LSTM or a plain RNN, give --kind (in Python, kind=)."
    if not candidates:
        raise WeightsError(
            f"{place} has {count} values, which fits no {wanted._TITLE} of the given sizes. Each "
            f"layer and direction takes {len(wanted._GATES)} units (depth + units + 2). It may "
            f"be cut off.{other_kinds}"
        )
    listing = "".join(f"\n  {sizes}" for sizes in candidates[:_CANDIDATES_SHOWN])
    raise WeightsError(
        f"{place} has {count} values, which fit several {wanted._TITLE}s, and cuDNN does not "
        f"record its sizes.{other_kinds} Give --depth, --units, --num-layers and --bidirectional "
        "or --unidirectional (in Python, depth=, units=, num_layers=, bidirectional=), such as:"
        + listing
    )


def _possible_sizes(kind: str, count: int, options: Options) -> Iterator[_Sizes]:
    """All sizes that give `count` values and agree with `options`, the widest first."""
    blocks = len(KINDS[kind]._GATES)
    widths = [options.units] if options.units else range(int(math.sqrt(count / blocks)), 0, -1)
    for units, directions in itertools.product(widths, (1, 2)):
        columns, rest = divmod(count, blocks * units * directions)
        if rest or options.bidirectional not in (None, directions == 2):
            continue
        # columns = depth + units + 2 + (num_layers - 1) * per_later_layer
        per_later_layer = directions * units + units + 2
        for later_layers, depth in enumerate(range(columns - units - 2, 0, -per_later_layer)):
            if options.depth in (None, depth) and options.num_layers in (None, later_layers + 1):
                yield _Sizes(kind, depth, units, later_layers + 1, directions)
