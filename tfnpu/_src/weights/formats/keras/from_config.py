"""Reads the GRUs that a model's config describes."""

from __future__ import annotations

import collections
import dataclasses
import re
from typing import Any, Iterator, NamedTuple

from ...combining import with_notes
from ...model import SIGMOID, TANH, Activation, GRUWeights, WeightsError
from .activations import activations_by_name
from .cells import Cell, Layout
from .files import KerasFile
from .wiring import MASK_NOTE, Wiring, name_of, uses_masks

_MODELS = ("Sequential", "Functional", "Model")
_SIDES = ("forward", "backward")
_MOST_CELLS = 10_000  # Bounds what a damaged `num_layers` can ask for
_REVERSED = "Keras gives the outputs of go_backwards last step first; here they are in input order."


class _Location(NamedTuple):
    """Where a layer or cell of the config is, in the model and in the file."""

    names: tuple[str, ...] = ()  # The names of the enclosing layers, and then its own
    path: tuple[str, ...] = ()  # Its HDF5 group in the new layout (see KerasFile)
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


def read(file: KerasFile) -> tuple[list[GRUWeights], list[Cell]]:
    """The GRUs that the config describes, and the stored cells that it does not describe."""
    if file.config is None or _kind(file.config) not in _MODELS:
        return [], file.cells
    # The old layout matches all of a layer's cells at once, so a first pass must locate them.
    survey = _ConfigReader(file, {})
    survey.layer(file.config, _Location())
    cells = (_match_old_layout if file.old_layout else _match_by_path)(survey.locations, file)
    grus = _ConfigReader(file, cells).layer(file.config, _Location())
    notes = [
        f"{location.name!r} is not listed, because it has no weights of its own. If it shares "
        "those of this GRU, the model applies them more than once."
        for location in survey.locations
        if location not in cells
    ]
    grus = [with_notes(gru, *notes) for gru in grus]
    used = {id(cell) for cell in cells.values()}
    return grus, [cell for cell in file.cells if id(cell) not in used]


def _match_by_path(locations: list[_Location], file: KerasFile) -> dict[_Location, Cell]:
    by_path = {cell.path: cell for cell in file.cells}
    for location in locations:
        # A shared layer is saved only once. Keras 3 skips its other paths, but Keras 2 renumbers
        # the layers after it, so none of its paths can be trusted.
        if location.path not in by_path and not file.keras_3:
            raise _unmatched(location.name)
    return {location: by_path[location.path] for location in locations if location.path in by_path}


def _match_old_layout(locations: list[_Location], file: KerasFile) -> dict[_Location, Cell]:
    """Match by the names of the weights, and by their order where the names do not tell.

    The order alone is not enough. It depends on what was frozen, and a config does not always
    record that: for one half of a Bidirectional, or for a thawed layer in a frozen model.
    """
    matched: dict[_Location, Cell] = {}
    for layer in {location.names[0] for location in locations}:
        wanted = [location for location in locations if location.names[0] == layer]
        stored = [cell for cell in file.cells if cell.path[0] == layer]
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
        "models, or beside a custom layer. Save a model that holds just the GRU layers."
    )


