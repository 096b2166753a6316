"""Training speed of the same model on tfnpu's engines, `static_rnn` and Keras's layers."""

from __future__ import annotations

import itertools
import math
import statistics
import time
import warnings
from typing import Any, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from .batches import Batch
from .config import Config
from .ensemble import Ensemble
from .learner import Learner
from .model import Model, State, variable_of

# Keras warns that it passes no mask on to later layers, which need none.
warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")


class StaticRNNModel(Model):
    """Needs a graph for each shape of batch."""

    def run_encoder_layer(self, layer: int, inputs: tf.Tensor, lengths: tf.Tensor) -> Any:
        forward, backward = self._encoder[layer]
        zeros: Any = tf.zeros([inputs.shape[1], self._units])
        zeros = zeros if self._cell == "gru" else [zeros, zeros]
        outputs, *states = tf.compat.v1.nn.static_bidirectional_rnn(
            forward, backward, tf.unstack(inputs), zeros, zeros, sequence_length=lengths
        )
        return (tf.stack(outputs), *states)

    def run_decoder_layer(
        self, layer: int, inputs: tf.Tensor, state: State, lengths: tf.Tensor
    ) -> tf.Tensor:
        # No lengths, which is faster: the loss ignores what follows a row's end.
        outputs, _ = tf.compat.v1.nn.static_rnn(self._decoder[layer], tf.unstack(inputs), state)
        return tf.stack(outputs)


class KerasModel(Model):
    def run_encoder_layer(self, layer: int, inputs: tf.Tensor, lengths: tf.Tensor) -> Any:
        rows, mask = _swap(inputs), tf.sequence_mask(lengths, tf.shape(inputs)[0])
        forward, backward = self._encoder[layer]
        ahead, *ahead_state = forward(rows, mask=mask)
        behind, *behind_state = backward(rows[:, ::-1], mask=mask[:, ::-1])
        return _swap(tf.concat([ahead, behind[:, ::-1]], 2)), ahead_state, behind_state

    def run_decoder_layer(
        self, layer: int, inputs: tf.Tensor, state: State, lengths: tf.Tensor
    ) -> tf.Tensor:
        return _swap(self._decoder[layer](_swap(inputs), initial_state=state)[0])

    def _add_cell(self, name: str, depth: int) -> Any:
        arrays = super()._add_cell(name, depth).get_weights()
        kind = getattr(tf.keras.layers, self._cell.upper())
        layer = kind(self._units, return_sequences=True, return_state=True)
        layer(tf.zeros([1, 1, depth]))
        layer.set_weights(self._as_keras_gru(arrays, depth) if self._cell == "gru" else arrays)
        for key in [key for key in self.weights if key.startswith(f"{name}/")]:
            del self.weights[key]
        self.weights.update({f"{name}/{n}": variable_of(w) for n, w in enumerate(layer.weights)})
        return layer

    def _as_keras_gru(self, arrays: list[np.ndarray], depth: int) -> list[np.ndarray]:
        gates, gate_bias, from_input, from_state, input_bias, state_bias = arrays
        # Keras puts the update gate first.
        gates, gate_bias = (np.roll(part, self._units, -1) for part in (gates, gate_bias))
        biases = [np.hstack([gate_bias, input_bias]), np.hstack([0 * gate_bias, state_bias])]
        kernels = [np.hstack([gates[:depth], from_input]), np.hstack([gates[depth:], from_state])]
        return [*kernels, np.stack(biases)]


def compare(
    config: Config,
    sizes: Sequence[int],
    batches: Sequence[Batch],
    engines: Sequence[str],
    rounds: int,
) -> Iterator[str]:
    """The lines of a Markdown table. The contenders take turns on each batch."""
    source, target = sizes
    models = {f'tfnpu, `"{name}"`': Ensemble(config, source, target, name) for name in engines}
    models["`static_rnn`"] = Ensemble(config, source, target, "", StaticRNNModel)
    keras = f"`keras.layers.{config.cell.upper()}`"
    models[keras] = Ensemble(config, source, target, "", KerasModel)
    steps = {name: _step_of(model, config, batches[0]) for name, model in models.items()}

    first_pass, losses = _time_round(steps, batches)
    if not all(math.isclose(*pair, rel_tol=1e-4) for pair in itertools.combinations(losses, 2)):
        raise AssertionError(f"The models differ: their losses are {losses}.")
    times = [_time_round(steps, batches)[0] for _ in range(rounds)]
    tokens = sum(int(tf.reduce_sum(batch.target_lengths)) for batch in batches)
    yield "| Recurrent layers on | Tokens a second | Against Keras | First pass, with tracing |"
    yield "| --- | --- | --- | --- |"
    for name in steps:
        speed = tokens / statistics.median(seconds[name] for seconds in times)
        ratio = statistics.median(seconds[keras] / seconds[name] for seconds in times)
        yield f"| {name} | {speed:.0f} | {ratio:.2f}x | {first_pass[name]:.0f} s |"


def _step_of(model: Ensemble, config: Config, example: Batch) -> Any:
    learner = Learner(model, config, tf.distribute.get_strategy())
    any_length = Batch(*(tf.TensorSpec([len(p), None][: p.shape.rank], p.dtype) for p in example))
    return tf.function(
        # A rate of 0 costs the same, and keeps the models equal.
        lambda batch: learner.step(batch, tf.constant(1), tf.constant(0.0)),
        input_signature=None if isinstance(model.members[0], StaticRNNModel) else [any_length],
        autograph=False,
    )


def _time_round(
    steps: Mapping[str, Any], batches: Sequence[Batch]
) -> tuple[dict[str, float], list[float]]:
    seconds, losses = dict.fromkeys(steps, 0.0), dict.fromkeys(steps, 0.0)
    for batch in batches:
        for name, step in steps.items():
            started = time.perf_counter()
            losses[name] += float(step(batch))
            seconds[name] += time.perf_counter() - started
    return seconds, list(losses.values())


def _swap(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, 2])
