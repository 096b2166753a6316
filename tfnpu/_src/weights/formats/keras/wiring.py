"""Decides which recurrent layers of a model are one stack, and notes what a stack leaves out.

A stack passes only the output sequence from one layer to the next, and all its layers skip the
same steps. Layers that the model connects in any other way must be listed apart.
"""

from __future__ import annotations

import collections
from typing import Any, Iterator, Sequence

from .calls import arguments_of, tensors_in

# Any other argument, such as `lengths` or `constants`, must be the same for the whole stack.
_MAY_DIFFER = {"inputs", "initial_state", "mask", "training"}

MASK_NOTE = (
    "The model uses a mask, and the file does not record whether the upper layers received it: "
    "some releases of Keras 3 drop it after a recurrent layer, or when one has an initial state. "
    "In this stack every layer skips masked steps. To mask only some, run the layers one by one."
)


def name_of(layer: Any) -> str:
    return layer.get("name") or layer["config"].get("name")


def uses_masks(config: Any) -> bool:
    """Whether a standard layer anywhere in a config makes a mask, or a call is given one."""
    if isinstance(config, dict):
        if config.get("class_name") == "Masking" or config.get("mask_zero") or config.get("mask"):
            return True
        config = list(config.values())
    return isinstance(config, list) and any(map(uses_masks, config))


class Wiring:
    """How the layers of one Sequential or functional model call each other.

    Args:
        config: The model's. A nested model is a single layer here.
        masked: Whether a mask may reach the layers without being passed as an argument.
    """

    def __init__(self, config: Any, sequential: bool, keras_3: bool, masked: bool) -> None:
        self._keras_3, self._masked = keras_3, masked
        self._layers = {name_of(layer): layer for layer in config["layers"]}
        self._calls: dict[str, list[Any]] = collections.defaultdict(list)
        below = ""
        for layer in config["layers"]:
            # A Sequential records no calls, so write them as Keras 2 would.
            calls = [[[below, 0, 0]]] if sequential else layer["inbound_nodes"]
            below = name_of(layer)
            self._calls[below] += calls
        outputs = [] if sequential else config["output_layers"]
        self._readers = collections.Counter(
            tensor for use in (*self._calls.values(), outputs) for tensor in tensors_in(use)
        )

    def source_of(self, name: str) -> str | None:
        """The layer whose output sequence is the input of `name`, and of nothing else."""
        if len(self._calls[name]) != 1:
            return None
        inputs = list(tensors_in(self._arguments(name, self._calls[name][0]).get("inputs")))
        if len(inputs) != 1 or inputs[0].output != 0 or self._readers[inputs[0]] != 1:
            return None
        return inputs[0].layer if len(self._calls[inputs[0].layer]) == 1 else None

    def continues(self, stack: Sequence[str], name: str) -> bool:
        """Whether `name`, whose `source_of` is the top of `stack`, can be the next layer in it."""
        top, upper = self._settings(stack[-1]), self._settings(name)
        if not top.get("return_sequences"):
            return False
        if any(bool(top.get(key)) != bool(upper.get(key)) for key in ("time_major", "stateful")):
            return False
        bottom, passed = (self._arguments(each, self._calls[each][0]) for each in (stack[0], name))
        return (
            all(bottom.get(key) == passed.get(key) for key in {*bottom, *passed} - _MAY_DIFFER)
            and self._same_mask(bottom, passed)
            and self._upstream(passed.get("initial_state")).isdisjoint(stack)
        )

    def may_lose_mask(self, name: str) -> bool:
        """Whether `name` relies on a mask from the layer below, which Keras 3 may not pass on."""
        mask = self._arguments(name, self._calls[name][0]).get("mask")
        return self._keras_3 and self._masked and mask is None

    def call_notes(self, name: str, full_name: str) -> Iterator[str]:
        """Notes for every RNN inside the layer or nested model `name`."""
        if len(self._calls[name]) > 1:
            yield (
                f"The model calls {full_name!r} {len(self._calls[name])} times, with the same "
                "weights. These weights describe one call."
            )

    def state_notes(self, name: str, full_name: str) -> Iterator[str]:
        """Notes on a recurrent layer that does not start from zeros."""
        if self._settings(name).get("stateful"):
            yield (
                f"{full_name!r} is stateful: it starts each batch from the last state of the "
                "batch before. Pass that state in yourself."
            )
        states = [self._arguments(name, call).get("initial_state") for call in self._calls[name]]
        if any(state is not None for state in states):
            layers = dict.fromkeys(repr(tensor.layer) for tensor in tensors_in(states))
            yield (
                f"{full_name!r} takes its initial state from {', '.join(layers) or 'a constant'}. "
                "That state is not part of the weights: pass it in yourself."
            )

    def _settings(self, name: str) -> Any:
        """A recurrent layer's config, or that of the layer inside a Bidirectional."""
        layer = self._layers[name]
        return layer["config"].get("layer", layer)["config"]

    def _arguments(self, name: str, call: Any) -> dict[str, Any]:
        return arguments_of(call, self._layers[name]["config"].get("num_constants") or 0)

    def _same_mask(self, bottom: dict[str, Any], upper: dict[str, Any]) -> bool:
        if upper.get("mask") is not None:
            return bool(upper["mask"] == bottom.get("mask"))
        # Keras 2 takes `mask=None` to switch the mask off. Keras 3 takes it for the default.
        return self._keras_3 or "mask" not in upper or not self._masked

    def _upstream(self, value: Any) -> set[str]:
        """All the layers that the tensors in `value` are computed from."""
        found: set[str] = set()
        pending = list(tensors_in(value))
        while pending:
            tensor = pending.pop()
            if tensor.layer not in found:
                found.add(tensor.layer)
                pending += tensors_in(self._calls[tensor.layer])
        return found
