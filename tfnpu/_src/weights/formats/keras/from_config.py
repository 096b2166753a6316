"""Reads the RNNs that a model's config describes."""

from __future__ import annotations

import collections
import re
from typing import Any, Iterator, NamedTuple

from ...combining import with_notes
from ...model import KINDS, Activation, GRUWeights, Weights, WeightsError
from .activations import activations_by_name
from .cells import Cell, Layout
from .saved import Paths, Saved
from .wiring import MASK_NOTE, Wiring, name_of, uses_masks

_MODELS = ("Sequential", "Functional", "Model")
_LAYERS = ("GRU", "CuDNNGRU", "LSTM", "CuDNNLSTM", "SimpleRNN")
# The classes of each kind that have their activations in their config, and those that have none.
_CELLS = {
    "gru": ("GRU", "GRUCell"),
    "lstm": ("LSTM", "LSTMCell", "PeepholeLSTMCell", "ExtendedLSTMCell"),
    "rnn": ("SimpleRNN", "SimpleRNNCell"),
}
_FIXED_CELLS = {
    ("gru", "CuDNNGRU"): Layout.CUDNN,
    ("gru", "CudnnCompatibleGRUCell"): Layout.TFNPU,
    ("lstm", "CuDNNLSTM"): Layout.CUDNN,
}
_KERAS_1_NAMES = {"output_dim": "units", "inner_activation": "recurrent_activation"}
_SIDES = ("forward", "backward")
_MOST_CELLS = 10_000  # Bounds what a damaged `num_layers` can ask for
_REVERSED = "Keras gives the outputs of go_backwards last step first; here they are in input order."


class _Location(NamedTuple):
    """Where a layer or cell of the config is, in the model and in the file."""

    names: tuple[str, ...] = ()  # The names of the enclosing layers, and then its own
    path: tuple[str, ...] = ()  # The path of its group, unless that is made of scopes
    frozen: bool = False  # The old layout stores frozen weights after the trainable ones.
    scopes: frozenset[str] = frozenset()  # Patterns for the scopes in the old layout's names

    def at(self, *path: str) -> _Location:
        return self._replace(path=self.path + path)

    def named(self, name: str) -> _Location:
        return self._replace(names=(*self.names, name))

    def entering(self, config: Any) -> _Location:
        inner = self._replace(frozen=self.frozen or not config.get("trainable", True))
        # A graph adds a number to a scope whose name is taken.
        return inner.under(re.escape(config["name"]) + r"(_\d+)?") if config.get("name") else inner

    def under(self, scope: str) -> _Location:
        return self._replace(scopes=self.scopes | {scope})

    @property
    def name(self) -> str:
        return "/".join(self.names)


def read(saved: Saved, kind: str, stored: list[Cell]) -> tuple[list[Weights], list[Cell]]:
    """The RNNs of one kind that the config describes, and the `stored` cells that it does not."""
    if saved.config is None or _class_of(saved.config) not in _MODELS:
        return [], stored
    # The old layout matches all of a layer's cells at once, so a first pass must locate them.
    survey = _ConfigReader(saved, kind, {})
    survey.layer(saved.config, _Location())
    if saved.paths is Paths.SCOPES:
        cells = _match_old_layout(survey.locations, stored)
    else:
        cells = _match_by_path(survey.locations, stored, saved.keras_3)
    rnns = _ConfigReader(saved, kind, cells).layer(saved.config, _Location())
    notes = [
        f"{location.name!r} is not listed, because it has no weights of its own. If it shares "
        "those of this one, the model applies them more than once."
        for location in survey.locations
        if location not in cells
    ]
    rnns = [with_notes(rnn, *notes) for rnn in rnns]
    used = {id(cell) for cell in cells.values()}
    return rnns, [cell for cell in stored if id(cell) not in used]


