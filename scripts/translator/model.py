"""A bidirectional GRU encoder, and a GRU decoder followed by attention.

Shapes: B rows, S source tokens, T target tokens, H units, V target vocabulary. Token ids are
batch-major and the GRUs time-major.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np
import tensorflow as tf

import tfnpu

from .batches import Batch
from .config import Config
from .vocabulary import START

Dropout = Callable[[tf.Tensor], tf.Tensor]

_IGNORED = -1e4  # A score that softmax turns into 0, and that an NPU's float16 can hold.
_CELL_WEIGHTS = (
    "gate_kernel",
    "gate_bias",
    "input_kernel",
    "state_kernel",
    "input_bias",
    "state_bias",
)


class Memory(NamedTuple):
    """The encoded source, as attention reads it."""

    keys: tf.Tensor  # [B, S, H]
    values: tf.Tensor  # [B, S, 2H]
    padding: tf.Tensor  # [B, 1, S], added to the scores


def no_dropout(values: tf.Tensor) -> tf.Tensor:
    return values


def variable_of(weight: Any) -> tf.Variable:
    """The variable behind a Keras weight, which Keras 3 wraps."""
    return weight if isinstance(weight, tf.Variable) else weight.value


class Model:
    """The translator's weights and arithmetic.

    Attributes:
        weights: Every variable, under the name that it has in a checkpoint.
    """

    def __init__(self, config: Config, source_size: int, target_size: int, engine: str) -> None:
        units, layers = config.num_units, range(config.num_layers)
        self.weights: dict[str, tf.Variable] = {}
        self._engine = engine
        self._units = units
        self._random = np.random.RandomState(config.seed)  # The same on every TensorFlow.

        for side, size in (("source", source_size), ("target", target_size)):
            self._add(f"{side}_embedding", self._random.normal(0, units**-0.5, [size, units]))
        self._encoder = [
            [
                self._add_cell(f"encoder_{n}_{way}", 2 * units if n else units)
                for way in ("fw", "bw")
            ]
            for n in layers
        ]
        self._decoder = [self._add_cell(f"decoder_{n}", units) for n in layers]
        self._add_dense("bridge", 2 * units, len(layers) * units)
        self._add_kernel("keys", 2 * units, units)  # Softmax would cancel a bias.
        self._add_dense("readout", 3 * units, units)
        self._add("output_bias", np.zeros(target_size))

    def loss(self, batch: Batch, label_smoothing: float, dropout: Dropout) -> tf.Tensor:
        """The cross entropy, summed over the batch's target tokens."""
        logits, _ = self.force(batch, dropout)
        size = logits.shape[-1]
        spread = label_smoothing / size
        labels = tf.one_hot(tf.reshape(batch.target, [-1]), size, 1 - spread * (size - 1), spread)
        losses = tf.nn.softmax_cross_entropy_with_logits(labels, logits)
        real = tf.sequence_mask(batch.target_lengths, tf.shape(batch.target)[1], tf.float32)
        return tf.reduce_sum(losses * tf.reshape(real, [-1]))

    def force(self, batch: Batch, dropout: Dropout = no_dropout) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits [B T, V] and the attention [B, T, S] when the target is known."""
        memory, states = self.encode(batch.source, batch.source_lengths, dropout)
        starts = tf.fill([tf.shape(batch.target)[0], 1], START)
        previous = tf.concat([starts, batch.target[:, :-1]], 1)
        outputs = self._embed("target", tf.transpose(previous))  # [T, B, H]
        for layer, state in enumerate(states):
            outputs = self.run_decoder_layer(layer, dropout(outputs), state, batch.target_lengths)
        return self._predict(tf.transpose(outputs, [1, 0, 2]), memory, dropout)

    def encode(
        self, source: tf.Tensor, lengths: tf.Tensor, dropout: Dropout = no_dropout
    ) -> tuple[Memory, list[tf.Tensor]]:
        """The memory, and each decoder layer's first state [B, H]."""
        outputs = self._embed("source", tf.transpose(source))  # [S, B, H]
        for layer in range(len(self._encoder)):
            outputs, *last_states = self.run_encoder_layer(layer, dropout(outputs), lengths)
        values = dropout(tf.transpose(outputs, [1, 0, 2]))
        padding = _IGNORED * (1 - tf.sequence_mask(lengths, tf.shape(source)[1], tf.float32))
        states = tf.tanh(self._dense("bridge", tf.concat(last_states, 1)))
        keys = tf.tensordot(values, self.weights["keys/kernel"], 1)
        return Memory(keys, values, padding[:, None]), tf.split(states, len(self._decoder), axis=1)

    def step(
        self, memory: Memory, previous: tf.Tensor, states: list[tf.Tensor]
    ) -> tuple[tf.Tensor, list[tf.Tensor]]:
        """Advance K hypotheses a row: tokens [B, K] and states [B K, H] give log odds [B K, V]."""
        outputs, new_states = self._embed("target", tf.reshape(previous, [-1])), []
        for cell, state in zip(self._decoder, states):
            outputs, state = cell(outputs, state)
            new_states.append(state)
        queries = tf.reshape(outputs, [tf.shape(previous)[0], -1, self._units])
        logits, _ = self._predict(queries, memory, no_dropout)
        return tf.nn.log_softmax(logits), new_states

    def run_encoder_layer(
        self, layer: int, inputs: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """The outputs [S, B, 2H] and both directions' last states."""
        forward, backward = self._encoder[layer]
        return tfnpu.npu_bidirectional_dynamic_rnn(
            forward,
            backward,
            inputs,
            dtype=tf.float32,
            sequence_length=lengths,
            engine=self._engine,
        )

    def run_decoder_layer(
        self, layer: int, inputs: tf.Tensor, state: tf.Tensor, lengths: tf.Tensor
    ) -> tf.Tensor:
        """The outputs [T, B, H]."""
        outputs, _ = tfnpu.npu_dynamic_rnn(
            self._decoder[layer], inputs, state, sequence_length=lengths, engine=self._engine
        )
        return outputs

    def _predict(
        self, queries: tf.Tensor, memory: Memory, dropout: Dropout
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Attention does not feed the decoder, so all steps attend in one product.
        scores = tf.matmul(queries * self._units**-0.5, memory.keys, transpose_b=True)
        attention = tf.nn.softmax(scores + memory.padding)  # [B, T, S]
        context = tf.matmul(attention, memory.values)  # [B, T, 2H]
        readout = self._dense("readout", tf.concat([queries, context], 2))
        # Normalised, where a tanh would have to saturate to make the logits large.
        readout *= tf.math.rsqrt(tf.reduce_mean(tf.square(readout), 2, keepdims=True) + 1e-4)
        rows = tf.reshape(dropout(readout), [-1, self._units])
        logits = tf.matmul(rows, self.weights["target_embedding"], transpose_b=True)
        return tf.nn.bias_add(logits, self.weights["output_bias"]), attention

    def _embed(self, side: str, ids: tf.Tensor) -> tf.Tensor:
        # The output layer wants them small. Scaled to a variance of 1, they saturate the GRUs.
        return tf.gather(self.weights[f"{side}_embedding"], ids) * self._units**0.25

    def _dense(self, name: str, inputs: tf.Tensor) -> tf.Tensor:
        product = tf.tensordot(inputs, self.weights[f"{name}/kernel"], 1)
        return tf.nn.bias_add(product, self.weights[f"{name}/bias"])

    def _add(self, name: str, value: np.ndarray) -> None:
        self.weights[name] = tf.Variable(value.astype(np.float32), name=name)

    def _add_kernel(self, name: str, depth: int, width: int) -> None:
        limit = (6 / (depth + width)) ** 0.5
        self._add(f"{name}/kernel", self._random.uniform(-limit, limit, [depth, width]))

    def _add_dense(self, name: str, depth: int, width: int) -> None:
        self._add_kernel(name, depth, width)
        self._add(f"{name}/bias", np.zeros(width))

    def _add_cell(self, name: str, depth: int) -> tfnpu.CudnnCompatibleGRUCell:
        cell = tfnpu.CudnnCompatibleGRUCell(self._units, name=name)
        cell(tf.zeros([1, depth]), cell.zero_state(1, tf.float32))
        limit = self._units**-0.5
        for part, weight in zip(_CELL_WEIGHTS, cell.weights):
            variable = variable_of(weight)
            variable.assign(self._random.uniform(-limit, limit, variable.shape).astype(np.float32))
            self.weights[f"{name}/{part}"] = variable
        return cell
