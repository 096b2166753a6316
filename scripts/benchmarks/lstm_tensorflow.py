"""Keras's `LSTMCell` under our loop, in a `tf.function`."""

from __future__ import annotations

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from . import loops
from .contender import Contender
from .problem import Problem


def ours(problem: Problem, engine: str = "auto") -> Contender:
    units = problem.case.shape.units
    kernel, recurrent, (bias,) = problem.weights
    cell = keras.layers.LSTMCell(units)
    cell.build((None, units))
    cell.set_weights([kernel, recurrent, bias])
    forward = functools.partial(loops.ours, cell, engine=engine)
    function = tf.function(loops.make_step(forward, cell.weights, problem.case.training))
    lengths = tf.constant(problem.lengths) if problem.case.ragged else None
    arguments = tf.constant(problem.inputs), lengths, tf.constant(problem.upstream)
    return Contender(functools.partial(function, *arguments), _read)


def native(problem: Problem) -> Contender:
    return ours(problem, "native")


def _read(result: Any) -> list[Any]:
    return [np.atleast_2d(tensor.numpy()) for tensor in result]  # The problem's bias is a row.