def _match_by_path(
    locations: list[_Location], cells: list[Cell], keras_3: bool
) -> dict[_Location, Cell]:
    by_path = {cell.path: cell for cell in cells}
    for location in locations:
        # A shared layer is saved only once. Keras 3 skips its other paths, but Keras 2 renumbers
        # the layers after it, so none of its paths can be trusted.
        if location.path not in by_path and not keras_3:
            raise _unmatched(location.name)
    return {location: by_path[location.path] for location in locations if location.path in by_path}


def _match_old_layout(locations: list[_Location], cells: list[Cell]) -> dict[_Location, Cell]:
    """Match by the names of the weights, and by their order where the names do not tell.

    The order alone is not enough. It depends on what was frozen, and a config does not always
    record that: for one half of a Bidirectional, or for a thawed layer in a frozen model.
    """
    matched: dict[_Location, Cell] = {}
    for layer in {location.names[0] for location in locations}:
        wanted = [location for location in locations if location.names[0] == layer]
        stored = [cell for cell in cells if cell.path[0] == layer]
        if len(wanted) != len(stored):
            raise _unmatched(layer)
        wanted.sort(key=lambda location: location.frozen)
        matched.update(_match_by_scope(wanted, stored) or zip(wanted, stored))
    return matched


def _match_by_scope(wanted: list[_Location], stored: list[Cell]) -> dict[_Location, Cell]:
    """Give each location the first cell whose name fits it best. Empty if one is left without."""
    common = frozenset.intersection(*(location.scopes for location in wanted))
    fitting: dict[_Location, list[int]] = {}
    for location in wanted:
        patterns = [re.compile(scope) for scope in location.scopes - common]
        scores = [
            sum(any(map(pattern.fullmatch, cell.path[1:])) for pattern in patterns)
            for cell in stored
        ]
        best = max(1, *scores)
        fitting[location] = [index for index, score in enumerate(scores) if score == best]
    matched: dict[_Location, Cell] = {}
    while fitting:
        # A location with no choice goes first: the layer `gru` also fits the scope `gru_1`.
        location = min(fitting, key=lambda location: len(fitting[location]) > 1)
        free = fitting.pop(location)
        if not free:
            return {}
        matched[location] = stored[free[0]]
        for others in fitting.values():
            if free[0] in others:
                others.remove(free[0])
    return matched


def _unmatched(name: str) -> WeightsError:
    return WeightsError(
        f"The weights of {name!r} do not fit the file's config: it may be unbuilt, shared between "
        "models, or beside a custom layer. Save a model that holds just the recurrent layers."
    )


