"""The framework-neutral form of an RNN, which every format is read into and written from."""

from __future__ import annotations

import dataclasses
from fractions import Fraction
from typing import Any, Callable, ClassVar, NamedTuple

import numpy as np


class WeightsError(ValueError):
    """Weights that cannot be read, or cannot be written without changing what they compute."""


# How many parameters each activation takes: none, alpha, or alpha and beta.
_PARAMETERS = {
    **dict.fromkeys(["sigmoid", "tanh", "relu", "softsign", "softplus"], 0),
    **dict.fromkeys(["elu", "leakyrelu", "thresholdedrelu"], 1),
    **dict.fromkeys(["affine", "hardsigmoid", "scaledtanh"], 2),
}


class Activation(NamedTuple):
    """An activation under its ONNX name in lower case, with the parameters that it has.

    Keras 2's `hard_sigmoid` is ("hardsigmoid", 0.2, 0.5) and Keras 3's ("hardsigmoid", 1 / 6, 0.5).
    """

    name: str
    alpha: float | None = None
    beta: float | None = None

    def __str__(self) -> str:
        parameters = ", ".join(f"{value:g}" for value in self[1:] if value is not None)
        return f"{self.name}({parameters})" if parameters else self.name

    @classmethod
    def _parse(cls, text: str) -> Activation:
        """Read `tanh` or `hardsigmoid(0.2, 0.5)`. A parameter may be a fraction, such as 1/6."""
        name, _, rest = text.lower().replace("_", "").partition("(")
        name = name.strip()
        if name not in _PARAMETERS:
            known = ", ".join(_PARAMETERS)
            raise WeightsError(f"There is no activation {text!r}. There are {known}.")
        try:
            values = [float(Fraction(word)) for word in rest.rstrip(") ").split(",") if word]
        except (ValueError, ArithmeticError):
            raise WeightsError(f"The parameters in {text!r} are not numbers.") from None
        if name == "hardsigmoid" and len(values) != 2:
            raise WeightsError(
                f"{text!r} needs its slope and offset: Keras 2 has 'hardsigmoid(0.2, 0.5)' and "
                "Keras 3 'hardsigmoid(1/6, 0.5)'."
            )
        if len(values) != _PARAMETERS[name]:
            raise WeightsError(f"{name} takes {_PARAMETERS[name]} parameters, unlike {text!r}.")
        return cls(name, *values)


SIGMOID, TANH, RELU = Activation("sigmoid"), Activation("tanh"), Activation("relu")


class Direction(NamedTuple):
    """One layer's weights in one direction, with a block of columns for each gate.

    A GRU's three blocks are in the order update, reset, candidate. A plain RNN has one.
    """

    input_kernel: np.ndarray  # [depth, gates * units]
    state_kernel: np.ndarray  # [units, gates * units]
    input_bias: np.ndarray  # [gates * units]
    state_bias: np.ndarray  # [gates * units]

    @property
    def depth(self) -> int:
        return self.input_kernel.shape[0]

    @property
    def units(self) -> int:
        return self.state_kernel.shape[0]


class LSTMDirection(NamedTuple):
    """An LSTM's `Direction`. Its blocks are in the order input, forget, candidate, output."""

    input_kernel: np.ndarray  # [depth, 4 units]
    state_kernel: np.ndarray  # [width, 4 units], where width is the projection's, or else units
    input_bias: np.ndarray  # [4 units], with any forget bias added in
    state_bias: np.ndarray  # [4 units]
    peepholes: np.ndarray | None = None  # [3, units], for the input, forget and output gates
    projection: np.ndarray | None = None  # [units, width]

    @property
    def depth(self) -> int:
        return self.input_kernel.shape[0]

    @property
    def units(self) -> int:
        return self.state_kernel.shape[1] // 4


