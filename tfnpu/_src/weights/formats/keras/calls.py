"""The arguments that a model's config records for each call of a layer, in Keras 2 and 3."""

from __future__ import annotations

from typing import Any, Iterator, NamedTuple

# The parameters of `call`, in order, in Keras 3's recurrent layers and in tfnpu.GRU.
_POSITIONS = ("inputs", "initial_state", "mask", "training", "lengths", "mask")
_SYNONYMS = {"sequences": "inputs", "sequences_mask": "mask", "inputs_mask": "mask"}


class Tensor(NamedTuple):
    """One of the outputs of a layer."""

    layer: str
    output: int


def tensors_in(value: Any) -> Iterator[Tensor]:
    """Every tensor in a part of a config. Each Keras writes one as `[layer, call, output]`."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        if _is_tensor(value):
            yield Tensor(value[0], value[2])
        for item in value:
            yield from tensors_in(item)


def arguments_of(call: Any, num_constants: int) -> dict[str, Any]:
    """The arguments of one call of a recurrent layer, by name, however they were passed."""
    if isinstance(call, dict):  # Keras 3
        passed = [*zip(_POSITIONS, call["args"]), *call["kwargs"].items()]
    else:
        # Keras 2 lists the sequence, then the states, then the constants. Each entry repeats the
        # keyword arguments as its fourth item.
        first, *rest = [call] if _is_tensor(call) else call
        rest = [entry[:3] for entry in rest]
        num_states = len(rest) - num_constants
        passed = [
            ("inputs", first[:3]),
            ("initial_state", rest[:num_states] or None),
            ("constants", rest[num_states:] or None),
            *(first[3].items() if len(first) > 3 else ()),
        ]
    arguments: dict[str, Any] = {}
    for name, value in passed:
        name = _SYNONYMS.get(name, name)
        if arguments.get(name) is None:
            arguments[name] = value
    return arguments


def _is_tensor(value: list[Any]) -> bool:
    return [type(item) for item in value[:3]] == [str, int, int]