class _ConfigReader:
    """One pass over a config. Each method returns the RNNs of `kind` inside an object.

    `cells` holds the weights for each location. A pass with none only collects the locations.
    """

    def __init__(self, saved: Saved, kind: str, cells: dict[_Location, Cell]) -> None:
        self._keras_3, self._masked = saved.keras_3, uses_masks(saved.config)
        self._activations, self._cells = activations_by_name(saved.keras_3), cells
        self._kind, self._by_name = kind, saved.paths is Paths.NAMES
        self.locations: list[_Location] = []

    def layer(self, layer: Any, location: _Location) -> list[Weights]:
        kind, config = _class_of(layer), layer["config"]
        if kind in _MODELS:
            return self._model(kind, config, location)
        if kind == "TimeDistributed":
            return self.layer(config["layer"], location.entering(config).at("layer"))
        if kind == "Bidirectional":
            return self._bidirectional(config, location.entering(config))
        if kind == "tfnpu.GRU":
            return self._tfnpu_gru(config, location.entering(config))
        if kind in _LAYERS:
            rnns = self._cell(layer, location.at("cell"))
        elif kind == "RNN":
            rnns = self._cell(config["cell"], location.entering(config).at("cell"))
        else:
            return self._cell(layer, location)
        if config.get("go_backwards"):
            return [rnn._replace(backwards=True, notes=(_REVERSED,)) for rnn in rnns]
        return rnns

    def _model(self, kind: str, config: Any, location: _Location) -> list[Weights]:
        if isinstance(config, list):  # A Sequential from before Keras 2.2.3
            config = {"layers": config}
        wiring = Wiring(config, kind == "Sequential", self._keras_3, self._masked)
        rnns: dict[str, list[Weights]] = {}  # By the name of their top layer
        stacks: dict[str, list[str]] = {}  # The layers of each RNN that another could extend
        for layer, group in self._with_groups(config["layers"], name_of):
            name = name_of(layer)
            inner = location.entering(config).at("layers", group).named(name)
            found = self.layer(layer, inner)
            recurrent = bool(found) and _class_of(layer) not in (*_MODELS, "TimeDistributed")
            notes = [*wiring.call_notes(name, inner.name)]
            notes += wiring.state_notes(name, inner.name) if recurrent else ()
            found = rnns[name] = [with_notes(rnn, *notes) for rnn in found]
            if not recurrent or [rnn.name for rnn in found] != [inner.name] or found[0].backwards:
                continue
            source = wiring.source_of(name) or ""
            stack = stacks.get(source)
            if stack and _can_stack(rnns[source][0], found[0]) and wiring.continues(stack, name):
                joined = _stack(rnns.pop(source)[0], found[0])
                rnns[name] = [
                    with_notes(joined, MASK_NOTE) if wiring.may_lose_mask(name) else joined
                ]
                stacks[name] = [*stacks.pop(source), name]
            else:
                stacks[name] = [name]
        return [rnn for found in rnns.values() for rnn in found]

    def _bidirectional(self, config: Any, location: _Location) -> list[Weights]:
        first = config["layer"]
        mirrored = {**first["config"], "go_backwards": not first["config"].get("go_backwards")}
        second = config.get("backward_layer") or {**first, "config": mirrored}
        locations = [
            location.at(f"{side}_layer").named(side).under(f"{side}_.*") for side in _SIDES
        ]
        halves = self.layer(first, locations[0]) + self.layer(second, locations[1])
        merge_mode = config.get("merge_mode", "concat")
        if merge_mode == "concat" and [rnn.name for rnn in halves] == [at.name for at in locations]:
            forward, backward = halves
            alike = forward._variant == backward._variant and _sizes(forward) == _sizes(backward)
            if alike and len(forward.layers) == 1 and backward.backwards and not forward.backwards:
                layers = (forward.layers[0] + backward.layers[0],)
                return [forward._replace(layers=layers, name=location.name)]
        note = (
            f"It is one half of {location.name!r}, which reverses its backward layer's outputs and "
            f"merges with merge_mode={merge_mode!r}. That step is not part of these weights."
        )
        return [with_notes(rnn, note) for rnn in halves]

    def _tfnpu_gru(self, config: Any, location: _Location) -> list[Weights]:
        directions, units = 2 if config["bidirectional"] else 1, config["units"]
        count = config["num_layers"] * directions
        if not 0 < count <= _MOST_CELLS:
            raise _unmatched(location.name)
        widths = units if isinstance(units, list) else [units] * config["num_layers"]
        configs = [
            {"num_units": width, "name": f"{side}_{number}"}
            for number, width in enumerate(widths)
            for side in _SIDES[:directions]
        ]
        for each, trainable in zip(configs, config.get("trainable_cells", ())):
            each["trainable"] = trainable
        cells = [{"class_name": "CudnnCompatibleGRUCell", "config": each} for each in configs]
        found = [
            rnn.layers[0][0]
            for cell, group in self._with_groups(cells)
            for rnn in self._cell(cell, location.at("cells", group))
        ]
        if not found:
            return []
        if len(found) != count:
            raise _unmatched(location.name)
        layers = tuple(tuple(found[i : i + directions]) for i in range(0, count, directions))
        return [GRUWeights(layers, backwards=bool(config.get("reverse")), name=location.name)]

    def _stacked_cells(self, config: Any, location: _Location) -> list[Weights]:
        rnns: list[Weights] = []
        adjacent = False
        for index, (cell, group) in enumerate(self._with_groups(config["cells"])):
            inner = location.at("cells", group).named(f"cell_{index}")
            found = self._cell(cell, inner)
            whole = [rnn.name for rnn in found] == [inner.name]
            if adjacent and whole and _can_stack(rnns[-1], found[0]):
                rnns[-1] = _stack(rnns[-1], found[0])
            else:
                rnns += found
            adjacent = whole
        if len(rnns) == 1 and len(rnns[0].layers) >= len(config["cells"]) and adjacent:
            return [rnns[0]._replace(name=location.name)]
        return rnns

    def _cell(self, cell: Any, location: _Location) -> list[Weights]:
        kind, config = _class_of(cell), cell["config"]
        if kind == "StackedRNNCells":
            return self._stacked_cells(config, location.entering(config))
        config = {_KERAS_1_NAMES.get(key, key): value for key, value in config.items()}
        settings: dict[str, Any] = {}
        if (self._kind, kind) in _FIXED_CELLS:
            layout = _FIXED_CELLS[self._kind, kind]
        elif kind in _CELLS[self._kind] and "units" in config:  # TensorFlow 1's have `num_units`.
            settings = self._settings(config, location)
            layout = Layout.TWO_BIASES if settings.get("reset_after") else Layout.ONE_BIAS
            layout = layout if config.get("use_bias", True) else Layout.NO_BIAS
        else:
            return []
        location = location.entering(config)
        self.locations.append(location)
        if location not in self._cells:
            return []
        stored = self._cells[location]
        units = config.get("units", config.get("num_units"))
        if stored.layout is not layout or stored.weights.units != units:
            raise _unmatched(location.name)
        return [KINDS[self._kind](((stored.weights,),), **settings, name=location.name)]

    def _settings(self, config: Any, location: _Location) -> dict[str, Any]:
        own = self._activation(config["activation"], location)
        if self._kind == "rnn":
            return {"activations": (own,)}
        gate = self._activation(config["recurrent_activation"], location)
        if self._kind == "gru":
            return {"activations": (gate, own), "reset_after": bool(config.get("reset_after"))}
        last = self._activation(config.get("output_activation") or config["activation"], location)
        clips = {key: config.get(key) for key in ("clip", "cell_clip", "projection_clip")}
        return {"activations": (gate, own, last), **clips}

    def _with_groups(self, layers: list[Any], name: Any = None) -> Iterator[tuple[Any, str]]:
        """Pair each layer with its part of a path. Cells, which pass no `name`, have numbers."""
        seen: collections.Counter[str] = collections.Counter()
        for index, layer in enumerate(layers):
            if self._by_name:
                yield layer, name(layer) if name else str(index)
                continue
            group = layer["class_name"].rpartition(">")[2]
            group = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", group).lower()
            yield layer, f"{group}_{seen[group]}" if seen[group] else group
            seen[group] += 1

    def _activation(self, saved: Any, location: _Location) -> Activation:
        if isinstance(saved, str) and saved in self._activations:
            return self._activations[saved]
        raise WeightsError(
            f"{location.name!r} uses the activation {saved!r}, which no other format has. Those "
            f"that can be read are {', '.join(self._activations)}, given to the layer by name."
        )


def _class_of(layer: Any) -> str:
    """A layer's class name. A custom class keeps its module, so it cannot pass for Keras's."""
    name = layer.get("registered_name") or layer["class_name"]
    if name == "tfnpu>GRU" or (name == "GRU" and "num_layers" in layer["config"]):
        return "tfnpu.GRU"
    module = layer.get("module") or "keras"
    if module.split(".")[0] not in ("keras", "tf_keras", "tfnpu"):
        return f"{module}>{name}"
    return re.sub(r"^tfnpu(\.layers)?>", "", name)


def _sizes(rnn: Weights) -> tuple[Any, ...]:
    return rnn.units, rnn._widths


def _can_stack(below: Weights, above: Weights) -> bool:
    return below._variant == above._variant and below.bidirectional == above.bidirectional


def _stack(below: Weights, above: Weights) -> Weights:
    return with_notes(below._replace(layers=below.layers + above.layers), *above.notes)
