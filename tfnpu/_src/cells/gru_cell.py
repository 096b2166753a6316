"""The successor of `tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell`."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf

from .. import compat
from ..validation import whole_number
from .equations import Function, affine, gru_step


class CellWeights(NamedTuple):
    """The cell's six weights, in the order that the original creates them."""

    gate_kernel: Any  # [depth + units, 2 units]: input rows first, reset columns first
    gate_bias: Any  # [2 units]
    input_kernel: Any  # [depth, units]
    state_kernel: Any  # [units, units]
    input_bias: Any  # [units]
    state_bias: Any  # [units]

    def step(
        self, inputs: tf.Tensor, state: tf.Tensor, activation: Function = tf.tanh
    ) -> tf.Tensor:
        return gru_step(
            state,
            affine(tf.concat([inputs, state], 1), self.gate_kernel, self.gate_bias),
            affine(inputs, self.input_kernel, self.input_bias),
            affine(state, self.state_kernel, self.state_bias),
            activation=activation,
        )


@compat.register_with_keras
class CudnnCompatibleGRUCell(compat.CellBase):
    """The GRU that cuDNN computes: the reset gate is applied after the state's projection.

        r  = sigmoid(x Wr + h Rr + bWr + bRr)
        u  = sigmoid(x Wu + h Ru + bWu + bRu)
        c  = tanh(x Wh + bWh + r * (h Rh + bRh))
        h' = (1 - u) * c + u * h

    A call takes `x [batch, depth]` and `h [batch, num_units]` and returns `(h', h')`. A state
    that comes in a list, as Keras passes it, goes back in a list.

    >>> cell = CudnnCompatibleGRUCell(4)
    >>> output, state = cell(tf.ones([2, 3]), cell.zero_state(2, tf.float32))
    >>> state.shape.as_list()
    [2, 4]

    Args:
        num_units: The width of the state and the output.
        reuse: Whether to take the variables that already exist in the variable scope.
        kernel_initializer: For the three kernels. The default is the variable scope's
            initializer, or else Glorot uniform.
        **layer_kwargs: Keras's own, such as `name` and `dtype`.

    Raises:
        ValueError: If `num_units` is not a positive whole number, or `reuse` is set on Keras 3.
    """

    _activation = staticmethod(tf.tanh)  # Subclasses of the original read and replace it.

    def __init__(
        self, num_units: int, reuse: Any = None, kernel_initializer: Any = None, **layer_kwargs: Any
    ) -> None:
        super().__init__(reuse, **layer_kwargs)
        self._num_units = whole_number("num_units", num_units, at_least=1)
        self._kernel_initializer = kernel_initializer
        self._bias_initializer: Any = None  # The GRU layer starts its cells as CudnnGRU does.

    @property
    def state_size(self) -> int:
        return self._num_units

    @property
    def output_size(self) -> int:
        return self._num_units

    def build(self, input_shape: Any) -> None:
        depth, units = input_depth(input_shape), self._num_units
        kernel, bias = self._kernel_initializer, self._bias_initializer

        def add(name: str, shape: list[int], initializer: Any) -> Any:
            return self._add_scoped_weight(name, shape, _drawing_anew(initializer))

        # Object-based checkpoints store these attribute names, which are the original's.
        self._gate_kernel = add("gates/kernel", [depth + units, 2 * units], kernel)
        self._gate_bias = add("gates/bias", [2 * units], bias or "ones")
        self._candidate_input_kernel = add(
            "candidate/input_projection/kernel", [depth, units], kernel
        )
        self._candidate_hidden_kernel = add(
            "candidate/hidden_projection/kernel", [units, units], kernel
        )
        self._candidate_input_bias = add(
            "candidate/input_projection/bias", [units], bias or "zeros"
        )
        self._candidate_hidden_bias = add(
            "candidate/hidden_projection/bias", [units], bias or "zeros"
        )
        self.built = True

    @compat.skip_autograph
    def call(self, inputs: tf.Tensor, state: Any) -> tuple[tf.Tensor, Any]:
        inputs = tf.convert_to_tensor(inputs)
        self._check_inputs(inputs.shape)
        old = self._only_state(state, inputs.dtype)
        new = self._read_weights(inputs.dtype).step(inputs, old, self._activation)
        new_state, given = new, tf.nest.flatten(state)[0]
        if compat.KEEPS_FLOAT32_STATES and tf.nest.is_nested(state) and tf.is_tensor(given):
            new_state = tf.cast(new, given.dtype)
        return new, tf.nest.pack_sequence_as(state, [new_state])

    def zero_state(self, batch_size: Any, dtype: Any) -> tf.Tensor:
        """Zeros of shape `[batch_size, num_units]`; the size may be an int, float or tensor."""
        if tf.is_tensor(batch_size):
            rows = tf.reshape(tf.cast(batch_size, tf.int32), [])
        else:
            rows = whole_number("batch_size", batch_size, at_least=0)
        return tf.zeros([rows, self._num_units], dtype)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> tf.Tensor:
        """The zero state. What is not given is taken from `inputs`, one step `[batch, depth]`."""
        input_dtype = None
        if inputs is not None:
            inputs = tf.convert_to_tensor(inputs)
            input_dtype = inputs.dtype
            if batch_size is None:
                batch_size = inputs.shape.as_list()[0] or tf.shape(inputs)[0]
        if batch_size is None:
            raise ValueError("get_initial_state needs `batch_size`, or `inputs` to take it from.")
        return self.zero_state(batch_size, dtype or compat.compute_dtype(self, input_dtype))

    def get_config(self) -> dict[str, Any]:
        # `reuse` is left out: a loaded model brings its own weights.
        initializer = compat.serialize_initializer(self._kernel_initializer)
        own = {"num_units": self._num_units, "kernel_initializer": initializer}
        return {**super().get_config(), **own}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> CudnnCompatibleGRUCell:
        return cls(**compat.with_initializers(config))

    def _read_weights(self, dtype: tf.DType) -> CellWeights:
        weights = (
            self._gate_kernel,
            self._gate_bias,
            self._candidate_input_kernel,
            self._candidate_hidden_kernel,
            self._candidate_input_bias,
            self._candidate_hidden_bias,
        )
        return CellWeights(*(tf.cast(tf.convert_to_tensor(weight), dtype) for weight in weights))

    def _check_inputs(self, shape: tf.TensorShape) -> None:
        depth = int(self._candidate_input_kernel.shape[0])
        if not shape.is_compatible_with([None, depth]):
            raise ValueError(
                f"This cell was built for inputs of shape [batch, {depth}] but got {shape}. "
                "Inputs of another depth need a cell of their own."
            )

    def _only_state(self, state: Any, dtype: tf.DType) -> tf.Tensor:
        parts = [tf.convert_to_tensor(part, dtype_hint=dtype) for part in tf.nest.flatten(state)]
        if len(parts) != 1 or not parts[0].shape.is_compatible_with([None, self._num_units]):
            raise ValueError(
                f"The cell's `state` must be one tensor of shape [batch, {self._num_units}], as "
                f"from zero_state(), but got {', '.join(str(part.shape) for part in parts)}."
            )
        # Under mixed precision Keras 2 casts only a layer's first argument.
        return tf.cast(parts[0], compat.compute_dtype(self, parts[0].dtype))


def _drawing_anew(initializer: Any) -> Any:
    """A copy of an unseeded Keras initializer, since one object draws the same values each time."""
    if not isinstance(initializer, compat.keras.initializers.Initializer):
        return initializer
    try:
        config = initializer.get_config()
        return type(initializer).from_config(config) if config["seed"] is None else initializer
    except (AttributeError, KeyError, NotImplementedError, TypeError):  # It has no usable config.
        return initializer


def input_depth(input_shape: Any) -> int:
    try:
        _, depth = tf.TensorShape(input_shape).as_list()
    except (TypeError, ValueError):
        depth = None
    if depth is None:
        raise ValueError(
            "The cell's `inputs` must be one tensor of shape [batch, depth], with a known depth, "
            f"but the shape is {input_shape}."
        )
    return depth
