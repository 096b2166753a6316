"""Checkpoints of CudnnCompatibleGRUCell, CudnnGRU, GRUCell and GRUBlockCell."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Iterator

import numpy as np

from ... import cell_layout
from ...model import SIGMOID, TANH, Direction, GRUWeights, WeightsError
from ...options import Options
from ...storage.checkpoints import Checkpoint, is_checkpoint, write_variables
from .. import ascend
from .scopes import join_cells, scopes_of

NAME = "tensorflow"
SUFFIXES = (".ckpt",)

_CUDNN_CELL = (
    "gates/kernel",
    "gates/bias",
    "candidate/input_projection/kernel",
    "candidate/hidden_projection/kernel",
    "candidate/input_projection/bias",
    "candidate/hidden_projection/bias",
)
_GRU_CELL = ("gates/kernel", "gates/bias", "candidate/kernel", "candidate/bias")
_BLOCK_CELL = ("w_ru", "b_ru", "w_c", "b_c")
# What an object-based checkpoint calls the variables of _CUDNN_CELL under Keras 3.
_CUDNN_ATTRIBUTES = (
    "_gate_kernel",
    "_gate_bias",
    "_candidate_input_kernel",
    "_candidate_hidden_kernel",
    "_candidate_input_bias",
    "_candidate_hidden_bias",
)
_OBJECT_BASED = "/.ATTRIBUTES/VARIABLE_VALUE"


def recognises(path: Path) -> bool:
    return is_checkpoint(path)


def read(path: Path, options: Options) -> list[GRUWeights]:
    checkpoint = Checkpoint(path)
    keys = {_plain_name(key): key for key in sorted(checkpoint.shapes)}
    shapes = {name: tuple(checkpoint.shapes[key]) for name, key in keys.items()}
    found = [
        (prefix, kind)
        for kind in (_CUDNN_CELL, _CUDNN_ATTRIBUTES, _GRU_CELL, _BLOCK_CELL)
        for prefix in _prefixes(kind[0], keys)
        if _fits([shapes.get(prefix + name) for name in kind])
    ]
    own = {prefix + name for prefix, kind in found for name in kind}
    others = [name for name in keys if not _is_or_is_slot_of(name, own)]
    activation = options.activations[1] if options.activations else TANH
    cells = [
        GRUWeights(
            ((_from_cell([checkpoint.read(keys[prefix + name]) for name in kind]),),),
            reset_after=len(kind) == len(_CUDNN_CELL),
            activations=(SIGMOID, activation if kind == _GRU_CELL else TANH),
            name=prefix[:-1] or "gru",
            format=NAME,
            notes=tuple(_notes(prefix, kind, keys, others, options)),
        )
        for prefix, kind in found
    ]
    grus = join_cells(cells, others)
    for prefix in _prefixes(ascend.VARIABLES[0], keys):
        if _ascend_fits(
            shapes[prefix + ascend.VARIABLES[0]], shapes.get(prefix + ascend.VARIABLES[1], ())
        ):
            held = [name for name in ascend.VARIABLES if prefix + name in keys]
            arrays = {name: checkpoint.read(keys[prefix + name]) for name in held}
            grus.append(ascend.from_arrays(prefix[:-1] or "gru", arrays, options))
    if not grus:
        raise WeightsError(f"{str(checkpoint.prefix)!r} holds no GRU. {_describe_contents(shapes)}")
    return grus


def write(gru: GRUWeights, path: Path, options: Options) -> list[str]:
    gru._require_plain("a TensorFlow 1 cell")
    cell, kind = (
        ("cudnn_compatible_gru_cell", _CUDNN_CELL) if gru.reset_after else ("gru_cell", _GRU_CELL)
    )
    outer = (options.scope or "").strip("/")
    variables = {
        f"{outer}/{scope}/{cell}/{name}".lstrip("/"): array
        for scope, direction in scopes_of(gru)
        for name, array in zip(kind, _to_cell(direction, gru.reset_after))
    }
    write_variables(path, variables)
    if any(array.dtype == np.float16 for array in variables.values()):
        return ["The cell holds the sums of input and state biases, rounded here to float16."]
    return []


def _from_cell(arrays: list[np.ndarray]) -> Direction:
    if len(arrays) == len(_GRU_CELL):
        kernel, bias = arrays[2:]
        arrays = [*arrays[:2], *np.split(kernel, [-len(bias)]), bias, np.zeros_like(bias)]
    return cell_layout.from_cell(arrays)


def _to_cell(direction: Direction, reset_after: bool) -> list[np.ndarray]:
    arrays = cell_layout.to_cell(direction)
    if reset_after:
        return arrays
    return [*arrays[:2], np.concatenate(arrays[2:4]), arrays[4] + arrays[5]]


def _fits(shapes: list[tuple[int, ...] | None]) -> bool:
    """Whether these are a GRU cell's shapes. Convolutional cells, for one, share its names."""
    if len(shapes[0] or ()) != 2:
        return False
    rows, columns = shapes[0] or ()
    units = columns // 2
    gates = [(rows, 2 * units), (2 * units,)]
    after = [(rows - units, units), (units, units), (units,), (units,)]
    return 0 < units < rows and shapes in ([*gates, *after], [*gates, (rows, units), (units,)])


