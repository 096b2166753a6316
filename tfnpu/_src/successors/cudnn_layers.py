"""The successors of `tf.contrib.cudnn_rnn.CudnnGRU` and `CudnnLSTM`.

Like the originals, each has one variable in cuDNN's layout. So an optimizer's slots fit it, and
both of a gate's biases learn. The cells' weights are cut from it before the loops.
"""

from __future__ import annotations

import warnings
from typing import Any, ClassVar, Sequence

import tensorflow as tf

from .. import compat
from ..engines.sequences import swap_time_and_batch
from ..loop.dynamic_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from ..validation import whole_number
from .cudnn_layout import GRULayout, Layout, LSTMLayout, join
from .cudnn_saveable import saveable_for
from .requirements import require_sessions

v1 = tf.compat.v1

_DIRECTIONS = {"unidirectional": 1, "bidirectional": 2}


class _GRUStep:
    """A cell over given weights. Its state is a tuple in the order of the layer's."""

    state_names: ClassVar[tuple[str, ...]] = ("h",)

    def __init__(self, weights: Any, units: int) -> None:
        self.weights, self.output_size = weights, units
        self.state_size = (units,) * len(self.state_names)

    def __call__(self, inputs: tf.Tensor, state: Sequence[tf.Tensor]) -> tuple[tf.Tensor, Any]:
        output = self.weights.step(inputs, state[0])
        return output, (output,)


class _LSTMStep(_GRUStep):
    state_names = ("h", "c")

    def __call__(self, inputs: tf.Tensor, state: Sequence[tf.Tensor]) -> tuple[tf.Tensor, Any]:
        memory, output = self.weights.step(inputs, state[::-1])
        return output, (output, memory)