class _ConfigReader:
    """One pass over a config. Each method returns the GRUs inside one kind of object.

    `cells` holds the weights for each location. A pass with none only collects the locations.
    """

    def __init__(self, file: KerasFile, cells: dict[_Location, Cell]) -> None:
        self._keras_3, self._masked = file.keras_3, uses_masks(file.config)
        self._activations, self._cells = activations_by_name(file.keras_3), cells
        self.locations: list[_Location] = []

    def layer(self, layer: Any, location: _Location) -> list[GRUWeights]:
        kind, config = _kind(layer), layer["config"]
        if kind in _MODELS:
            return self._model(kind, config, location)
        if kind == "TimeDistributed":
            return self.layer(config["layer"], location.entering(config).at("layer"))
        if kind == "Bidirectional":
            return self._bidirectional(config, location.entering(config))
        if kind == "tfnpu.GRU":
            return self._tfnpu_gru(config, location.entering(config))
        if kind in ("GRU", "CuDNNGRU"):
            grus = self._cell(layer, location.at("cell"))
        elif kind == "RNN":
            grus = self._cell(config["cell"], location.entering(config).at("cell"))
        else:
            return self._cell(layer, location)
        if config.get("go_backwards"):
            return [dataclasses.replace(gru, backwards=True, notes=(_REVERSED,)) for gru in grus]
        return grus

    def _model(self, kind: str, config: Any, location: _Location) -> list[GRUWeights]:
        if isinstance(config, list):  # A Sequential from before Keras 2.2.3
            config = {"layers": config}
        wiring = Wiring(config, kind == "Sequential", self._keras_3, self._masked)
        grus: dict[str, list[GRUWeights]] = {}  # By the name of their top layer
        stacks: dict[str, list[str]] = {}  # The layers of each GRU that another could extend
        for layer, group in _with_groups(config["layers"]):
            name = name_of(layer)
            inner = location.entering(config).at("layers", group).named(name)
            found = self.layer(layer, inner)
            recurrent = bool(found) and _kind(layer) not in (*_MODELS, "TimeDistributed")
            notes = [*wiring.call_notes(name, inner.name)]
            notes += wiring.state_notes(name, inner.name) if recurrent else ()
            found = grus[name] = [with_notes(gru, *notes) for gru in found]
            if not recurrent or [gru.name for gru in found] != [inner.name] or found[0].backwards:
                continue
            source = wiring.source_of(name) or ""
            stack = stacks.get(source)
            if stack and _can_stack(grus[source][0], found[0]) and wiring.continues(stack, name):
                joined = _stack(grus.pop(source)[0], found[0])
                grus[name] = [
                    with_notes(joined, MASK_NOTE) if wiring.may_lose_mask(name) else joined
                ]
                stacks[name] = [*stacks.pop(source), name]
            else:
                stacks[name] = [name]
        return [gru for found in grus.values() for gru in found]

    def _bidirectional(self, config: Any, location: _Location) -> list[GRUWeights]:
        first = config["layer"]
        mirrored = {**first["config"], "go_backwards": not first["config"].get("go_backwards")}
        second = config.get("backward_layer") or {**first, "config": mirrored}
        locations = [
            location.at(f"{side}_layer").named(side).under(f"{side}_.*") for side in _SIDES
        ]
        halves = self.layer(first, locations[0]) + self.layer(second, locations[1])
        merge_mode = config.get("merge_mode", "concat")
        if merge_mode == "concat" and [gru.name for gru in halves] == [at.name for at in locations]:
            forward, backward = halves
            alike = _same_cell(forward, backward) and forward.units == backward.units
            if alike and len(forward.layers) == 1 and backward.backwards and not forward.backwards:
                layers = (forward.layers[0] + backward.layers[0],)
                return [dataclasses.replace(forward, layers=layers, name=location.name)]
        note = (
            f"It is one half of {location.name!r}, which reverses its backward layer's outputs and "
            f"merges with merge_mode={merge_mode!r}. That step is not part of these weights."
        )
        return [with_notes(gru, note) for gru in halves]

    def _tfnpu_gru(self, config: Any, location: _Location) -> list[GRUWeights]:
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
            gru.layers[0][0]
            for cell, group in _with_groups(cells)
            for gru in self._cell(cell, location.at("cells", group))
        ]
        if not found:
            return []
        if len(found) != count:
            raise _unmatched(location.name)
        layers = tuple(tuple(found[i : i + directions]) for i in range(0, count, directions))
        return [GRUWeights(layers, backwards=bool(config.get("reverse")), name=location.name)]

    def _stacked_cells(self, config: Any, location: _Location) -> list[GRUWeights]:
        grus: list[GRUWeights] = []
        adjacent = False
        for index, (cell, group) in enumerate(_with_groups(config["cells"])):
            inner = location.at("cells", group).named(f"cell_{index}")
            found = self._cell(cell, inner)
            whole = [gru.name for gru in found] == [inner.name]
            if adjacent and whole and _can_stack(grus[-1], found[0]):
                grus[-1] = _stack(grus[-1], found[0])
            else:
                grus += found
            adjacent = whole
        if len(grus) == 1 and len(grus[0].layers) >= len(config["cells"]) and adjacent:
            return [dataclasses.replace(grus[0], name=location.name)]
        return grus

    def _cell(self, cell: Any, location: _Location) -> list[GRUWeights]:
        kind, config = _kind(cell), cell["config"]
        if kind == "StackedRNNCells":
            return self._stacked_cells(config, location.entering(config))
        if kind in ("GRU", "GRUCell"):
            reset_after = bool(config.get("reset_after"))
            layout = Layout.RESET_AFTER if reset_after else Layout.RESET_BEFORE
            layout = layout if config.get("use_bias", True) else Layout.NO_BIAS
            gate = self._activation(config["recurrent_activation"], location)
            activations = (gate, self._activation(config["activation"], location))
        elif kind in ("CuDNNGRU", "CudnnCompatibleGRUCell"):
            reset_after, activations = True, (SIGMOID, TANH)
            layout = Layout.CUDNN if kind == "CuDNNGRU" else Layout.TFNPU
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
        return [GRUWeights(((stored.weights,),), reset_after, activations, name=location.name)]

    def _activation(self, saved: Any, location: _Location) -> Activation:
        if isinstance(saved, str) and saved in self._activations:
            return self._activations[saved]
        raise WeightsError(
            f"{location.name!r} uses the activation {saved!r}, which no other format has. Those "
            f"that can be read are {', '.join(self._activations)}, given to the layer by name."
        )


def _kind(layer: Any) -> str:
    """A layer's class name. A custom class keeps its module, so it cannot pass for Keras's."""
    name = layer.get("registered_name") or layer["class_name"]
    if name == "tfnpu>GRU" or (name == "GRU" and "num_layers" in layer["config"]):
        return "tfnpu.GRU"
    module = layer.get("module") or "keras"
    if module.split(".")[0] not in ("keras", "tf_keras", "tfnpu"):
        return f"{module}>{name}"
    return re.sub(r"^tfnpu(\.layers)?>", "", name)


def _with_groups(layers: list[Any]) -> Iterator[tuple[Any, str]]:
    """Pair each layer with its HDF5 group in the new layout, such as `gru` or `gru_1`."""
    seen: collections.Counter[str] = collections.Counter()
    for layer in layers:
        name = layer["class_name"].rpartition(">")[2]
        name = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()
        yield layer, f"{name}_{seen[name]}" if seen[name] else name
        seen[name] += 1


def _same_cell(one: GRUWeights, other: GRUWeights) -> bool:
    return (one.reset_after, one.activations) == (other.reset_after, other.activations)


def _can_stack(below: GRUWeights, above: GRUWeights) -> bool:
    return _same_cell(below, above) and below.bidirectional == above.bidirectional


def _stack(below: GRUWeights, above: GRUWeights) -> GRUWeights:
    return with_notes(dataclasses.replace(below, layers=below.layers + above.layers), *above.notes)
