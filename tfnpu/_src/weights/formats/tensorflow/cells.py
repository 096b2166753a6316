"""Finds TensorFlow 1's cells among a file's variables, and decides whether they are stock ones."""

from __future__ import annotations

import re
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from ... import cell_layout, gates
from ...combining import with_notes
from ...model import KINDS, RELU, SIGMOID, TANH, LSTMDirection, Weights, WeightsError
from ...options import Options
from ...unreadable import Found, Unreadable, attempt
from . import loops, names
from .equations import Observation, Verdict, is_feed_forward, observe
from .scopes import is_backward, join_cells
from .variables import Variables

_IN_A_LOOP = re.compile(r"(?i)(^|/)(rnn(_\d+)?|[fb]w|cell_?\d+)/(?![^/]*(wrapper|dense))[^/]+/$")
_STATE_CHANGED = (
    "The graph changes the cell's state between steps, as zoneout or dropout on the state does. "
    "That is not part of these weights."
)
_OBJECT_BASED = (
    "An object-based checkpoint does not record how cells are stacked or which way they read. "
    "Each is taken to be one forward {}."
)


class _Cell(NamedTuple):
    """Variables that have the names and shapes of a cell's."""

    kind: str
    prefix: str
    spelling: tuple[str, ...]
    peepholes: tuple[str, ...] = ()
    projection: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.prefix[:-1] or self.kind

    @property
    def variables(self) -> list[str]:
        return [self.prefix + name for name in self.spelling + self.peepholes + self.projection]


def read(variables: Variables, options: Options) -> list[Found]:
    stated = None if options.cell is None else names.class_named(options.cell)
    seen = {cell: _observe(variables, cell) for cell in _grus(variables)}
    taken = {name for cell in seen for name in cell.variables}
    fused = [cell for cell in _fused(variables) if cell.variables[0] not in taken]
    seen.update(_likely(variables, fused, stated))

    own = {name for cell in seen for name in cell.variables}
    others = [name for name in variables.shapes if not _is_or_is_slot_of(name, own)]
    inputs_of = {step["new_h"]: step["x"] for observed in seen.values() for step in observed.steps}
    found = []
    for cell, observed in seen.items():
        rnn = attempt(
            cell.kind, cell.name, _read, variables, cell, observed, others, stated, options
        )
        if isinstance(rnn, Weights):
            around = loops.notes(variables.graph, observed.steps, inputs_of, is_backward(cell.name))
            rnn = with_notes(rnn, *around)
        found.append(rnn)
    refused = [each for each in found if isinstance(each, Unreadable)]
    others += [f"{each.name}/" for each in refused]
    return [*join_cells([each for each in found if isinstance(each, Weights)], others), *refused]


def _grus(variables: Variables) -> Iterator[_Cell]:
    for spelling in names.GRUS:
        for prefix in variables.prefixes(spelling[0]):
            shapes = [variables.shapes.get(prefix + name) for name in spelling]
            # Convolutional cells, for one, have the same names.
            rows, columns = (shapes[0] or ()) if len(shapes[0] or ()) == 2 else (0, 0)
            units = columns // 2
            gate = [(rows, 2 * units), (2 * units,)]
            after = [(rows - units, units), (units, units), (units,), (units,)]
            if 0 < units < rows and shapes in ([*gate, *after], [*gate, (rows, units), (units,)]):
                yield _Cell("gru", prefix, spelling)


def _fused(variables: Variables) -> Iterator[_Cell]:
    """Every kernel and bias that could be an LSTM's or a plain RNN's, as a Dense layer's can."""
    shapes = variables.shapes
    for spelling in names.FUSED:
        for prefix in variables.prefixes(spelling[0]):
            kernel, bias = (shapes.get(prefix + name, ()) for name in spelling)
            is_keras = f"{prefix}recurrent_kernel" in shapes
            if len(kernel) != 2 or kernel[1:] != bias or is_keras or "dynamicrnn/" in prefix:
                continue
            (rows, columns), units = kernel, kernel[1] // 4
            peepholes = [each for each in names.PEEPHOLES if prefix + each[0] in shapes]
            projection = tuple(each for each in names.PROJECTIONS if prefix + each in shapes)[:1]
            width = shapes[prefix + projection[0]][-1] if projection else units
            if columns % 4 == 0 and 0 < width < rows:
                yield _Cell("lstm", prefix, spelling, (*peepholes, ())[0], projection)
            if 0 < columns < rows:
                yield _Cell("rnn", prefix, spelling)


