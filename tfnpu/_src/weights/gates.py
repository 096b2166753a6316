"""The order in which each format keeps its gates, and the forget bias that some add later."""

from __future__ import annotations

from typing import Any, TypeVar

import numpy as np

from .model import Direction, LSTMWeights, Weights

# A GRU has z (update), r (reset) and h (candidate). An LSTM has i (input), f (forget), o (output)
# and c (candidate), which TensorFlow calls j and PyTorch g. The neutral types use Keras's orders.
ORDERS = {
    "ascend": {"gru": "zrh", "lstm": "icfo"},
    "cudnn": {"gru": "rzh", "lstm": "ifco", "rnn": "h"},
    "keras": {"gru": "zrh", "lstm": "ifco", "rnn": "h"},
    "onnx": {"gru": "zrh", "lstm": "iofc", "rnn": "h"},
    "openvino": {"gru": "zrh", "lstm": "fico", "rnn": "h"},
    "pytorch": {"gru": "rzh", "lstm": "ifco", "rnn": "h"},
    "tensorflow": {"gru": "rzh", "lstm": "icfo", "rnn": "h"},
}
ONNX_PEEPHOLES = [0, 2, 1]  # It has i, o, f. These indices convert in either direction.

AnyWeights = TypeVar("AnyWeights", bound=Weights)


def from_order(stored: AnyWeights, order: str) -> AnyWeights:
    """Put right the weights that a reader has built from a file's columns as they stand.

    `order` is a format's name, or the gates' letters.
    """
    letters = _letters(stored, order)
    return stored._replace(layers=_reordered(stored, letters, stored._GATES))


def in_order(weights: Weights, order: str) -> tuple[tuple[Any, ...], ...]:
    """The layers, with their columns as a writer needs them. `order` is as in `from_order`."""
    return _reordered(weights, weights._GATES, _letters(weights, order))


def reorder(direction: Any, source: str, target: str) -> Any:
    """One direction, with its blocks of columns moved from one order of letters to another."""

    def moved(array: np.ndarray) -> np.ndarray:
        blocks = dict(zip(source, np.split(array, len(source), axis=-1)))
        return np.concatenate([blocks[letter] for letter in target], axis=-1)

    if source == target:
        return direction
    return type(direction)(*map(moved, direction[:4]), *direction[4:])


def from_fused(kernel: np.ndarray, bias: np.ndarray, width: int) -> Direction:
    """From one bias, and one kernel whose last `width` rows are the state's."""
    return Direction(kernel[:-width], kernel[-width:], bias, np.zeros_like(bias))


def to_fused(direction: Any) -> list[np.ndarray]:
    return [np.concatenate(direction[:2]), direction.input_bias + direction.state_bias]


def add_forget_bias(lstm: LSTMWeights, amount: float) -> LSTMWeights:
    """Add `amount` to each forget gate's input bias, and record it. Call it in the neutral order.

    A reader adds what the source's cell adds at run time. A writer adds the negative of what the
    target's cell will add. float16 becomes float32.
    """

    def shifted(direction: Any) -> Any:
        bias = direction.input_bias.copy()
        np.split(bias, 4)[lstm._GATES.index("f")] += amount
        return direction._replace(input_bias=bias)

    if amount and any(array.dtype == np.float16 for array in lstm._arrays):
        lstm = lstm._astype(np.float32)  # A sum in float16 would round visibly.
    return lstm._map(shifted)._replace(forget_bias=amount)


def scale_gates(rnn: AnyWeights, factor: float) -> AnyWeights:
    """Multiply what goes into each gate's activation, but not the candidate's, by `factor`."""

    def scaled(direction: Any) -> Any:
        by_block = [1 if letter in "hc" else factor for letter in rnn._GATES]
        columns = np.repeat(by_block, direction.units)
        factors = [columns] * 4 + [factor, 1]  # The peepholes feed only gates.
        return direction._make(
            array if array is None else (array * by).astype(np.promote_types(array.dtype, "f4"))
            for array, by in zip(direction, factors)
        )

    return rnn._map(scaled)


def _letters(weights: Weights, order: str) -> str:
    return ORDERS[order][weights.kind] if order in ORDERS else order


def _reordered(weights: Weights, source: str, target: str) -> tuple[tuple[Any, ...], ...]:
    return tuple(tuple(reorder(each, source, target) for each in layer) for layer in weights.layers)