class _CudnnRNN(compat.RefusesCellCheckpoints, compat.TF1Layer):
    _rnn_mode: ClassVar[str]
    _layout_class: ClassVar[type[Layout]]
    _step_class: ClassVar[type[_GRUStep]]

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = "linear_input",
        direction: str = "unidirectional",
        dropout: float = 0.0,
        seed: int | None = None,
        dtype: Any = tf.float32,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: str | None = None,
    ) -> None:
        """
        Args:
            num_layers: How many layers are stacked.
            num_units: The width of each direction.
            input_mode: Only "linear_input".
            direction: "unidirectional" or "bidirectional".
            dropout: The share of each layer's outputs, but the last's, to drop in training.
            seed: For the dropout and the default `kernel_initializer`.
            dtype: float16, float32 or float64.
            kernel_initializer: Called for each gate's matrix. The default is Glorot uniform.
            bias_initializer: Called for each of a gate's two biases. The default is zeros.
            name: The variable scope.
        """
        if input_mode != "linear_input":
            raise ValueError(
                f'input_mode={input_mode!r} is not supported. Only "linear_input" is: the '
                "original's checkpoints describe no other."
            )
        if direction not in _DIRECTIONS:
            raise ValueError(f"`direction` is {direction!r}. Use {' or '.join(_DIRECTIONS)}.")
        if dtype not in (tf.float16, tf.float32, tf.float64):
            raise ValueError(f"`dtype` is {dtype!r}. Use float16, float32 or float64.")
        if tf.is_tensor(dropout) or not 0 <= dropout < 1:
            raise ValueError(f"`dropout` must be a number from 0 to below 1, not {dropout!r}.")
        super().__init__(dtype=tf.as_dtype(dtype).name, name=name)
        self._num_layers = whole_number("num_layers", num_layers, at_least=1)
        self._num_units = whole_number("num_units", num_units, at_least=1)
        self._input_mode, self._direction = input_mode, direction
        self._dropout, self._seed = dropout, seed
        self._kernel_initializer = kernel_initializer or v1.glorot_uniform_initializer(seed)
        self._bias_initializer = bias_initializer or v1.zeros_initializer()
        self._input_size: int | None = None
        self._saveable: Any = None

    @property
    def num_layers(self) -> int:
        return self._num_layers

    @property
    def num_units(self) -> int:
        return self._num_units

    @property
    def num_dirs(self) -> int:
        return _DIRECTIONS[self._direction]

    @property
    def direction(self) -> str:
        return self._direction

    @property
    def input_mode(self) -> str:
        return self._input_mode

    @property
    def rnn_mode(self) -> str:
        return self._rnn_mode

    @property
    def input_size(self) -> int:
        if self._input_size is None:
            raise ValueError(
                "The size of the inputs is unknown until the layer is built or called."
            )
        return self._input_size

    @property
    def saveable(self) -> Any:
        """For a `Saver`'s `var_list`: the weights under the names of the compatible cells."""
        return self._saveable

    @property
    def canonical_weight_shapes(self) -> list[tuple[int, int]]:
        return self._layout(self.input_size).matrix_shapes

    @property
    def canonical_bias_shapes(self) -> list[list[int]]:
        return self._layout(self._num_units).bias_shapes  # They do not depend on the inputs.

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        """The shape of each part of a time-major call's state."""
        cells = self._num_layers * self.num_dirs
        return tuple([cells, batch_size, self._num_units] for _ in self._step_class.state_names)

    def build(self, input_shape: Any) -> None:
        if self.built:  # type: ignore[has-type]
            return
        require_sessions(self)
        shape = tf.TensorShape(input_shape)
        if shape.rank != 3 or shape.as_list()[2] is None:
            raise ValueError(
                f"`inputs` must be [steps, batch, depth], with a known depth, but is {shape}."
            )
        self._input_size = shape.as_list()[2]
        self.input_spec = compat.keras.layers.InputSpec(ndim=3, axes={-1: self._input_size})
        layout = self._layout(self.input_size)

        def start(shape: Any, dtype: Any, **_: Any) -> tf.Tensor:
            matrices = [self._kernel_initializer(s, dtype=dtype) for s in layout.matrix_shapes]
            return join(
                matrices + [self._bias_initializer(s, dtype=dtype) for s in layout.bias_shapes]
            )

        if v1.get_variable_scope().partitioner is not None:
            raise ValueError(
                f"{type(self).__name__} does not support a partitioner. Call set_partitioner(None) "
                "on its variable scope."
            )
        self.kernel = self.add_weight("opaque_kernel", [layout.size], initializer=start)
        self._saveable = saveable_for(self._stored_variable(), layout)
        self.built = True

    @compat.skip_autograph
    def call(
        self,
        inputs: Any,
        initial_state: tuple[Any, ...] | None = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: Any = True,
    ) -> tuple[tf.Tensor, tuple[tf.Tensor, ...]]:
        """Run all layers.

        Args:
            inputs: `[steps, batch, depth]`.
            initial_state: `(h,)` for a GRU and `(h, c)` for an LSTM, in the shapes of
                `state_shape`. The default is zeros.
            sequence_lengths: `[batch]`. Past its length, a row gives zeros and keeps its state.
            time_major: If false, the first two axes of the inputs and outputs are swapped, and
                the states are reshaped, not transposed, to `[batch, cells, units]`.
            training: Whether to apply the dropout. A bool or a scalar tensor.

        Returns:
            The outputs `[steps, batch, directions * units]`, and the last state.
        """
        values = tf.convert_to_tensor(inputs, self.dtype)
        values = values if time_major else swap_time_and_batch(values)
        batch = values.shape.as_list()[1]
        shape = self.state_shape(tf.shape(values)[1] if batch is None else batch)[0]
        shown_shape = shape if time_major else [shape[1], shape[0], shape[2]]
        if not time_major and shape[0] > 1:
            warnings.warn(
                f"With time_major=False, the states of a {type(self).__name__} have the shape "
                "[batch, layers * directions, units] but, as in the original, the order of "
                "[layers * directions, batch, units]. Reshape a state to that before indexing it.",
                stacklevel=2,
            )
        parts = self._checked_state(initial_state, shown_shape)
        starts = list(zip(*(tf.unstack(tf.reshape(part, shape), shape[0]) for part in parts)))
        values, ends = self._run_layers(values, starts, sequence_lengths, training)
        last_state = tuple(tf.reshape(tf.stack(part), shown_shape) for part in zip(*ends))
        return values if time_major else swap_time_and_batch(values), last_state

    def _run_layers(
        self, values: tf.Tensor, starts: list[Any], lengths: Any, training: Any
    ) -> tuple[tf.Tensor, list[Any]]:
        weights = self._layout(self.input_size).unpack(tf.convert_to_tensor(self.kernel))
        cells = [self._step_class(each, self._num_units) for each in weights]
        run: Any = npu_dynamic_rnn if self.num_dirs == 1 else npu_bidirectional_dynamic_rnn
        ends: list[Any] = []
        for layer in range(self._num_layers):
            own = slice(layer * self.num_dirs, (layer + 1) * self.num_dirs)
            values = self._drop(values, layer, training) if layer else values
            values, *last = run(*cells[own], values, *starts[own], sequence_length=lengths)
            ends += last
        return values, ends

    def _drop(self, values: tf.Tensor, layer: int, training: Any) -> tf.Tensor:
        rate: Any = self._dropout
        if rate and tf.is_tensor(training):
            rate = rate * tf.cast(training, values.dtype)
        elif not rate or not (training or training is None):
            return values
        # With one seed, all layers would drop the same units.
        seed = None if self._seed is None else self._seed + layer
        return v1.nn.dropout(values, rate=rate, seed=seed)

    def _checked_state(self, state: Any, shape: list[Any]) -> list[tf.Tensor]:
        names = self._step_class.state_names
        if state is None:
            return [tf.zeros(shape, self.dtype) for _ in names]
        if not isinstance(state, tuple) or len(state) != len(names):
            raise TypeError(
                f"`initial_state` must be a tuple ({', '.join(names)},), not {state!r}."
            )
        parts = [tf.convert_to_tensor(part, self.dtype) for part in state]
        known = tf.TensorShape([None if tf.is_tensor(size) else size for size in shape])
        if not all(part.shape.is_compatible_with(known) for part in parts):
            raise ValueError(
                f"Each part of `initial_state` must have the shape {known}, but they have "
                f"{', '.join(str(part.shape) for part in parts)}. Its first axis is layers * "
                "directions, or the batch if time_major=False."
            )
        # A state with its axes swapped has the right size, so the reshape would let it through.
        return [tf.ensure_shape(part, known) for part in parts]

    def _layout(self, depth: int) -> Layout:
        return self._layout_class(self._num_layers, self.num_dirs, depth, self._num_units)

    def _stored_variable(self) -> tf.Variable:
        """The variable behind `kernel`, which a scope's custom getter may have cast or replaced."""
        if isinstance(self.kernel, tf.Variable):
            return self.kernel
        name = f"{self.scope_name}/opaque_kernel"
        with tf.init_scope():
            for variable in v1.global_variables():
                if variable.op.name == name:
                    return variable
        raise ValueError(f"The scope's custom getter made no variable {name} for a Saver to keep.")


class CudnnGRU(_CudnnRNN):
    """A stack of the GRUs that cuDNN computes, which restores the original's checkpoints."""

    _rnn_mode, _layout_class, _step_class = "gru", GRULayout, _GRUStep


class CudnnLSTM(_CudnnRNN):
    """A stack of the LSTMs that cuDNN computes, which restores the original's checkpoints."""

    _rnn_mode, _layout_class, _step_class = "lstm", LSTMLayout, _LSTMStep
