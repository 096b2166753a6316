"""Writes a checkpoint that a default `Saver` restores into TensorFlow 1's cells."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np

from ... import cell_layout, gates
from ...model import SIGMOID, TANH, Weights, WeightsError
from ...options import Options
from ...storage.checkpoints import write_variables
from ..limits import require_held
from . import names
from .scopes import scopes_of

# What each class holds, beyond a default cell in any direction and of any width.
_HOLDS = {
    "BasicLSTMCell": ("activations",),
    "BasicRNNCell": ("activations",),
    "CudnnCompatibleGRUCell": (),
    "CudnnCompatibleLSTMCell": (),
    "GRUCell": (),
    "LSTMBlockCell": ("cell_clip", "peepholes"),
    "LSTMCell": ("activations", "cell_clip", "peepholes", "projection", "projection_clip"),
}


def write(rnn: Any, path: Path, options: Options) -> list[str]:
    cell = _class_for(rnn, options.cell)
    stock = names.CLASSES[cell]
    reset_after = cell == "CudnnCompatibleGRUCell"
    require_held(rnn, cell, "backwards", "widths", *_HOLDS[cell], reset_after=reset_after)
    if rnn.kind == "lstm" and (rnn.activations[0] != SIGMOID or len(set(rnn.activations[1:])) > 1):
        raise WeightsError(
            f"{rnn.name!r} uses {', '.join(map(str, rnn.activations))}, but {cell} has sigmoid "
            "gates and one other activation. ONNX holds them."
        )
    dtype = np.result_type(*{array.dtype for array in rnn._arrays})
    notes = []
    if rnn.kind != "gru":
        forget_bias = stock.forget_bias if options.forget_bias is None else options.forget_bias
        if forget_bias and stock.forget_bias == 0:
            raise WeightsError(f"{cell} has no forget_bias. Leave that option out.")
        arguments = ", ".join(["units", *_arguments(rnn, forget_bias, stock)])
        notes.append(f"A checkpoint does not record the cell. Restore it into {cell}({arguments}).")
        if rnn.kind == "lstm":
            rnn = gates.add_forget_bias(rnn, -(forget_bias or 0))
        rnn = rnn._replace(layers=gates.in_order(rnn, "tensorflow"))
    outer = (options.scope or "").strip("/")
    variables = {
        f"{outer}/{scope}/{stock.scope}/{name}".lstrip("/"): array.astype(dtype, copy=False)
        for scope, direction in scopes_of(rnn)
        for name, array in _variables(rnn, direction)
    }
    write_variables(path, variables)
    if dtype == np.float16:
        notes.append("The cell holds the sums of input and state biases, rounded here to float16.")
    return notes


def _class_for(rnn: Weights, stated: str | None) -> str:
    if stated is None:
        gru = "CudnnCompatibleGRUCell" if rnn.reset_after else "GRUCell"
        return {"gru": gru, "lstm": "LSTMCell", "rnn": "BasicRNNCell"}[rnn.kind]
    fitting = [name for name in _HOLDS if names.CLASSES[name].kind == rnn.kind]
    for name in fitting:
        if names.CLASSES[name] is names.class_named(stated):
            return name
    raise WeightsError(f"{rnn.name!r} can be written for {' or '.join(fitting)}, not {stated}.")


def _arguments(rnn: Weights, forget_bias: float | None, stock: names.Stock) -> Iterator[str]:
    if rnn._has("peepholes"):
        yield "use_peepholes=True" if stock.has_activation else "use_peephole=True"
    if rnn._has("projection"):
        yield f"num_proj={' or '.join(map(str, dict.fromkeys(rnn._widths)))}"
    for name, bound in [("cell_clip", rnn.cell_clip), ("proj_clip", rnn.projection_clip)]:
        if bound is not None:
            yield f"{name}={bound:g}"
    if stock.forget_bias:
        yield f"forget_bias={forget_bias:g}"
    if rnn.activations[-1] != TANH:
        yield f"activation={rnn.activations[-1]}"


def _variables(rnn: Weights, direction: Any) -> Iterator[tuple[str, np.ndarray]]:
    if rnn.kind == "gru":
        arrays = cell_layout.to_cell(direction)
        if not rnn.reset_after:
            arrays = [*arrays[:2], np.concatenate(arrays[2:4]), arrays[4] + arrays[5]]
        yield from zip(names.CUDNN_GRU if rnn.reset_after else names.GRU, arrays)
        return
    yield from zip(names.FUSED[0], gates.to_fused(direction))
    peepholes, projection = direction[4:] or (None, None)
    if peepholes is not None:
        yield from zip(names.PEEPHOLES[0], peepholes)
    if projection is not None:
        yield names.PROJECTIONS[0], projection
