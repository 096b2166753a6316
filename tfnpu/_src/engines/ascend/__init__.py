"""Each plain LSTM or cuDNN GRU of a compiled step, on Huawei's fused op.

This has never run on a card, only on stand-ins for the ops. So "auto" does not pick it.
"""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ... import compat
from ...compiler import CompiledStep, Obstacle
from ...compiler.program import OPERANDS, SEQUENCE
from .. import compiled
from ..call import Call
from ..graph_ops import nodes
from ..sequences import Sequences
from . import kernels, recognition
from .recognition import Affine, Columns, Layer

# The kernels work in tiles of this size, and Huawei does not say what other sizes do.
_TILE = 16
_NO_GRADIENT = (
    'engine="ascend" cannot differentiate an LSTM\'s last `c` when the rows have lengths, because '
    'Huawei\'s gradient op takes none. Pass engine="auto".'
)


def obstacle(call: Call) -> str | None:
    if not call.on_npu:
        return "no Ascend NPU is in use"
    if compat.inside_xla():
        return "XLA cannot compile Huawei's ops"
    if call.sequences.static_batch == 0:
        return "the batch has no rows"
    step = call.compiled()
    if isinstance(step, Obstacle):
        return str(step)
    try:
        layers = recognition.layers_of(step.program)
    except Obstacle as reason:
        return str(reason)
    for layer in layers:
        dtype = step.program.nodes[layer.h.new].dtype
        if dtype not in ("float16", "float32"):
            return f"Huawei's ops do not take {dtype}"
    try:
        compat.npu_ops()
    except Exception as error:  # Native libraries fail to load with errors of many kinds.
        return f"{compat.NPU_ADAPTER}'s ops did not load ({type(error).__name__}: {error})"
    return None


def run(call: Call) -> tuple[Any, Any]:
    return compiled.run(call, lambda *arguments: _Run(*arguments).results())


class _Run:
    """Runs one layer after another. What lies between them runs once, over all steps."""

    def __init__(self, step: CompiledStep, sequences: Sequences, state: list[tf.Tensor]) -> None:
        self._program, self._sequences = step.program, sequences
        self._layers = recognition.layers_of(step.program)
        self._values: dict[int, tf.Tensor] = {}
        operands = step.operands(sequences.finite_inputs(), state, sequences.steps, sequences.batch)
        for n, node in enumerate(step.program.nodes):
            if node.op in OPERANDS:
                value = tf.cast(operands[node.attribute], node.dtype)
                is_sequence = node.op == SEQUENCE
                self._values[n] = tf.reshape(value, [-1, node.width]) if is_sequence else value

    def results(self) -> list[tf.Tensor]:
        program, last = self._program, {}
        for layer in self._layers:
            last.update(self._run_layer(layer))
        states = [
            tf.concat([last[slot.old] for slot in recognition.slots_of(program, state)], 1)
            for state, _ in program.updates
        ]
        return [*map(self._sequence, program.outputs), *states]

    def _run_layer(self, layer: Layer) -> dict[Columns, tf.Tensor]:
        """Adds the layer's output to the values, and returns its last states."""
        units, inputs = layer.h.old.width, layer.inputs()
        dtype = self._program.nodes[layer.h.new].dtype
        of_inputs, of_state = zip(*layer.gates)
        depths = {rows: self._program.nodes[rows].width for rows in inputs}
        input_kernel, input_bias = self._weights(of_inputs, depths, units, dtype)
        state_kernel, state_bias = self._weights(of_state, {layer.h.old.node: units}, units, dtype)
        x = _tiled(tf.concat([self._sequence(rows) for rows in inputs], 2))
        h, last = _tiled(self._columns(layer.h.old)), {}
        if layer.c is None:
            all_h = kernels.gru(x, [input_kernel, state_kernel], [input_bias, state_bias], h)
        else:
            kernel, c = tf.concat([input_kernel, state_kernel], 0), self._columns(layer.c.old)
            all_h, all_c = kernels.lstm(x, kernel, input_bias, h, _tiled(c))
            if self._sequences.lengths is not None:
                all_c = tf.raw_ops.PreventGradient(input=all_c, message=_NO_GRADIENT)
            last[layer.c.old] = self._sequences.last(all_c[:, :, :units], c)
        all_h = all_h[:, :, :units]
        self._values[layer.h.new] = tf.reshape(all_h, [-1, units])
        return {**last, layer.h.old: self._sequences.last(all_h, self._columns(layer.h.old))}

    def _weights(
        self, gates: tuple[Affine, ...], depths: dict[int, int], units: int, dtype: str
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The gates' matrices and biases side by side. Units that fill up a tile stay at zero."""

        def block(gate: Affine, rows: int) -> tf.Tensor:
            parts = [self._columns(matrix) for each, matrix in gate.products if each == rows]
            return tf.add_n(parts or [tf.zeros([depths[rows], units], dtype)])

        matrices, biases = [], []
        for gate in gates:
            matrices.append(_tiled(tf.concat([block(gate, rows) for rows in depths], 0), axes=2))
            constant = tf.constant(gate.constant, dtype, [units])
            biases.append(_tiled(sum(map(self._columns, gate.biases), constant)))
        return tf.concat(matrices, 1), tf.concat(biases, 0)

    def _columns(self, columns: Columns) -> tf.Tensor:
        return self._values[columns.node][..., columns.start : columns.start + columns.width]

    def _sequence(self, n: int) -> tf.Tensor:
        """A node's values as `[steps, batch, width]`, with zeros in the padding."""
        program, sequences = self._program, self._sequences
        nodes.evaluate(program, recognition.between(program, self._layers, [n]), self._values)
        shape = [sequences.steps, sequences.batch, program.nodes[n].width]
        return sequences.zero_padding(tf.reshape(self._values[n], shape))


def _tiled(tensor: tf.Tensor, axes: int = 1) -> tf.Tensor:
    """With zeros added to the last `axes` axes, up to whole tiles."""
    sizes = tensor.shape.as_list()
    added = [[0, 0]] * (len(sizes) - axes) + [[0, -size % _TILE] for size in sizes[-axes:]]
    return tf.pad(tensor, added) if any(after for _, after in added) else tensor