class Weights:
    """What the three kinds share. A setting that a kind lacks reads as its default here."""

    kind: ClassVar[str]  # The key in `KINDS`, and the name of one that has no other
    _TITLE: ClassVar[str]  # For messages
    _GATES: ClassVar[str]  # A letter for each block of columns, as in `gates.ORDERS`

    layers: tuple[tuple[Any, ...], ...]
    activations: tuple[Activation, ...]
    clip: float | None
    backwards: bool
    name: str
    format: str | None
    notes: tuple[str, ...]
    sources: tuple[str, ...]
    reset_after: bool = False
    cell_clip: float | None = None
    projection_clip: float | None = None
    forget_bias: float | None = None

    def __post_init__(self) -> None:
        if not self.layers or {len(layer) for layer in self.layers} not in ({1}, {2}):
            raise WeightsError(
                f"{self.name!r} needs layers that all have one direction, or all two."
            )
        if len(self.activations) != len(type(self).activations):
            raise WeightsError(f"{self.name!r} needs {len(type(self).activations)} activations.")
        depth = None
        for number, layer in enumerate(self.layers):
            for direction in layer:
                self._check_shapes(f"Layer {number} of {self.name!r}", direction, layer[0], depth)
            depth = len(layer) * layer[0].state_kernel.shape[0]

    @property
    def depth(self) -> int:
        """The width of the inputs."""
        return self.layers[0][0].depth

    @property
    def units(self) -> tuple[int, ...]:
        """The width of each layer's state. For an LSTM, that is the cell state."""
        return tuple(layer[0].units for layer in self.layers)

    @property
    def bidirectional(self) -> bool:
        return len(self.layers[0]) == 2

    @property
    def _widths(self) -> tuple[int, ...]:
        """The width of each layer's outputs in one direction: `units`, unless it projects them."""
        return tuple(layer[0].state_kernel.shape[0] for layer in self.layers)

    @property
    def _directions(self) -> list[Any]:
        return [direction for layer in self.layers for direction in layer]

    @property
    def _arrays(self) -> list[np.ndarray]:
        return [array for each in self._directions for array in each if array is not None]

    @property
    def _variant(self) -> tuple[Any, ...]:
        """The settings that all layers of a stack share."""
        clips = self.clip, self.cell_clip, self.projection_clip
        return (self.kind, self.reset_after, self.activations, *clips)

    def _has(self, part: str) -> bool:
        """Whether any layer has "peepholes", or a "projection"."""
        return any(getattr(each, part, None) is not None for each in self._directions)

    def _replace(self, **changes: Any) -> Any:
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def _map(self, change: Callable[[Any], Any]) -> Any:
        """A copy in which `change` has made each direction anew."""
        return self._replace(layers=tuple(tuple(map(change, layer)) for layer in self.layers))

    def _astype(self, dtype: Any) -> Any:
        return self._map(lambda each: each._make(a if a is None else a.astype(dtype) for a in each))

    def _check_shapes(self, place: str, direction: Any, first: Any, depth: int | None) -> None:
        shapes = [np.shape(array) for array in direction if array is not None]
        gates = len(self._GATES)
        if [len(shape) for shape in shapes[:4]] == [2, 2, 1, 1]:
            units, width = first.units, first.state_kernel.shape[0]
            columns = gates * units
            expected = [(depth or first.depth, columns), (width, columns), (columns,), (columns,)]
            if units and shapes == expected + self._further_shapes(direction, units, width):
                return
        size = f"{gates} units" if gates > 1 else "units"
        raise WeightsError(
            f"{place} has arrays of the shapes {shapes}. Those of any {self._TITLE} are [depth, "
            f"{size}], [units, {size}] and twice [{size}], where depth is the width of "
            "the layer below."
        )

    def _further_shapes(self, direction: Any, units: int, width: int) -> list[Any]:
        return []


@dataclasses.dataclass(frozen=True, eq=False)
class GRUWeights(Weights):
    """A GRU of one or more layers, with every setting that affects its outputs.

    Attributes:
        layers: For each layer, from the bottom up, its one direction, or forward then backward.
            A layer reads the outputs of the one below, both directions joined.
        reset_after: Whether the reset gate is applied after the state's projection, as in cuDNN.
        activations: The gates' and the candidate's.
        clip: The bound on all three pre-activations, or None.
        backwards: Whether a GRU of one direction reads each row from its end.
        name: Its name in the file that it came from, for `read(path, name=...)`.
        format: That file's format.
        notes: What that file does not record, and what was assumed.
        sources: The paths that it was read from, which `write` never replaces.

    Raises:
        WeightsError: If the arrays do not fit each other.
    """

    kind = "gru"
    _TITLE, _GATES = "GRU", "zrh"

    layers: tuple[tuple[Direction, ...], ...]
    reset_after: bool = True
    activations: tuple[Activation, Activation] = (SIGMOID, TANH)
    clip: float | None = None
    backwards: bool = False
    name: str = "gru"
    format: str | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class LSTMWeights(Weights):
    """An LSTM of one or more layers. The attributes not listed here are those of `GRUWeights`.

    Attributes:
        layers: Of `LSTMDirection`. A `Direction` is taken as one with only those four arrays.
        activations: The gates', the candidate's, and the cell state's on its way to the output.
        clip: The bound on all four pre-activations, peepholes included, as in ONNX. Or None.
        cell_clip: The bound on the new cell state, as in TensorFlow's LSTMCell. Or None.
        projection_clip: The bound on the projected output, or None.
        forget_bias: What the source added to the forget gate at run time, or None if that differed
            between layers. It is only a record: `input_bias` already includes it.
    """

    kind = "lstm"
    _TITLE, _GATES = "LSTM", "ifco"

    layers: tuple[tuple[LSTMDirection, ...], ...]
    activations: tuple[Activation, Activation, Activation] = (SIGMOID, TANH, TANH)
    clip: float | None = None
    cell_clip: float | None = None
    projection_clip: float | None = None
    forget_bias: float | None = 0.0
    backwards: bool = False
    name: str = "lstm"
    format: str | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        layers = tuple(tuple(LSTMDirection(*each) for each in layer) for layer in self.layers)
        object.__setattr__(self, "layers", layers)
        super().__post_init__()

    def _further_shapes(self, direction: Any, units: int, width: int) -> list[Any]:
        projects = direction.projection is not None or width != units
        return [(3, units)] * (direction.peepholes is not None) + [(units, width)] * projects


@dataclasses.dataclass(frozen=True, eq=False)
class RNNWeights(Weights):
    """A plain RNN of one or more layers, with one activation. Otherwise like `GRUWeights`."""

    kind = "rnn"
    _TITLE, _GATES = "plain RNN", "h"

    layers: tuple[tuple[Direction, ...], ...]
    activations: tuple[Activation] = (TANH,)
    clip: float | None = None
    backwards: bool = False
    name: str = "rnn"
    format: str | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()


KINDS: dict[str, Any] = {each.kind: each for each in (GRUWeights, LSTMWeights, RNNWeights)}
KINDS_BY_GATES: dict[float, Any] = {len(each._GATES): each for each in KINDS.values()}