def _likely(
    variables: Variables, cells: list[_Cell], stated: names.Stock | None
) -> dict[_Cell, Observation]:
    """Those of `cells` that a scope, the graph or the caller marks as recurrent."""
    likely: dict[_Cell, Observation] = {}
    for cell in cells:
        stock, scope = _stock_of(variables, cell), _scope_of(variables, cell)
        if (stock and stock.kind != cell.kind) or any(c.prefix == cell.prefix for c in likely):
            continue
        observed = _observe(variables, cell)
        # A Dense layer on two joined inputs has a plain RNN's equation, so there the scope decides.
        shown = observed.verdict is Verdict.STOCK and cell.kind == "lstm"
        hinted = _IN_A_LOOP.search(cell.prefix) or ("lstm" in scope.lower() and cell.kind == "lstm")
        as_rnn = cell._replace(kind="rnn", peepholes=(), projection=())
        if not (stock or shown) and cell.kind == "lstm" and as_rnn in cells:
            is_rnn = _observe(variables, as_rnn).verdict is Verdict.STOCK
            hinted = hinted and not is_rnn and not (stated and stated.kind == "rnn")
        kernel = variables.own_name(cell.variables[0])
        if stock or shown or (hinted and not is_feed_forward(variables.graph, kernel)):
            likely[cell] = observed
    if stated and not any(cell.kind == stated.kind for cell in likely):
        return {**likely, **{c: _observe(variables, c) for c in cells if c.kind == stated.kind}}
    return likely


def _observe(variables: Variables, cell: _Cell) -> Observation:
    def in_graph(leaves: Sequence[str]) -> list[str]:
        full = [cell.prefix + leaf for leaf in leaves]
        return [variables.own_name(name) if name in variables.shapes else name for name in full]

    projection = (*in_graph(cell.projection), None)[0]
    own, peepholes = in_graph(cell.spelling), in_graph(cell.peepholes)
    return observe(variables.graph, cell.kind, own, peepholes, projection)


def _scope_of(variables: Variables, cell: _Cell) -> str:
    """The innermost scope around the cell's variables, which is named after its class."""
    parts = variables.own_name(cell.variables[0]).split("/")
    return "".join(parts[: -len(cell.spelling[0].split("/"))][-1:])


def _stock_of(variables: Variables, cell: _Cell) -> names.Stock | None:
    if len(cell.spelling) == len(names.CUDNN_GRU):  # No other cell is likely to have these names.
        return names.CLASSES["CudnnCompatibleGRUCell"]
    if cell.spelling == names.BLOCK_GRU:
        return names.CLASSES["GRUBlockCell"]
    return names.class_of_scope(_scope_of(variables, cell))


def _read(
    variables: Variables,
    cell: _Cell,
    observed: Observation,
    others: list[str],
    stated: names.Stock | None,
    options: Options,
) -> Weights:
    stated = stated if stated and stated.kind == cell.kind else None
    stock = stated or _stock_of(variables, cell)
    notes = [] if stated else list(_doubts(cell, stock, observed))
    if len(observed.settings) > 1:
        raise WeightsError(
            f"The graph runs {cell.name!r} with different settings: {observed.settings}. Read the "
            "checkpoint without its graph, and state the ones that you want."
        )
    if observed.settings:
        (settings,) = observed.settings
    else:
        settings = _assumed(cell, stock or names.CLASSES["GRUCell"], options, notes)
    if not observed.feeds_state_back:
        notes.append(_STATE_CHANGED)
    notes += _notes(variables, cell, [] if observed.verdict is Verdict.STOCK else others)
    return _weights(variables, cell, settings)._replace(name=cell.name, notes=tuple(notes))


def _doubts(cell: _Cell, stock: names.Stock | None, observed: Observation) -> Iterator[str]:
    """Refuse what is probably a cell of the user's own, and note what may be."""
    title, verdict = KINDS[cell.kind]._TITLE, observed.verdict
    if verdict is Verdict.STOCK:
        return
    # A GRU with today's names has always been read, so only its graph can get it refused.
    if stock is None and (cell.spelling != names.GRU or verdict is Verdict.OTHER):
        reason = "its scope is not that of any of TensorFlow's cells"
        if verdict is Verdict.OTHER:
            reason = "the graph computes something else with them"
        example = {"gru": "GRUCell", "lstm": "LSTMCell", "rnn": "BasicRNNCell"}[cell.kind]
        raise WeightsError(
            f"{cell.name!r} has variables like a stock {title}'s, but {reason}. It may be a cell "
            "of the project's own. If it is a stock one, name its class, as in "
            f"--cell {example} (in Python, cell=)."
        )
    if verdict is Verdict.OTHER:
        yield (
            f"The graph does not compute a stock {title} with these variables. If the cell is the "
            "project's own, or has an unusual activation, these weights compute something else."
        )
    elif verdict is Verdict.UNCLEAR:
        yield f"The graph does not show the cell's equations. A stock {title}'s are assumed."
    elif stock is None:
        yield (
            "Its scope is not that of any of TensorFlow's cells. If the cell is the project's own, "
            "these weights may compute something else."
        )


