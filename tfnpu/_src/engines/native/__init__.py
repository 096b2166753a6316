"""CudnnCompatibleGRUCell on the C kernel, as one op for each pass."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ... import compat
from .. import gru, gru_passes
from ..call import Call
from ..gru_gradient import Passes
from ..gru_passes import Operands
from ..layouts import Padded, WholeBatch
from ..sequences import Sequences
from . import library


def obstacle(call: Call) -> str | None:
    if isinstance(library.LOADED, library.Missing):
        return library.LOADED.reason
    if call.on_npu:
        return "it runs on a CPU, not an Ascend NPU"
    if compat.inside_xla():
        return "XLA cannot compile it"
    reason = gru.obstacle(call)
    if reason is not None:
        return reason
    dtype = compat.compute_dtype(call.cell, call.sequences.inputs.dtype)
    if dtype != tf.float32:
        return f"it computes in float32, not {dtype.name}"
    return "the inputs have no depth" if call.sequences.inputs.shape[2] == 0 else None


def drawback(call: Call) -> str | None:
    """Why "auto" should pass over this engine, even if it can run the call."""
    if not tf.executing_eagerly():
        return "a graph with it would need tfnpu wherever it is exported to"
    return "there is a GPU" if tf.config.experimental.get_visible_devices("GPU") else None


def run(call: Call) -> tuple[Any, Any]:
    library.follow_threads()

    def layer(*arguments: Any) -> tf.Tensor:
        ops = _Ops(may_train=call.training is not False)
        passes = Passes(ops.forward, ops.backward, _in_plain_ops)
        return gru.layer_of(passes, WholeBatch(call.sequences))(*arguments)

    return gru.run(call, layer)


class _Ops:
    """One layer's two ops.

    Keeping records for the backward op slows inference and takes four times the outputs' memory.
    So in a graph, the forward op keeps them only once a gradient is built. Where that comes too
    late, the backward op computes them again.
    """

    def __init__(self, may_train: bool) -> None:
        assert isinstance(library.LOADED, library.Kernel)
        self._ops, self._may_train = library.LOADED.ops, may_train
        self._eager = tf.executing_eagerly()
        self._forward_in_graph: tf.Operation | None = None

    def forward(self, operands: Operands, lengths: tf.Tensor) -> tuple[tf.Tensor, Any]:
        keeps_records = self._eager and self._may_train
        outputs, records = self._ops.tfnpu_gru(*operands, lengths, int(keeps_records))
        units = operands.state.shape.as_list()[1]
        outputs.set_shape(operands.inputs.shape[:2].concatenate([units]))
        records.set_shape([None, 4 * units])
        self._forward_in_graph = None if self._eager else outputs.op
        return outputs, (outputs, records)

    def backward(
        self, operands: Operands, lengths: tf.Tensor, saved: Any, d_outputs: tf.Tensor
    ) -> Operands:
        if self._eager and not tf.executing_eagerly():  # Nobody has asked for the op in a graph.
            return _gradient_in_plain_ops(operands, lengths, d_outputs)
        if self._forward_in_graph is not None:
            # Private: no public API changes an attribute of an op that is already in a graph.
            self._forward_in_graph._set_attr("keeps_records", tf.compat.v1.AttrValue(i=1))
            self._forward_in_graph = None
        return Operands(*self._ops.tfnpu_gru_grad(*operands, lengths, *saved, d_outputs))


def _padded(inputs: tf.Tensor, lengths: tf.Tensor) -> Padded:
    known = inputs.shape.as_list()[:2]
    steps, batch = (tf.shape(inputs)[axis] if n is None else n for axis, n in enumerate(known))
    return Padded(Sequences(inputs, steps, batch, lengths))


def _in_plain_ops(operands: Operands, lengths: tf.Tensor) -> tuple[tf.Tensor, Any]:
    layout = _padded(operands.inputs, lengths)
    rows, saved = gru_passes.forward(
        operands._replace(inputs=layout.rows(operands.inputs)), layout.counts
    )
    return layout.outputs(rows), saved


def _gradient_in_plain_ops(
    operands: Operands, lengths: tf.Tensor, d_outputs: tf.Tensor
) -> Operands:
    layout = _padded(operands.inputs, lengths)
    in_rows = operands._replace(inputs=layout.rows(operands.inputs))
    _, saved = gru_passes.forward(in_rows, layout.counts)
    gradients = gru_passes.backward(in_rows, layout.counts, saved, layout.rows(d_outputs))
    return gradients._replace(inputs=layout.outputs(gradients.inputs))
