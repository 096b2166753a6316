"""A compiled step on the C kernel, as one op for each pass."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from ... import compat
from ...compiler import CompiledStep, Program, Programs, with_backward
from ...compiler.padding import with_padding
from ...compiler.program import SEQUENCE
from .. import compiled
from ..call import Call
from ..gradient import Passes, Tensors, differentiable
from ..graph_ops import layouts
from ..sequences import Sequences
from . import encoding, library


def obstacle(call: Call) -> str | None:
    if isinstance(library.LOADED, library.Missing):
        return library.LOADED.reason
    if call.on_npu:
        return "it runs on a CPU, not an Ascend NPU"
    if compat.inside_xla():
        return "XLA cannot compile it"
    return compiled.obstacle(call) or encoding.obstacle(compiled.step_of(call).program)


def drawback(call: Call) -> str | None:
    """Why "auto" should pass over this engine, even if it can run the call."""
    if not (tf.executing_eagerly() or compat.in_keras_step()):
        return "a graph with it would need tfnpu wherever it is exported to"
    if tf.config.experimental.get_visible_devices("GPU"):
        return "there is a GPU"
    if not tf.executing_eagerly():
        if compat.in_vectorized_map():
            return "tf.vectorized_map cannot vectorize it"
        # Devices name a job once the program has joined a cluster, as a strategy with workers does.
        for device in tf.config.list_logical_devices():
            if device.device_type != "CPU" or tf.DeviceSpec.from_string(device.name).job:
                return f"the step may run on {device.name}"
    return None


def run(call: Call) -> tuple[Any, Any]:
    library.follow_threads()
    return compiled.run(call, functools.partial(_run_step, call.training is not False))


def _run_step(
    may_train: bool, step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]
) -> list[tf.Tensor]:
    operands = step.operands(sequences.inputs, state, sequences.steps, sequences.batch)
    programs = with_backward(step.program, len(operands), step.fixed)
    steps, lengths = tf.convert_to_tensor(sequences.steps, tf.int32), sequences.lengths
    lengths = tf.fill([sequences.batch], steps) if lengths is None else lengths
    reads_data = compat.tapes_ignore([operands[n] for n in step.program.operands(SEQUENCE)])
    ops = _Ops(step, programs, sequences, may_train, reads_data)
    passes = Passes(ops.forward, ops.backward, programs.targets, ops.in_plain_ops)
    return differentiable(passes, [*operands, steps, lengths])


class _Ops:
    """One call's two ops. Their operands are the program's, then the steps and the lengths.

    Keeping records for the backward op slows inference and takes several times the outputs' memory.
    So in a graph, the forward op keeps them only once a gradient is built. Where that comes too
    late, the backward op computes them again.

    A sixth of an LSTM's products are for the gradient of its inputs, which is rarely wanted if they
    are plain data. So with `reads_data`, a backward op of its own computes that gradient, and
    TensorFlow prunes it if nothing reads it.
    """

    def __init__(
        self,
        step: CompiledStep,
        programs: Programs,
        sequences: Sequences,
        may_train: bool,
        reads_data: bool,
    ) -> None:
        assert isinstance(library.LOADED, library.Kernel)
        self._ops, self._programs, self._sequences = library.LOADED.ops, programs, sequences
        self._step, self._reads_data = step, reads_data
        self._eager = tf.executing_eagerly()
        self._keeps_records = self._eager and may_train
        self._forward_in_graph: tf.Operation | None = None

    def forward(self, operands: Tensors) -> tuple[Tensors, Any]:
        *operands, steps, lengths = operands
        program = self._programs.forward
        results, records = self._ops.tfnpu_rnn(
            encoding.encode(self._programs).forward,
            steps,
            lengths,
            _as_floats(operands),
            result_count=len(program.outputs) + len(program.updates),
            keeps_records=int(self._keeps_records),
        )
        compiled.set_shapes(program, self._sequences, results)
        self._forward_in_graph = None if self._eager else records.op
        return results, records

    def backward(self, operands: Tensors, records: tf.Tensor, upstream: Tensors) -> Tensors:
        if self._eager and not tf.executing_eagerly():  # Nobody has asked for the op in a graph.
            return self._gradient_in_plain_ops(operands, upstream)
        if self._forward_in_graph is not None:
            compat.set_attribute(self._forward_in_graph, "keeps_records", 1)
            self._forward_in_graph = None
        *operands, steps, lengths = operands
        arguments = [*_as_floats(operands), *upstream]

        def run(programs: Programs) -> Tensors:
            forward, backward = encoding.encode(programs)
            count = len(programs.targets)
            return self._ops.tfnpu_rnn_grad(
                forward, steps, lengths, arguments, backward, records, result_count=count
            )

        parts, count = run(self._programs), len(self._programs.backward.outputs)
        if self._reads_data and not self._eager and 0 < count < len(parts):
            return [*parts[:count], *run(self._programs.without_sequence_gradients())]
        return parts

    def in_plain_ops(self, operands: Tensors) -> Tensors:
        return layouts.run_plainly(*self._padded(operands))

    def _gradient_in_plain_ops(self, operands: Tensors, upstream: Tensors) -> Tensors:
        program, operands, layout = self._padded(operands)
        programs = with_backward(program, len(operands), self._step.fixed)
        assert programs.targets == self._programs.targets
        return layouts.run_backward(programs, operands, upstream, layout)

    def _padded(self, operands: Tensors) -> tuple[Program, Tensors, layouts.Padded]:
        """Not packed rows, whose uneven steps neither a Jacobian nor XLA can take."""
        *operands, steps, lengths = operands
        program, known = self._step.program, self._sequences
        steps, batch = known.static_steps or steps, known.static_batch or tf.size(lengths)
        for n in program.operands(SEQUENCE):
            operands[n] = Sequences(operands[n], steps, batch, lengths).finite_inputs()
        layout = layouts.Padded(Sequences(None, steps, batch, lengths))
        return with_padding(program, len(operands)), [*operands, layout.running()], layout


def _as_floats(operands: Tensors) -> list[tf.Tensor]:
    """The kernel holds a boolean as 0 or 1."""
    return [tf.cast(operand, tf.float32) for operand in operands]