def _assumed(cell: _Cell, stock: names.Stock, options: Options, notes: list[str]) -> dict[str, Any]:
    """The settings that the caller states, or else the cell's defaults, which go into `notes`."""
    settings = {key: getattr(options, key) for key in ("forget_bias", "cell_clip")}
    settings["projection_clip"] = options.projection_clip if cell.projection else None
    settings["activation"] = RELU if "cudnn_rnn_relu/" in cell.prefix else TANH
    has_activation = stock.has_activation or cell.spelling == names.GRU
    if has_activation and options.activations:
        settings["activation"] = options.activations[1]
    elif has_activation:
        notes.append(
            "No graph shows the cell's activation, nor do its variables. The default, "
            f"{settings['activation']}, is assumed. State another with --activation."
        )
    if cell.kind == "lstm" and options.forget_bias is None:
        settings["forget_bias"] = stock.forget_bias
        if stock.forget_bias:
            notes.append(
                "No graph shows forget_bias, nor do the variables. The cell's default, "
                f"{stock.forget_bias:g}, is assumed. State another with --forget-bias."
            )
    can_clip = stock.forget_bias and stock is not names.CLASSES["BasicLSTMCell"]
    if can_clip and options.cell_clip is None and options.projection_clip is None:
        notes.append(
            "No graph shows clips, nor do the variables. None is assumed. State one with "
            "--cell-clip or --projection-clip."
        )
    return settings


def _weights(variables: Variables, cell: _Cell, settings: Mapping[str, Any]) -> Weights:
    shard = next((n for n in ("W_1", "W_P_1") if cell.prefix + n in variables.shapes), None)
    if shard:
        raise WeightsError(
            f"{cell.name!r} is split into shards, such as {shard!r}. Join their rows and save them "
            "under the first one's name."
        )
    arrays = [variables.read(name) for name in cell.variables]
    activation, kind = settings["activation"], KINDS[cell.kind]
    if cell.kind == "gru":
        reset_after = len(arrays) == len(names.CUDNN_GRU)
        if not reset_after:
            kernel, bias = arrays[2:]
            arrays = [*arrays[:2], *np.split(kernel, [-len(bias)]), bias, np.zeros_like(bias)]
        return kind(((cell_layout.from_cell(arrays),),), reset_after, (SIGMOID, activation))
    kernel, bias, *extras = arrays
    if cell.kind == "rnn":
        return kind(((gates.from_fused(kernel, bias, len(bias)),),), (activation,))
    projection = extras.pop() if cell.projection else None
    width = len(bias) // 4 if projection is None else projection.shape[-1]
    plain = gates.from_fused(kernel, bias, width)
    stored = kind(
        ((LSTMDirection(*plain, np.stack(extras) if extras else None, projection),),),
        (SIGMOID, activation, activation),
        cell_clip=settings["cell_clip"],
        projection_clip=settings["projection_clip"],
    )
    return gates.add_forget_bias(gates.from_order(stored, "tensorflow"), settings["forget_bias"])


def _is_or_is_slot_of(name: str, variables: set[str]) -> bool:
    return any(name[: end.start()] in variables for end in re.finditer("/|$", name))


def _notes(variables: Variables, cell: _Cell, others: list[str]) -> Iterator[str]:
    average = f"{cell.variables[0]}/ExponentialMovingAverage"
    if any(name.endswith(average) for name in variables.shapes):
        yield "The checkpoint also holds moving averages. These are the weights themselves."
    if variables.objects:
        yield _OBJECT_BASED.format(KINDS[cell.kind]._TITLE)
        return
    extra = [name for name in others if cell.prefix and name.startswith(cell.prefix)]
    if extra:
        yield (
            f"The cell's scope also holds {extra[0]!r}, which is left out. If the cell uses it, "
            "as one with layer normalization does, these weights compute something else."
        )
