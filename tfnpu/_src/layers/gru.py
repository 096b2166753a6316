"""The Keras layer that succeeds `tf.contrib.cudnn_rnn.CudnnGRU`."""

from __future__ import annotations

import dataclasses
import warnings
from typing import Any, Sequence

import tensorflow as tf

from .. import compat, engines
from ..cells.gru_cell import CudnnCompatibleGRUCell
from ..engines.sequences import Sequences, swap_time_and_batch
from ..loop.arguments import as_sequences
from ..loop.dynamic_rnn import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from ..validation import whole_number
from ..weights import cell_layout
from ..weights.formats.limits import require_held
from ..weights.model import GRUWeights, Weights, WeightsError
from ..weights.reading import read_aloud
from .keras_arguments import refuse_states_among_inputs, without_keras_arguments
from .masks import Compaction


@compat.register_with_keras
class GRU(compat.keras.layers.Layer):
    """cuDNN's GRU, of several layers and one or two directions, on any device.

    >>> layer = GRU(4, num_layers=2, bidirectional=True, return_sequences=True)
    >>> layer(tf.ones([2, 5, 3]), lengths=tf.constant([5, 2])).shape.as_list()
    [2, 5, 8]

    Args:
        units: The width of the state in each direction, or a list with one for each layer.
        num_layers: Each layer reads the outputs of the one below, both directions joined.
        bidirectional: Also read each row from its end.
        dropout: The share of values dropped between layers in training. Keras's own GRU drops
            its inputs instead.
        return_sequences: Return every step's output, `[batch, T, width]`, not only the last.
        return_state: Also return each cell's last state, by layer, forward before backward.
        reverse: Read each row only from its end. The outputs stay in the order of the inputs.
        time_major: Inputs, masks and outputs have T before the batch.
        kernel_initializer: For every kernel.
        bias_initializer: For every bias.
        seed: For dropout.
        engine: As in `npu_dynamic_rnn`.
        **layer_kwargs: Keras's own, such as `name`, `dtype` and `trainable`. An argument of
            Keras's GRU is refused, unless its value describes this layer.

    Call arguments:
        inputs: `[batch, T, depth]`.
        initial_state: A `[batch, units]` tensor for each cell, in the order of the last states,
            as a list or stacked into one tensor.
        mask: `[batch, T]`. A masked step is skipped, and its output is zero.
        training: Whether dropout applies.
        lengths: `[batch]`. Masks the steps past each row's length, here and for later layers.
    """

    # Keras's Bidirectional reads this and then asks for the opposite, which is refused by name.
    go_backwards = False

    def __init__(
        self,
        units: int | Sequence[int],
        num_layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
        *,
        return_sequences: bool = False,
        return_state: bool = False,
        reverse: bool = False,
        time_major: bool = False,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        seed: int | None = None,
        engine: str = "auto",
        **layer_kwargs: Any,
    ) -> None:
        # `call` casts for itself: Keras 3 would also cast float lengths, and bfloat16 rounds them.
        super().__init__(**{**without_keras_arguments(layer_kwargs), "autocast": False})
        # TensorFlow 1.15 does not resolve a name or a config by itself.
        self.activity_regularizer: Any = compat.keras.regularizers.get(self.activity_regularizer)
        self.num_layers = whole_number("num_layers", num_layers, at_least=1)
        widths = _widths(units, self.num_layers)
        _check_dropout(dropout, self.num_layers)
        engines.check_name("`engine`", engine)
        if reverse and bidirectional:
            raise ValueError("A GRU cannot be both `reverse` and `bidirectional`. Choose one.")
        self.units = widths[0] if len(set(widths)) == 1 else widths
        self.bidirectional, self.reverse = bool(bidirectional), bool(reverse)
        self.dropout, self.seed, self.engine = float(dropout), seed, engine
        self.return_sequences, self.return_state = return_sequences, return_state
        self.time_major = time_major
        self.kernel_initializer, self.bias_initializer = kernel_initializer, bias_initializer
        self.supports_masking = True
        self.lengths_make_mask = True

        # Keras passes `trainable` on to inner layers when it is set, but not from the constructor.
        inherited = {"dtype": compat.dtype_policy(self), "trainable": self.trainable}
        sides = ("forward", "backward")[: self._directions]
        # Saved models store the weights under this attribute, in this order.
        self.cells = [
            CudnnCompatibleGRUCell(width, None, kernel_initializer, name=f"{side}_{n}", **inherited)
            for n, width in enumerate(widths)
            for side in sides
        ]
        compat.include_in_checkpoints(self, self.cells)
        self._dropouts = [
            compat.keras.layers.Dropout(
                dropout, seed=None if seed is None else seed + n, **inherited
            )
            for n in range(self.num_layers - 1 if dropout else 0)
        ]

    @classmethod
    def from_weights(cls, source: Any, **options: Any) -> GRU:
        """A built layer that computes what a weights file's GRU does.

        Args:
            source: What `tfnpu.weights.read` returns, or what it takes if that has one GRU.
            **options: The layer's arguments that weights do not decide, such as `return_state`.

        Raises:
            WeightsError: If the GRU is not cuDNN's variant, or the file cannot be read.
        """
        gru = source if isinstance(source, Weights) else read_aloud(source, kind="gru")
        if gru.kind != "gru":
            raise WeightsError(f"{gru.name!r} is no GRU. Use tfnpu.layers.from_weights.")
        require_held(gru, "tfnpu.GRU", "backwards", "widths", reset_after=True)
        layer = cls(gru.units, len(gru.layers), gru.bidirectional, reverse=gru.backwards, **options)
        layer.build((None, None, gru.depth))
        directions = [direction for pair in gru.layers for direction in pair]
        for cell, direction in zip(layer.cells, directions):
            cell.set_weights(cell_layout.to_cell(direction))
        return layer

    def to_weights(self) -> GRUWeights:
        """The layer's weights in the form that `tfnpu.weights.write` takes."""
        if not self.built:
            raise ValueError("This GRU has no weights yet. Call it, or build it, first.")
        directions = [cell_layout.from_cell(cell.get_weights()) for cell in self.cells]
        layers = tuple(tuple(pair) for pair in self._by_layer(directions))
        return GRUWeights(layers, backwards=self.reverse, name=self.name)

    def build(self, input_shape: Any) -> None:
        shape = tf.TensorShape(input_shape)
        depth = shape.as_list()[2] if shape.rank == 3 else None
        if depth is None:
            layout = "[steps, batch, depth]" if self.time_major else "[batch, steps, depth]"
            raise ValueError(
                f"`inputs` must have the shape {layout}, with a known depth, but has {shape}."
            )
        for cells in self._by_layer(self.cells):
            for cell in cells:
                if not cell.built:
                    cell._bias_initializer = self.bias_initializer
                    cell.build((None, depth))
            depth = sum(cell.output_size for cell in cells)
        self.built = True

    @compat.skip_autograph
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        refuse_states_among_inputs(args[0] if args else kwargs.get("inputs"))
        # Keras does not show `lengths` to `compute_mask`, and may trace `call` as a function of its
        # own, which would lose a mask that was set there.
        results = super().__call__(*args, **kwargs)
        lengths = kwargs.get("lengths", args[4] if len(args) > 4 else None)
        outputs = results[0] if self.return_state else results
        wanted = lengths is not None and self.return_sequences and self.lengths_make_mask
        # A functional model calls its layers again with real tensors, and the mask travels then.
        if wanted and isinstance(outputs, tf.Tensor):
            running = as_sequences(outputs[:, :, 0], lengths, self.time_major).running()
            compat.narrow_mask(outputs, running if self.time_major else tf.transpose(running))
        return results

    @compat.skip_autograph
    def call(
        self,
        inputs: Any,
        initial_state: Any = None,
        mask: Any = None,
        training: Any = None,
        lengths: Any = None,
        inputs_mask: Any = None,  # Keras 3's name for `mask` once a second tensor is passed
    ) -> Any:
        if isinstance(inputs, tf.RaggedTensor):
            raise ValueError(
                "tfnpu.GRU does not take a RaggedTensor. Pad it, and pass the lengths: "
                "layer(rows.to_tensor(), lengths=rows.row_lengths())."
            )
        dtype = compat.compute_dtype(self, None)
        inputs = tf.cast(inputs, dtype)
        sequences = as_sequences(inputs, lengths, self.time_major)
        compaction = self._compaction(inputs, sequences, inputs_mask if mask is None else mask)
        if compaction is not None:
            compacted = compaction.compact()
            sequences = dataclasses.replace(sequences, inputs=compacted, lengths=compaction.lengths)

        outputs, states = self._run(sequences, self._initial_states(initial_state, dtype), training)

        if not self.return_sequences:
            outputs = _last_output(sequences, states[-self._directions :])
        elif compaction is not None:
            outputs = compaction.restore(outputs)
        elif not self.time_major:
            outputs = swap_time_and_batch(outputs)
        return [outputs, *states] if self.return_state else outputs

    def compute_output_shape(self, input_shape: Any) -> Any:
        leading = tf.TensorShape(input_shape).as_list()[:2]
        batch, width = leading[self.time_major], self._directions * self.cells[-1].output_size
        shape = (*leading, width) if self.return_sequences else (batch, width)
        states = [(batch, cell.state_size) for cell in self.cells]
        return [shape, *states] if self.return_state else shape

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        mask = tf.nest.flatten(mask)[0] if self.return_sequences else None
        return [mask, *[None] * len(self.cells)] if self.return_state else mask

    def get_config(self) -> dict[str, Any]:
        plain = "num_layers bidirectional dropout return_sequences return_state reverse time_major"
        others = "seed", "go_backwards", "lengths_make_mask"
        config = super().get_config()
        if self.activity_regularizer is not None:  # Keras 2 leaves it to each layer to save this.
            regularizer = compat.keras.regularizers.serialize(self.activity_regularizer)
            config["activity_regularizer"] = regularizer
        if any(cell.trainable != self.trainable for cell in self.cells):
            config["trainable_cells"] = [cell.trainable for cell in self.cells]
        return {
            **config,
            **{name: getattr(self, name) for name in (*plain.split(), *others)},
            # Whoever loads the model may lack the kernel, and has not asked to export it.
            "engine": "auto" if self.engine == "native" else self.engine,
            "units": self.units if isinstance(self.units, int) else list(self.units),
            "kernel_initializer": compat.serialize_initializer(self.kernel_initializer),
            "bias_initializer": compat.serialize_initializer(self.bias_initializer),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> GRU:
        if "recurrent_activation" in config:  # TensorFlow 1.15 sends Keras's own "GRU" here too.
            return compat.keras.layers.GRU.from_config(config)
        arguments = compat.with_initializers(config)
        trainable_cells = arguments.pop("trainable_cells", ())
        # A model that was saved without this key was trained without that mask.
        lengths_make_mask = arguments.pop("lengths_make_mask", False)
        if not arguments.get("go_backwards"):  # A subclass's constructor may not take it.
            arguments.pop("go_backwards", None)
        layer = cls(**arguments)
        layer.lengths_make_mask = lengths_make_mask
        for cell, trainable in zip(layer.cells, trainable_cells):
            cell.trainable = trainable
        return layer

    @property
    def trainable(self) -> bool:
        return super().trainable

    @trainable.setter
    def trainable(self, value: bool) -> None:
        compat.keras.layers.Layer.trainable.fset(self, value)
        # In a session's graph, Keras does not pass it on to the layers in a list.
        for cell in getattr(self, "cells", ()):
            cell.trainable = value

    @property
    def dtype_policy(self) -> Any:
        return super().dtype_policy

    @dtype_policy.setter
    def dtype_policy(self, value: Any) -> None:
        compat.keras.layers.Layer.dtype_policy.__set__(self, value)
        for inner in (*self.cells, *self._dropouts):
            inner.dtype_policy = value

    @property
    def _directions(self) -> int:
        return 2 if self.bidirectional else 1

    def _by_layer(self, items: Sequence[Any]) -> list[Sequence[Any]]:
        return [items[i : i + self._directions] for i in range(0, len(items), self._directions)]

    def _compaction(self, inputs: tf.Tensor, sequences: Sequences, mask: Any) -> Compaction | None:
        mask = tf.nest.flatten(mask)[0]
        if mask is None:
            return None
        mask = tf.cast(mask, tf.bool)
        known = [sequences.static_steps, sequences.static_batch]
        expected = known if self.time_major else known[::-1]
        if not mask.shape.is_compatible_with(expected):
            raise ValueError(
                f"`mask` must have the first two sizes of `inputs`, {expected}, but has the shape "
                f"{mask.shape}."
            )
        mask = tf.transpose(mask, [1, 0]) if self.time_major else mask
        if sequences.lengths is not None:
            mask &= tf.range(sequences.steps) < sequences.lengths[:, None]
        return Compaction(inputs, mask, self.time_major)

    def _initial_states(self, given: Any, dtype: tf.DType) -> list[Any]:
        if given is None:
            return [None] * len(self.cells)
        states = [tf.cast(state, dtype) for state in tf.nest.flatten(given)]
        if len(states) == 1 and states[0].shape.rank == 3:
            states = tf.unstack(states[0], states[0].shape.as_list()[0] or len(self.cells))
        shapes = [[None, cell.state_size] for cell in self.cells]
        if len(states) != len(shapes) or not all(
            state.shape.is_compatible_with(shape) for state, shape in zip(states, shapes)
        ):
            raise ValueError(
                f"`initial_state` must hold one state for each layer and direction, of the shapes "
                f"{shapes}, but holds {[str(state.shape) for state in states]}."
            )
        return states

    def _run(self, sequences: Sequences, starts: list[Any], training: Any) -> tuple[Any, list[Any]]:
        loop: Any = npu_bidirectional_dynamic_rnn if self.bidirectional else npu_dynamic_rnn
        values = sequences.reverse(sequences.inputs) if self.reverse else sequences.inputs
        states, options = [], {"training": training, "engine": self.engine}
        for n, (cells, start) in enumerate(zip(self._by_layer(self.cells), self._by_layer(starts))):
            if n and self._dropouts:
                values = self._dropouts[n - 1](values, training=training)
            values, *last = loop(*cells, values, *start, values.dtype, sequences.lengths, **options)
            states += last
        return sequences.reverse(values) if self.reverse else values, states


def _last_output(sequences: Sequences, states: list[tf.Tensor]) -> tf.Tensor:
    """A GRU's last output is its last state, except that it is zero for a row of no steps."""
    joined = tf.concat(states, 1)
    lengths = sequences.steps if sequences.lengths is None else sequences.lengths
    return tf.compat.v1.where(tf.greater(lengths, 0), joined, tf.zeros_like(joined))


def _widths(units: int | Sequence[int], num_layers: int) -> list[int]:
    widths = list(units) if isinstance(units, (list, tuple)) else [units] * num_layers
    if len(widths) != num_layers:
        raise ValueError(
            f"`units` lists {len(widths)} widths, but `num_layers` is {num_layers}. "
            "Give one width, or one for each layer."
        )
    return [whole_number("units", width, at_least=1) for width in widths]


def _check_dropout(dropout: float, num_layers: int) -> None:
    if not 0 <= dropout < 1:
        raise ValueError(f"`dropout` must be at least 0 and less than 1, but is {dropout!r}.")
    if dropout and num_layers == 1:
        warnings.warn(
            "`dropout` acts between layers, so with one layer it does nothing. To drop inputs, "
            "put a Dropout layer in front.",
            stacklevel=3,
        )
