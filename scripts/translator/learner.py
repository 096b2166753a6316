"""One training step, on any number of devices."""

from __future__ import annotations

import tensorflow as tf

from .batches import Batch
from .config import Config
from .dropout import StepDropout
from .ensemble import Ensemble

_BETAS = (0.9, 0.98)
_EPSILON = 1e-8


class Learner:
    """Adam on a model. Make both in the strategy's scope.

    Attributes:
        state: The weights and Adam's moments, under the names that they have in a checkpoint.
    """

    def __init__(
        self,
        model: Ensemble,
        config: Config,
        strategy: tf.distribute.Strategy,
        precision: str = "float32",
    ) -> None:
        self._model, self._config, self._strategy = model, config, strategy
        self._precision = precision
        moments = {
            f"adam/{moment}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for name, weight in model.weights.items()
            for moment in ("mean", "square")
        }
        self.state = {**model.weights, **moments}

    def step(self, batch: Batch, number: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        """Learn from the global batch of step `number`, counted from 1. Returns its summed loss."""
        losses = self._strategy.run(self._step_on_replica, args=(batch, number, rate))
        return self._strategy.experimental_local_results(losses)[0]

    def _step_on_replica(self, batch: Batch, number: tf.Tensor, rate: tf.Tensor) -> tf.Tensor:
        config, weights = self._config, self._model.weights
        replica = tf.distribute.get_replica_context()
        index = tf.cast(replica.replica_id_in_sync_group, tf.int32)
        share = Batch(*(_share_of(part, index, replica.num_replicas_in_sync) for part in batch))
        with tf.GradientTape() as tape:
            dropout = StepDropout(config, number, index)
            loss = self._model.loss(share, config.label_smoothing, dropout, self._precision)
            objective = loss / config.batch_size
        gradients = map(tf.convert_to_tensor, tape.gradient(objective, list(weights.values())))
        loss, *summed = replica.all_reduce("sum", [loss, *gradients])
        clipped, _ = tf.clip_by_global_norm(summed, config.clip_norm)

        # The fused op, because Keras 3's Adam takes a dozen passes over each weight.
        powers = [beta ** tf.cast(number, tf.float32) for beta in _BETAS]
        for name, gradient in zip(weights, clipped):
            if config.weight_decay and name.endswith("kernel"):
                # Adam's steps add up like a random walk, until large kernels saturate the cells.
                tf.raw_ops.ResourceApplyGradientDescent(
                    var=weights[name].handle, alpha=rate * config.weight_decay, delta=weights[name]
                )
            tf.raw_ops.ResourceApplyAdam(
                var=weights[name].handle,
                m=self.state[f"adam/mean/{name}"].handle,
                v=self.state[f"adam/square/{name}"].handle,
                beta1_power=powers[0],
                beta2_power=powers[1],
                lr=rate,
                beta1=_BETAS[0],
                beta2=_BETAS[1],
                epsilon=_EPSILON,
                grad=gradient,
            )
        return loss


def _share_of(rows: tf.Tensor, replica: tf.Tensor, replicas: int) -> tf.Tensor:
    """Every replica reads the whole batch, so the batches do not depend on their number."""
    return tf.gather(rows, tf.range(rows.shape[0] // replicas) * replicas + replica)
