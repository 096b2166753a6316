"""Huawei's `DynamicRNN` and `DynamicGRUV2`: its fused ops on a card, and our engines elsewhere."""

from __future__ import annotations

import math
import warnings
from typing import Any

import tensorflow as tf

from .. import compat, devices
from . import ascend_equations

v1 = tf.compat.v1

# Huawei documents no other value of these as supported, so there is nothing to reproduce.
_SUPPORTED = {
    "cell_type": "LSTM",
    "direction": "UNIDIRECTIONAL",
    "cell_depth": 1,
    "use_peephole": False,
    "keep_prob": 1.0,
    "cell_clip": -1.0,
    "num_proj": 0,
    "time_major": True,
    "activation": "tanh",
    "reset_after": True,
}


class _FusedLayer(compat.WeightHolder):
    """Names its variables as a `tf.layers.Layer` would, which Keras 3 does not have."""

    def __init__(self, scope: str, hidden_size: int, dtype: Any, **attributes: Any) -> None:
        super().__init__(name=scope)
        if not hidden_size >= 1:
            raise ValueError(f"`hidden_size` must be at least 1, but is {hidden_size}.")
        self._units, self._float_type = int(hidden_size), tf.as_dtype(dtype)
        self.built, self.trainable = False, True
        self._scope: Any = None
        self._attribute_names = tuple(attributes)
        for name, value in attributes.items():
            setattr(self, name, value)
        self._own: list[tf.Variable] = []  # The last one holds the lengths.

    @property
    def dtype(self) -> tf.DType:
        return self._float_type

    @property
    def weights(self) -> list[tf.Variable]:
        return list(self._own)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        return self.weights[:-1] if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[tf.Variable]:
        return self.weights[len(self.trainable_weights) :]

    variables = weights
    trainable_variables = trainable_weights
    non_trainable_variables = non_trainable_weights

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        # On TensorFlow 1.15, AutoGraph converts a `__call__` however it is marked.
        return self.apply(*args, **kwargs)

    @compat.skip_autograph
    def apply(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        if compat.in_keras_3_layer():
            warnings.warn(
                f"Keras 3 does not see the weights of {type(self).__name__}, so it neither trains "
                "nor saves them. Use tfnpu.layers, or Keras 2 with TF_USE_LEGACY_KERAS=1.",
                RuntimeWarning,
                stacklevel=2,
            )
        x = tf.convert_to_tensor(inputs, self.dtype)
        if not self.built:
            self._open_scope(scope)
            self.build(x.shape)
        with v1.variable_scope(self._scope):
            return self.call(x, *args, **kwargs)

    def build(self, input_shape: Any) -> None:
        shape = tf.TensorShape(input_shape)
        if shape.rank != 3 or shape.as_list()[2] is None:
            raise ValueError(
                f"`x` must be [steps, batch, depth] with a known depth, but has the shape {shape}."
            )
        steps, batch, depth = shape.as_list()
        self._open_scope(None)
        with v1.variable_scope(self._scope, auxiliary_name_scope=False), tf.init_scope():
            self._add_weights(depth)
            # Only the GRU's op on a card reads this, but each of Huawei's checkpoints holds it.
            self._stored_steps = 1 if steps is None else steps
            lengths = v1.constant_initializer(self._stored_steps, tf.int32)
            rows = 16 if batch is None else batch
            self._add_variable("dynamicbase/seq_length", [rows], tf.int32, lengths, False)
        self.built = True

    def call(self, x: tf.Tensor, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError

    def _add_weights(self, depth: int) -> None:
        raise NotImplementedError

    def _open_scope(self, scope: Any) -> None:
        if self._scope is None:
            with v1.variable_scope(scope, self.name, auxiliary_name_scope=False) as self._scope:
                pass

    def _add_weight(self, name: str, shape: list[int], initializer: Any) -> None:
        self._add_variable(name, shape, self.dtype, initializer, self.trainable)

    def _add_variable(
        self, name: str, shape: list[int], dtype: tf.DType, initializer: Any, trainable: bool
    ) -> None:
        options = {"trainable": trainable, "use_resource": self.use_resource}
        variable = v1.get_variable(name, shape, dtype, initializer, **options)
        # In a session, Keras initializes only the variables that it has seen being assigned.
        self._own = [*self._own, variable]

    def _attributes(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._attribute_names}

    def _card_ops(self) -> Any:
        """Huawei's ops, in a graph for a card. Elsewhere None, if our engines can do the same."""
        if devices.npu_expected() and not tf.executing_eagerly():
            compat.npu_graph_ops()  # It registers their gradients.
            return compat.npu_ops()
        for name, value in self._attributes().items():
            if value != _SUPPORTED.get(name, value):
                raise NotImplementedError(
                    f"{type(self).__name__} takes {name}={value!r} only on an Ascend NPU. Huawei "
                    f"supports only {_SUPPORTED[name]!r}, and does not say what else computes."
                )
        return None

    def _state(self, name: str, given: Any, x: tf.Tensor, *leading: int) -> tf.Tensor:
        batch = x.shape.as_list()[1]
        if given is None:
            rows = tf.shape(x)[1] if batch is None else batch
            return tf.zeros([*leading, rows, self._units], self.dtype)
        state, shape = tf.convert_to_tensor(given, self.dtype), [*leading, batch, self._units]
        if not state.shape.is_compatible_with(shape):
            raise ValueError(f"`{name}` must have the shape {shape}, but has {state.shape}.")
        state.set_shape(shape)
        return state


class DynamicRNN(_FusedLayer):
    """An LSTM over a time-major sequence, with the gates in the order i, j, f, o.

    Its arguments, results and variables are those of Huawei's layer; see docs/ascend-layers.md.
    """

    direction: str
    forget_bias: float

    def __init__(
        self,
        hidden_size: int,
        dtype: Any,
        cell_type: str = "LSTM",
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        use_peephole: bool = False,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        forget_bias: float = 0.0,
        is_training: bool = True,
    ) -> None:
        super().__init__(
            "dynamic_rnn",
            hidden_size,
            dtype,
            cell_type=cell_type,
            direction=direction,
            cell_depth=cell_depth,
            use_peephole=use_peephole,
            keep_prob=keep_prob,
            cell_clip=cell_clip,
            num_proj=num_proj,
            time_major=time_major,
            activation=activation,
            forget_bias=forget_bias,
            is_training=is_training,
        )
        self._both_ways = direction == "BIDIRECTIONAL"

    def _add_weights(self, depth: int) -> None:
        ways, columns = [2] * self._both_ways, 4 * self._units
        glorot = v1.glorot_uniform_initializer(seed=10)  # Huawei's layer fixes this seed.
        self._add_weight("dynamicrnn/w", [*ways, depth + self._units, columns], glorot)
        self._add_weight("dynamicrnn/b", [*ways, columns], v1.zeros_initializer())

    def call(
        self,
        x: tf.Tensor,
        seq_length: Any = None,
        init_h: Any = None,
        init_c: Any = None,
        weight: Any = None,
        bias: Any = None,
    ) -> Any:
        """Returns y, output_h, output_c, i, j, f, o and tanhc, each `[steps, batch, units]`."""
        ops, ways = self._card_ops(), 2 if self._both_ways else 1
        h, c = self._state("init_h", init_h, x, ways), self._state("init_c", init_c, x, ways)
        w, b = (
            tf.convert_to_tensor(own if given is None else given, self.dtype)
            for own, given in zip(self.weights, (weight, bias))
        )
        if ops is None:
            return ascend_equations.lstm(x, w, b, seq_length, h[0], c[0], self.forget_bias)

        def run(direction: str, w: tf.Tensor, b: tf.Tensor, *state: tf.Tensor) -> Any:
            attributes = {**self._attributes(), "direction": direction}
            if seq_length is None:
                return ops.dynamic_rnn_v2(x, w, b, *state, **attributes)
            return ops.dynamic_rnn(x, w, b, seq_length, *state, **attributes)

        if not self._both_ways:
            return run(self.direction, w, b, h, c)
        ahead = run("UNIDIRECTIONAL", w[0], b[0], h[:1], c[:1])
        behind = run("REDIRECTIONAL", w[1], b[1], h[1:], c[1:])
        return [tf.stack(pair) for pair in zip(ahead, behind)]


class DynamicGRUV2(_FusedLayer):
    """cuDNN's GRU over a time-major sequence.

    Its arguments, results and variables are those of Huawei's layer; see docs/ascend-layers.md.
    """

    gate_order: str

    def __init__(
        self,
        hidden_size: int,
        dtype: Any,
        direction: str = "UNIDIRECTIONAL",
        cell_depth: int = 1,
        keep_prob: float = 1.0,
        cell_clip: float = -1.0,
        num_proj: int = 0,
        time_major: bool = True,
        activation: str = "tanh",
        gate_order: str = "zrh",
        reset_after: bool = True,
        is_training: bool = True,
    ) -> None:
        if gate_order not in ("zrh", "rzh"):
            raise ValueError(f"`gate_order` must be 'zrh' or 'rzh', but is {gate_order!r}.")
        super().__init__(
            "dynamic_gru_v2",
            hidden_size,
            dtype,
            direction=direction,
            cell_depth=cell_depth,
            keep_prob=keep_prob,
            cell_clip=cell_clip,
            num_proj=num_proj,
            time_major=time_major,
            activation=activation,
            gate_order=gate_order,
            reset_after=reset_after,
            is_training=is_training,
        )

    def _add_weights(self, depth: int) -> None:
        bound, columns = 1 / math.sqrt(self._units), 3 * self._units
        uniform = v1.random_uniform_initializer(-bound, bound)
        self._add_weight("dynamicgruv2/weight_input", [depth, columns], uniform)
        self._add_weight("dynamicgruv2/weight_hidden", [self._units, columns], uniform)
        self._add_weight("dynamicgruv2/bias_input", [columns], uniform)
        self._add_weight("dynamicgruv2/bias_hidden", [columns], uniform)

    def call(self, x: tf.Tensor, seq_length: Any = None, init_h: Any = None) -> Any:
        """Returns y, output_h, update, reset, new and hidden_new, each `[steps, batch, units]`."""
        ops, h = self._card_ops(), self._state("init_h", init_h, x)
        *weights, stored_lengths = map(tf.convert_to_tensor, self.weights)
        steps = x.shape.as_list()[0]
        if seq_length is None and (steps is None or steps > self._stored_steps):
            warnings.warn(
                "Without `seq_length`, DynamicGRUV2 gives a card its stored lengths, which start "
                f"as {self._stored_steps}. The card may end each row there, while other devices "
                "run every step. Pass `seq_length`.",
                RuntimeWarning,
                stacklevel=2,
            )
        if ops is None:
            return ascend_equations.gru(x, weights, seq_length, h, self.gate_order)
        lengths = stored_lengths if seq_length is None else seq_length
        return ops.dynamic_gru_v2(x, *weights, lengths, h, **self._attributes())
