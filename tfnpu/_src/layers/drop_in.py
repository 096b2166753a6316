"""Keras's own recurrent layers, with our loop in place of their `inner_loop`.

The classes keep Keras's names, from which it derives layer names and the paths in a weights file.
"""

from __future__ import annotations

import logging
import warnings
from typing import Any

import tensorflow as tf

from .. import compat, engines
from ..engines.sequences import swap_time_and_batch
from ..loop.dynamic_rnn import npu_dynamic_rnn
from .keras_step import KerasStep
from .masks import Compaction

keras = compat.keras

_logger = logging.getLogger("tfnpu")


@compat.register_beside_keras
class RNN(compat.keras.layers.RNN):
    """`keras.layers.RNN`, for any cell, plus `engine` as in `npu_dynamic_rnn`."""

    def __init__(self, *args: Any, engine: str = "auto", **kwargs: Any) -> None:
        engines.check_name("`engine`", engine)
        if engine != "auto" and not compat.KERAS_3:
            raise ValueError(
                f'engine="{engine}" needs Keras 3, since Keras 2 has no way to replace a layer\'s '
                "loop. Leave `engine` out to run Keras's loop, or use tfnpu.GRU or "
                "tfnpu.npu_dynamic_rnn."
            )
        super().__init__(*args, **kwargs)
        self.engine = engine

    def get_config(self) -> dict[str, Any]:
        # By default the config is Keras's, so that its own class can load it.
        return {
            **super().get_config(),
            **({} if self.engine == "auto" else {"engine": self.engine}),
        }

    @compat.skip_autograph
    def inner_loop(
        self, sequences: Any, initial_state: Any, mask: Any, training: Any = False
    ) -> Any:
        step = KerasStep(self.cell, initial_state, training)
        only_mask = mask[0] if isinstance(mask, (list, tuple)) else mask
        obstacle = self._obstacle(sequences, only_mask) or step.obstacle(sequences)
        if obstacle is None:
            return self._run(step, sequences, initial_state, only_mask, training)
        _logger.info("Keras's loop: %s", obstacle)
        if self.engine != "auto":
            warnings.warn(
                f'The layer "{self.name}" runs Keras\'s loop, not engine="{self.engine}", because '
                f'{obstacle}. Pass engine="auto" to accept that.',
                RuntimeWarning,
                stacklevel=2,
            )
        return super().inner_loop(sequences, initial_state, mask, training=training)

    def _obstacle(self, sequences: Any, mask: Any) -> str | None:
        """Why this call is better left to Keras, whatever the cell computes."""
        if compat.keras_backend() != "tensorflow":
            return f"Keras's backend is {compat.keras_backend()}"
        if self.unroll:
            return "it has unroll=True"
        use_cudnn = getattr(self, "use_cudnn", False)
        if use_cudnn is True:
            return "it has use_cudnn=True"
        may_use_cudnn = use_cudnn and self.engine == "auto" and _suits_cudnn(self.cell)
        if may_use_cudnn and tf.config.get_visible_devices("GPU"):
            return "Keras can use cuDNN on the GPU"
        is_plain_lstm = type(self.cell) is keras.layers.LSTMCell and mask is None
        if is_plain_lstm and self.engine == "auto" and compat.in_onnx_export():
            return "tf2onnx makes one LSTM node of it"
        if not isinstance(sequences, tf.Tensor) or sequences.shape.rank != 3:
            return "its inputs are not one dense tensor of rank 3"
        if mask is not None and not (
            isinstance(mask, tf.Tensor)
            and mask.shape.rank == 2
            and mask.shape.is_compatible_with(sequences.shape[:2])
        ):
            return "its mask is not a tensor of the shape [batch, steps]"
        return None

    def _run(
        self, step: KerasStep, sequences: tf.Tensor, state: Any, mask: Any, training: Any
    ) -> tuple[tf.Tensor, tf.Tensor, Any]:
        """The last output, the batch-major outputs if they are wanted, and the last state."""
        if mask is None:
            compaction, lengths = None, None
            inputs = swap_time_and_batch(sequences)
            inputs = tf.reverse(inputs, [0]) if self.go_backwards else inputs
        else:
            compaction = Compaction(sequences, tf.cast(mask, tf.bool), backwards=self.go_backwards)
            inputs, lengths = compaction.compact(), compaction.lengths
        options = {"sequence_length": lengths, "training": training, "engine": self.engine}
        outputs, state = npu_dynamic_rnn(step, inputs, keras.tree.flatten(state), **options)

        repeats = not self.zero_output_for_mask
        last = outputs[-1] if compaction is None else compaction.last(outputs, repeats)
        if not self.return_sequences:
            outputs = last[:, None]
        elif compaction is None:
            outputs = swap_time_and_batch(outputs)
        else:
            outputs = compaction.restore(outputs, repeats)
        return last, outputs, step.nested(state)


@compat.register_beside_keras
class SimpleRNN(RNN, compat.keras.layers.SimpleRNN):
    """`keras.layers.SimpleRNN`, plus `engine` as in `npu_dynamic_rnn`."""


@compat.register_beside_keras
class GRU(RNN, compat.keras.layers.GRU):
    """`keras.layers.GRU`, plus `engine` as in `npu_dynamic_rnn`."""


@compat.register_beside_keras
class LSTM(RNN, compat.keras.layers.LSTM):
    """`keras.layers.LSTM`, plus `engine` as in `npu_dynamic_rnn`.

    >>> LSTM(4, return_sequences=True)(tf.ones([2, 5, 3])).shape.as_list()
    [2, 5, 4]
    """


def other_keras_name(name: str) -> Any:
    """Keras's own `Dense` and the like, so that our module can stand in for `keras.layers`."""
    if name.startswith("_") or not hasattr(keras.layers, name):
        raise AttributeError(f"Neither tfnpu.layers nor keras.layers has {name!r}.")
    return getattr(keras.layers, name)


def _suits_cudnn(cell: Any) -> bool:
    """Whether cuDNN has the equations of this LSTM or GRU cell."""
    activations = (cell.activation, cell.recurrent_activation)
    return (
        [getattr(function, "__name__", None) for function in activations] == ["tanh", "sigmoid"]
        and cell.use_bias
        and getattr(cell, "reset_after", True)
        and not cell.recurrent_dropout
    )
