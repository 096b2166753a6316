"""An LSTM cell under each loop: `BasicLSTMCell` in a session, or Keras's `LSTMCell`."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
import tensorflow as tf

from . import loops
from .contender import Contender
from .machine import thread_count
from .peers import OURS
from .problem import Problem

_LOOPS = {OURS: loops.ours, "static_rnn": loops.static_rnn, "dynamic_rnn": loops.dynamic_rnn}


def in_session(problem: Problem) -> dict[str, Contender]:
    units = problem.case.shape.units
    weights = [problem.random_weight(shape) for shape in ((2 * units, 4 * units), (4 * units,))]
    return {name: _session(problem, weights, loop) for name, loop in _LOOPS.items()}


def in_function(problem: Problem) -> dict[str, Contender]:
    units = problem.case.shape.units
    cell = tf.keras.layers.LSTMCell(units)
    cell.build((None, units))
    cell.set_weights([problem.random_weight(weight.shape) for weight in cell.weights])
    arguments = tf.constant(problem.inputs), None, tf.constant(problem.upstream)
    contenders = {}
    for name, loop in _LOOPS.items():
        forward = functools.partial(loop, cell if name == OURS else _AsTF1Cell(cell))
        function = tf.function(loops.make_step(forward, cell.weights, problem.case.training))
        contenders[name] = Contender(functools.partial(function, *arguments), _arrays)
    return contenders


def _session(problem: Problem, weights: list[Any], loop: Callable[..., Any]) -> Contender:
    v1, threads = tf.compat.v1, thread_count()
    with tf.Graph().as_default():
        inputs, upstream = (v1.placeholder(tf.float32, problem.case.shape) for _ in range(2))
        cell = v1.nn.rnn_cell.BasicLSTMCell(problem.case.shape.units)
        fetches = [loop(cell, inputs, None)]
        feed = {inputs: problem.inputs}
        if problem.case.training:
            fetches += tf.gradients(fetches[0], [inputs, *cell.weights], upstream)
            feed[upstream] = problem.upstream
        session = v1.Session(
            config=v1.ConfigProto(
                intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
            )
        )
        for variable, value in zip(cell.weights, weights):
            variable.load(value, session)
    return Contender(functools.partial(session.run, fetches, feed), _arrays)


def _arrays(result: Any) -> list[Any]:
    return [np.asarray(value) for value in result]


class _AsTF1Cell:
    """What `static_rnn` and `dynamic_rnn` ask of a cell, which Keras 3's cells no longer have."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell
        self.state_size, self.output_size = cell.state_size, cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> list[Any]:
        return [tf.zeros([batch_size, size], dtype) for size in self.state_size]

    def __call__(self, inputs: Any, state: Any) -> Any:
        return self._cell(inputs, state)
