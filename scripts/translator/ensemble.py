"""Models that learn side by side and translate together. A single model is an ensemble of one."""

from __future__ import annotations

import tensorflow as tf

from .batches import Batch
from .config import Config
from .dropout import Dropout
from .model import Memory, Model, State


class Ensemble:
    """It has a model's methods. Its members see the same batches, from their own random start.

    Attributes:
        weights: Every member's variables. The first one's names have no prefix.
    """

    def __init__(
        self,
        config: Config,
        source_size: int,
        target_size: int,
        engine: str,
        kind: type[Model] = Model,
    ) -> None:
        self.members = [
            kind(config, source_size, target_size, engine, n) for n in range(config.ensemble)
        ]
        self.weights = {
            f"member_{n}/{name}" if n else name: weight
            for n, member in enumerate(self.members)
            for name, weight in member.weights.items()
        }

    def loss(
        self, batch: Batch, label_smoothing: float, dropout: Dropout, dtype: str = "float32"
    ) -> tf.Tensor:
        """The mean of their own losses, so that none learns to lean on another."""
        return _mean([each.loss(batch, label_smoothing, dropout, dtype) for each in self.members])

    def attention(self, batch: Batch) -> tf.Tensor:
        """[B, T, S], when the target is known."""
        return _mean([member.force(batch)[1] for member in self.members])

    def encode(
        self, source: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[list[Memory], list[list[State]]]:
        """Each member's memory and first states."""
        memories, states = zip(*(member.encode(source, lengths) for member in self.members))
        return list(memories), list(states)

    def step(
        self, memories: list[Memory], previous: tf.Tensor, states: list[list[State]]
    ) -> tuple[tf.Tensor, list[list[State]]]:
        """As `Model.step`, but with log probabilities, from the mean of the members' logits."""
        parts = zip(self.members, memories, states)
        logits, new_states = zip(*(each.step(memory, previous, own) for each, memory, own in parts))
        return tf.nn.log_softmax(_mean(list(logits))), list(new_states)


def _mean(values: list[tf.Tensor]) -> tf.Tensor:
    return tf.add_n(values) / len(values)
