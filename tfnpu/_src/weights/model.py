"""The framework-neutral form of a GRU, which every format is read into and written from."""

from __future__ import annotations

import dataclasses
from fractions import Fraction
from typing import NamedTuple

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


SIGMOID, TANH = Activation("sigmoid"), Activation("tanh")


class Direction(NamedTuple):
    """One layer's weights in one direction. Columns are in the order update, reset, candidate."""

    input_kernel: np.ndarray  # [depth, 3 units]
    state_kernel: np.ndarray  # [units, 3 units]
    input_bias: np.ndarray  # [3 units]
    state_bias: np.ndarray  # [3 units]

    @property
    def depth(self) -> int:
        return self.input_kernel.shape[0]

    @property
    def units(self) -> int:
        return self.state_kernel.shape[0]

    def _swap_gates(self) -> Direction:
        """Convert to or from the order reset, update, candidate."""
        parts = (np.split(array, 3, axis=-1) for array in self)
        return Direction(*(np.concatenate([b, a, c], axis=-1) for a, b, c in parts))


@dataclasses.dataclass(frozen=True, eq=False)
class GRUWeights:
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

    layers: tuple[tuple[Direction, ...], ...]
    reset_after: bool = True
    activations: tuple[Activation, Activation] = (SIGMOID, TANH)
    clip: float | None = None
    backwards: bool = False
    name: str = "gru"
    format: str | None = None
    notes: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.layers or {len(layer) for layer in self.layers} not in ({1}, {2}):
            raise WeightsError(
                f"{self.name!r} needs layers that all have one direction, or all two."
            )
        depth = None
        for number, layer in enumerate(self.layers):
            for direction in layer:
                _check_shapes(f"Layer {number} of {self.name!r}", direction, layer[0], depth)
            depth = len(layer) * layer[0].units

    @property
    def depth(self) -> int:
        """The width of the inputs."""
        return self.layers[0][0].depth

    @property
    def units(self) -> tuple[int, ...]:
        """The width of each layer's state."""
        return tuple(layer[0].units for layer in self.layers)

    @property
    def bidirectional(self) -> bool:
        return len(self.layers[0]) == 2

    def _require_plain(self, target: str, reset_after: bool | None = None) -> None:
        """Raise unless this GRU uses sigmoid and tanh with no clip, which is all `target` has.

        Pass `reset_after` if the target also supports only one reset form.
        """
        if reset_after is not None and reset_after != self.reset_after:
            forms = {True: "after", False: "before"}
            raise WeightsError(
                f"{self.name!r} applies its reset gate {forms[self.reset_after]} the state's "
                f"projection, and {target} applies it {forms[reset_after]}. No weights turn one "
                "into the other. Keras and ONNX hold both."
            )
        if self.activations != (SIGMOID, TANH) or self.clip is not None:
            gate, candidate = self.activations
            clip = "" if self.clip is None else f", clipped at {self.clip:g}"
            raise WeightsError(
                f"{self.name!r} uses {gate} and {candidate}{clip}, but {target} has only sigmoid "
                "and tanh, with no clip. ONNX holds both."
            )


def _check_shapes(place: str, direction: Direction, first: Direction, depth: int | None) -> None:
    shapes = [np.shape(array) for array in direction]
    if [len(shape) for shape in shapes] == [2, 2, 1, 1]:
        units = first.units
        width = 3 * units
        expected = [(depth or first.depth, width), (units, width), (width,), (width,)]
        if units and shapes == expected:
            return
    raise WeightsError(
        f"{place} has arrays of the shapes {shapes}. A GRU's are [depth, 3 units], "
        "[units, 3 units] and twice [3 units], where depth is the width of the layer below."
    )