def _ascend_fits(input_shape: tuple[int, ...], state_shape: tuple[int, ...]) -> bool:
    return len(input_shape) == len(state_shape) == 2 and state_shape[1] == 3 * state_shape[0]


def _plain_name(key: str) -> str:
    """Undo the escapes in an object-based checkpoint's key."""
    return key[: -len(_OBJECT_BASED)].replace(".S", "/") if key.endswith(_OBJECT_BASED) else key


def _prefixes(ending: str, keys: dict[str, str]) -> list[str]:
    return [name[: -len(ending)] for name in keys if f"/{name}".endswith(f"/{ending}")]


def _is_or_is_slot_of(name: str, variables: set[str]) -> bool:
    return any(name[: end.start()] in variables for end in re.finditer("/|$", name))


def _notes(
    prefix: str, kind: tuple[str, ...], keys: dict[str, str], others: list[str], options: Options
) -> Iterator[str]:
    first = prefix + kind[0]
    if kind == _GRU_CELL and options.activations is None:
        yield "A checkpoint does not record GRUCell's activation. The default, tanh, is assumed."
    if any(name.endswith(f"{first}/ExponentialMovingAverage") for name in keys):
        yield "The checkpoint also holds moving averages. These are the weights themselves."
    if keys[first].endswith(_OBJECT_BASED):
        yield (
            "An object-based checkpoint does not record how cells are stacked or which way they "
            "read. Each is taken to be one forward GRU."
        )
        return
    extra = [name for name in others if prefix and name.startswith(prefix)]
    if extra:
        yield (
            f"The cell's scope also holds {extra[0]!r}, which is left out. If the cell uses it, "
            "as one with layer normalization does, these weights compute something else."
        )


def _describe_contents(shapes: dict[str, tuple[int, ...]]) -> str:
    """Say what a checkpoint holds instead of a GRU, for the error message."""
    explanations = {
        r"(?i)lstm": "belongs to an LSTM, whose weights make no GRU.",
        r"(gates/kernel|w_ru)$": "is a GRU cell's name, but the cell's other variables are "
        "missing or have other shapes. Save the whole cell.",
        r"opaque_kernel$": "is cuDNN's flat buffer. If it is a GRU's, save it with numpy.save "
        "and read that file, giving its sizes.",
        r"recurrent_kernel$": "belongs to a Keras layer. If that is a GRU, save the model as "
        ".keras or .h5 and read that file.",
        r"^(trainable_)?variables/\d+$": "is one of a SavedModel's numbered variables, which do "
        "not show their layers. Save the Keras model as .keras or .h5 and read that file.",
    }
    for pattern, explanation in explanations.items():
        for name in shapes:
            if re.search(pattern, name):
                return f"{name!r} {explanation}"
    return f"It has {len(shapes)} variables, starting with {list(shapes)[:5]}. Check the path."
