"""The GRUs that run in TensorFlow."""

from __future__ import annotations

import functools
import warnings
from typing import Any, Callable, NamedTuple

import keras
import numpy as np
import tensorflow as tf

from tfnpu import GRU, CudnnCompatibleGRUCell
from tfnpu._src.weights.cell_layout import to_cell
from tfnpu.weights import Direction, GRUWeights

from . import loops
from .contender import Contender
from .problem import Problem, reorder

# Keras warns that it passes no mask on to later layers, of which there are none.
warnings.filterwarnings("ignore", "Layer .* was passed an input with a mask")


class Model(NamedTuple):
    """A step that is not yet in a `tf.function`, and the way to and from its own layout."""

    step: Callable[..., Any]
    arguments: Callable[[Problem], list[Any]]
    read: Callable[[Any], list[Any]]
    time_axis: int

    def contender(self, problem: Problem, **function_options: Any) -> Contender:
        function = tf.function(self.step, **function_options)
        return Contender(functools.partial(function, *self.arguments(problem)), self.read)


def ours(problem: Problem) -> Contender:
    return cell_model(problem, loops.ours).contender(problem)


def native(problem: Problem) -> Contender:
    return cell_model(problem, functools.partial(loops.ours, engine="native")).contender(problem)


def empty_call(problem: Problem) -> Callable[[], Any]:
    """What `tf.function` itself costs: the contenders' arguments in, and one of them back."""
    step = loops.make_step(lambda inputs, _: inputs, [], training=False)
    return cell_model(problem)._replace(step=step).contender(problem).run


def static_rnn(problem: Problem) -> Contender:
    return cell_model(problem, loops.static_rnn).contender(problem)


def dynamic_rnn(problem: Problem) -> Contender:
    return cell_model(problem, loops.dynamic_rnn).contender(problem)


def keras_gru(problem: Problem) -> Contender:
    return keras_model(problem).contender(problem)


def keras_gru_with_xla(problem: Problem) -> Contender:
    return keras_model(problem).contender(problem, jit_compile=True)


def cell_model(
    problem: Problem, loop: Callable[..., Any] = loops.ours, time_axis: int = 0
) -> Model:
    units = problem.case.shape.units
    cell = CudnnCompatibleGRUCell(units)
    cell.build((None, units))
    cell.set_weights(to_cell(_direction(problem)))
    return _on_our_cell(problem, functools.partial(loop, cell), cell.weights, time_axis)


def layer_model(problem: Problem) -> Model:
    layer = GRU.from_weights(GRUWeights(((_direction(problem),),)), return_sequences=True)
    return _on_our_cell(problem, lambda x, lengths: layer(x, lengths=lengths), layer.weights, 1)


def _on_our_cell(problem: Problem, forward: Any, weights: list[Any], time_axis: int) -> Model:
    def arguments(data: Problem) -> list[Any]:
        inputs, upstream = (array.swapaxes(0, time_axis) for array in (data.inputs, data.upstream))
        return _tensors(inputs, data.lengths, upstream)

    def read(result: Any) -> list[Any]:
        arrays = [tensor.numpy() for tensor in result]
        sequences = [array.swapaxes(0, time_axis) for array in arrays[:2]]
        return sequences + _to_keras_layout(*arrays[2:]) if problem.case.training else sequences

    return Model(
        loops.make_step(forward, weights, problem.case.training), arguments, read, time_axis
    )


def keras_model(problem: Problem) -> Model:
    units = problem.case.shape.units
    layer = keras.layers.GRU(units, return_sequences=True, zero_output_for_mask=True)
    layer.build((None, None, units))
    layer.set_weights(problem.weights)

    def arguments(data: Problem) -> list[Any]:
        return _tensors(data.inputs.swapaxes(0, 1), data.mask(), data.upstream.swapaxes(0, 1))

    def read(result: Any) -> list[Any]:
        arrays = [tensor.numpy() for tensor in result]
        return [array.swapaxes(0, 1) for array in arrays[:2]] + arrays[2:]

    def forward(inputs: Any, mask: Any) -> Any:
        return layer(inputs, mask=mask)

    step = loops.make_step(forward, layer.weights, problem.case.training)
    return Model(step, arguments, read, time_axis=1)


def _tensors(*arrays: Any) -> list[Any]:
    return [None if array is None else tf.constant(array) for array in arrays]


def _direction(problem: Problem) -> Direction:
    kernel, recurrent, (input_bias, state_bias) = problem.weights
    return Direction(kernel, recurrent, input_bias, state_bias)


def _to_keras_layout(*gradients: Any) -> list[Any]:
    gate_kernel, gate_bias, input_kernel, state_kernel, input_bias, state_bias = gradients
    input_gates, state_gates = np.split(gate_kernel, 2)
    # The cell's gate bias is the sum of Keras's two, so each has its gradient.
    bias = np.block([[gate_bias, input_bias], [gate_bias, state_bias]])
    kernels = np.hstack([input_gates, input_kernel]), np.hstack([state_gates, state_kernel])
    return [reorder(gradient, "rzc", "zrc") for gradient in (*kernels, bias)]
