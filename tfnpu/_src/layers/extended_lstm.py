"""A Keras cell for the LSTMs that Keras's own cannot hold."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .. import compat
from ..weights.formats.keras.cells import ARRAYS


@compat.register_with_keras
class ExtendedLSTMCell(compat.keras.layers.Layer):
    """Keras's `LSTMCell` with what TensorFlow 1's and ONNX's add. Its state is `[h, c]`.

    `from_weights` makes it. The clips are those of `LSTMWeights`, and `projection` is the width
    of the output. Saved models hold this class's name and config.
    """

    def __init__(
        self,
        units: int,
        activation: str = "tanh",
        recurrent_activation: str = "sigmoid",
        output_activation: str = "tanh",
        peepholes: bool = False,
        projection: int | None = None,
        clip: float | None = None,
        cell_clip: float | None = None,
        projection_clip: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.peepholes, self.projection = units, peepholes, projection
        self.activation, self.recurrent_activation = activation, recurrent_activation
        self.output_activation = output_activation
        self.clip, self.cell_clip, self.projection_clip = clip, cell_clip, projection_clip
        self.output_size = projection or units
        self.state_size = [self.output_size, units]

    def build(self, input_shape: Any) -> None:
        columns = 4 * self.units
        shapes: list[Any] = [(int(input_shape[-1]), columns), (self.output_size, columns)]
        shapes += [(columns,), *[(self.units,) if self.peepholes else None] * 3]
        shapes.append((self.units, self.projection) if self.projection else None)
        for name, shape in zip(ARRAYS, shapes):
            if shape:
                initializer = "glorot_uniform" if len(shape) == 2 else "zeros"
                weight = self.add_weight(name=name, shape=shape, initializer=initializer)
                setattr(self, name, weight)
        self.built = True

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, states: Any) -> tuple[tf.Tensor, list[tf.Tensor]]:
        h, c = (tf.cast(state, inputs.dtype) for state in states)

        def weight(name: str) -> tf.Tensor:
            return tf.cast(tf.convert_to_tensor(getattr(self, name)), inputs.dtype)

        def gate(name: str, value: tf.Tensor, cell_state: tf.Tensor) -> tf.Tensor:
            if self.peepholes:
                value += weight(f"{name}_gate_peephole_weights") * cell_state
            return _activate(self.recurrent_activation, _clip(value, self.clip))

        sums = tf.matmul(inputs, weight("kernel")) + tf.matmul(h, weight("recurrent_kernel"))
        i, f, candidate, o = tf.split(sums + weight("bias"), 4, axis=1)
        candidate = _activate(self.activation, _clip(candidate, self.clip))
        c = _clip(gate("forget", f, c) * c + gate("input", i, c) * candidate, self.cell_clip)
        h = gate("output", o, c) * _activate(self.output_activation, c)
        if self.projection:
            h = _clip(tf.matmul(h, weight("projection_kernel")), self.projection_clip)
        return h, [h, c]

    def get_config(self) -> dict[str, Any]:
        own = ["units", "activation", "recurrent_activation", "output_activation", "peepholes"]
        own += ["projection", "clip", "cell_clip", "projection_clip"]
        return {**super().get_config(), **{name: getattr(self, name) for name in own}}


def _activate(name: str, value: tf.Tensor) -> tf.Tensor:
    return compat.keras.activations.get(name)(value)


def _clip(value: tf.Tensor, bound: float | None) -> tf.Tensor:
    return value if bound is None else tf.clip_by_value(value, -bound, bound)
