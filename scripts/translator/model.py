"""A bidirectional encoder, and a decoder with attention, of GRUs or LSTMs.

Shapes: B rows, S source tokens, T target tokens, H units, V target vocabulary. Token ids are
batch-major and the recurrent layers time-major.
"""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import numpy as np
import tensorflow as tf

import tfnpu

from . import output_layer
from .batches import Batch
from .config import Config
from .dropout import NO_DROPOUT, Dropout
from .vocabulary import START

State = Any  # A GRU's [B, H], or an LSTM's list of two

_IGNORED = -1e4  # A score that softmax turns into 0, and that an NPU's float16 can hold.
_CELL_WEIGHTS = {
    "gru": ("gate_kernel", "gate_bias", "input_kernel", "state_kernel", "input_bias", "state_bias"),
    "lstm": ("input_kernel", "state_kernel", "bias"),
}


class Memory(NamedTuple):
    """The encoded source, as attention reads it."""

    values: tf.Tensor  # [B, S, 2H]
    padding: tf.Tensor  # [B, 1, S], added to the scores


def variable_of(weight: Any) -> tf.Variable:
    """The variable behind a Keras weight, which Keras 3 wraps."""
    return weight if isinstance(weight, tf.Variable) else weight.value


class Model:
    """The translator's weights and arithmetic.

    Attributes:
        weights: Every variable, under the name that it has in a checkpoint.
    """

    def __init__(
        self, config: Config, source_size: int, target_size: int, engine: str, member: int = 0
    ) -> None:
        units, layers = config.num_units, range(config.num_layers)
        self.weights: dict[str, tf.Variable] = {}
        self._engine = engine
        self._units, self._cell, self._lower_layers = units, config.cell, config.num_layers
        # NumPy's draws are the same on every TensorFlow.
        self._random = np.random.RandomState([config.seed, member] if member else config.seed)

        for side, size in (("source", source_size), ("target", target_size)):
            self._add(f"{side}_embedding", self._random.normal(0, units**-0.5, [size, units]))
        self._encoder = [
            [
                self._add_cell(f"encoder_{n}_{way}", 2 * units if n else units)
                for way in ("fw", "bw")
            ]
            for n in layers
        ]
        decoder_layers = range(config.num_layers + config.feeding_layers)
        self._decoder = [self._add_cell(f"decoder_{n}", units) for n in decoder_layers]
        self._add_dense("bridge", 2 * units, len(decoder_layers) * units)
        for suffix in map(_suffix, range(1 + config.feeding_layers)):
            self._add_kernel(f"keys{suffix}", 2 * units, units)  # Softmax would cancel a bias.
            self._add_dense(f"readout{suffix}", 3 * units, units)
        self._add("output_bias", np.zeros(target_size))

    def loss(
        self, batch: Batch, label_smoothing: float, dropout: Dropout, dtype: str = "float32"
    ) -> tf.Tensor:
        """The cross entropy, summed over the target tokens. `dtype` is for the large products."""
        rows, _ = self._force(batch, dropout, dtype)
        labels = tf.reshape(batch.target, [-1])
        losses = output_layer.cross_entropy(
            rows, *self._output_weights, labels, label_smoothing, dtype
        )
        real = tf.sequence_mask(batch.target_lengths, tf.shape(batch.target)[1], tf.float32)
        return tf.reduce_sum(losses * tf.reshape(real, [-1]))

    def force(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """The logits [B T, V] and the last attention [B, T, S] when the target is known."""
        rows, attention = self._force(batch, NO_DROPOUT)
        return output_layer.logits_of(rows, *self._output_weights), attention

    def encode(
        self, source: tf.Tensor, lengths: tf.Tensor, dropout: Dropout = NO_DROPOUT
    ) -> tuple[Memory, list[State]]:
        """The memory, and each decoder layer's first state."""
        outputs = dropout.words(self._embed("source", tf.transpose(source)))  # [S, B, H]
        for layer in range(len(self._encoder)):
            outputs, *last_states = self.run_encoder_layer(layer, dropout.values(outputs), lengths)
        values = dropout.values(_swap(outputs))
        padding = _IGNORED * (1 - tf.sequence_mask(lengths, tf.shape(source)[1], tf.float32))
        summary = tf.concat([tf.nest.flatten(state)[0] for state in last_states], 1)
        states = tf.split(tf.tanh(self._dense("bridge", summary)), len(self._decoder), axis=1)
        if self._cell == "lstm":
            states = [[state, state] for state in states]
        return Memory(values, padding[:, None]), states

    def step(
        self, memory: Memory, previous: tf.Tensor, states: list[State]
    ) -> tuple[tf.Tensor, list[State]]:
        """Advance K hypotheses a row: tokens [B, K] and states [B K, H] give logits [B K, V]."""
        new_states = []

        def run_layer(layer: int, inputs: tf.Tensor) -> tf.Tensor:
            rows = tf.reshape(inputs, [-1, self._units])
            outputs, state = self._decoder[layer](rows, states[layer])
            new_states.append(tf.nest.pack_sequence_as(states[layer], tf.nest.flatten(state)))
            return tf.reshape(outputs, [tf.shape(previous)[0], -1, self._units])

        rows, _ = self._decode(previous, memory, run_layer, NO_DROPOUT)
        return output_layer.logits_of(rows, *self._output_weights), new_states

    def run_encoder_layer(
        self, layer: int, inputs: tf.Tensor, lengths: tf.Tensor
    ) -> tuple[tf.Tensor, State, State]:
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
        self, layer: int, inputs: tf.Tensor, state: State, lengths: tf.Tensor
    ) -> tf.Tensor:
        """The outputs [T, B, H]."""
        outputs, _ = tfnpu.npu_dynamic_rnn(
            self._decoder[layer], inputs, state, sequence_length=lengths, engine=self._engine
        )
        return outputs

    @property
    def _output_weights(self) -> tuple[tf.Variable, tf.Variable]:
        return self.weights["target_embedding"], self.weights["output_bias"]

    def _force(
        self, batch: Batch, dropout: Dropout, dtype: str = "float32"
    ) -> tuple[tf.Tensor, tf.Tensor]:
        memory, states = self.encode(batch.source, batch.source_lengths, dropout)
        starts = tf.fill([tf.shape(batch.target)[0], 1], START)

        def run_layer(layer: int, inputs: tf.Tensor) -> tf.Tensor:
            lengths = batch.target_lengths
            return _swap(self.run_decoder_layer(layer, _swap(inputs), states[layer], lengths))

        return self._decode(
            tf.concat([starts, batch.target[:, :-1]], 1), memory, run_layer, dropout, dtype
        )

    def _decode(
        self,
        previous: tf.Tensor,
        memory: Memory,
        run_layer: Callable[[int, tf.Tensor], tf.Tensor],
        dropout: Dropout,
        dtype: str = "float32",
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The output layer's inputs [B T, H], and the last attention.

        Attention feeds only the layers above it. So a layer runs all steps in one call of a fast
        engine, and all steps attend in one product.
        """
        outputs = dropout.words(self._embed("target", previous))  # [B, T, H]
        for layer in range(self._lower_layers):
            outputs = run_layer(layer, dropout.values(outputs))
        readout, attention = self._attend(0, outputs, memory, dtype)
        for number, layer in enumerate(range(self._lower_layers, len(self._decoder)), 1):
            outputs = run_layer(layer, dropout.values(_normalised(readout)))
            further, attention = self._attend(number, outputs, memory, dtype)
            readout += further
        return tf.reshape(dropout.values(_normalised(readout)), [-1, self._units]), attention

    def _attend(
        self, number: int, queries: tf.Tensor, memory: Memory, dtype: str
    ) -> tuple[tf.Tensor, tf.Tensor]:
        # Applied to the queries, the keys' kernel meets none of the source's padding.
        keys = tf.transpose(tf.cast(self.weights[f"keys{_suffix(number)}/kernel"], dtype))
        wanted = _product(queries, keys, dtype)  # [B, T, 2H]
        scores = tf.matmul(wanted, memory.values, transpose_b=True) * self._units**-0.5
        attention = tf.nn.softmax(scores + memory.padding)  # [B, T, S]
        context = tf.matmul(attention, memory.values)  # [B, T, 2H]
        both = tf.concat([queries, context], 2)
        return self._dense(f"readout{_suffix(number)}", both, dtype), attention

    def _embed(self, side: str, ids: tf.Tensor) -> tf.Tensor:
        # The output layer wants them small. Scaled to a variance of 1, they saturate the cells.
        return tf.gather(self.weights[f"{side}_embedding"], ids) * self._units**0.25

    def _dense(self, name: str, inputs: tf.Tensor, dtype: str = "float32") -> tf.Tensor:
        product = _product(inputs, self.weights[f"{name}/kernel"], dtype)
        return tf.nn.bias_add(product, self.weights[f"{name}/bias"])

    def _add(self, name: str, value: np.ndarray) -> None:
        self.weights[name] = tf.Variable(value.astype(np.float32), name=name)

    def _add_kernel(self, name: str, depth: int, width: int) -> None:
        limit = (6 / (depth + width)) ** 0.5
        self._add(f"{name}/kernel", self._random.uniform(-limit, limit, [depth, width]))

    def _add_dense(self, name: str, depth: int, width: int) -> None:
        self._add_kernel(name, depth, width)
        self._add(f"{name}/bias", np.zeros(width))

    def _add_cell(self, name: str, depth: int) -> Any:
        zeros: Any = tf.zeros([1, self._units])
        if self._cell == "gru":
            cell = tfnpu.CudnnCompatibleGRUCell(self._units, name=name)
        else:
            cell = tf.keras.layers.LSTMCell(self._units, recurrent_initializer="zeros", name=name)
            zeros = [zeros, zeros]
        cell(tf.zeros([1, depth]), zeros)
        limit = self._units**-0.5
        for part, weight in zip(_CELL_WEIGHTS[self._cell], cell.weights):
            variable = variable_of(weight)
            value = self._random.uniform(-limit, limit, variable.shape)
            if part == "bias":  # Keras has put a 1 into the forget gate's.
                value += variable.numpy()
            variable.assign(value.astype(np.float32))
            self.weights[f"{name}/{part}"] = variable
        return cell


def _suffix(attention: int) -> str:
    return f"_{attention}" if attention else ""


def _product(inputs: tf.Tensor, kernel: tf.Tensor, dtype: str) -> tf.Tensor:
    product = tf.tensordot(tf.cast(inputs, dtype), tf.cast(kernel, dtype), 1)
    return tf.cast(product, tf.float32)


def _normalised(values: tf.Tensor) -> tf.Tensor:
    """In place of a tanh, which would have to saturate to make the logits large."""
    return values * tf.math.rsqrt(tf.reduce_mean(tf.square(values), 2, keepdims=True) + 1e-4)


def _swap(values: tf.Tensor) -> tf.Tensor:
    return tf.transpose(values, [1, 0, 2])
