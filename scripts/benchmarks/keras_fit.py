"""A small model under Keras's `fit`, with Keras's recurrent layer or with ours."""

from __future__ import annotations

import math
from typing import Any

import keras
import tensorflow as tf

import tfnpu

from .cases import Shape
from .contender import Contender
from .problem import Problem

_VALUES_PER_FIT = 10_000_000


def batches(shape: Shape) -> int:
    """How many steps one timed `fit` takes: enough that starting it counts for little."""
    return min(max(_VALUES_PER_FIT // math.prod(shape), 4), 100)


def ours(problem: Problem) -> Contender:
    return _contender(problem, tfnpu.layers)


def kerass(problem: Problem) -> Contender:
    return _contender(problem, keras.layers)


def _contender(problem: Problem, layers: Any) -> Contender:
    steps, batch, units = problem.case.shape
    inputs, data = [keras.Input((steps, units))], [problem.inputs.swapaxes(0, 1)]
    if problem.case.ragged:
        inputs.append(keras.Input((steps,), dtype="bool"))
        data.append(problem.mask())
    layer = getattr(layers, problem.kind.upper())(units, return_sequences=True)
    outputs = layer(inputs[0], mask=inputs[1] if problem.case.ragged else None)
    head = keras.layers.Dense(1, kernel_initializer=keras.initializers.GlorotUniform(seed=0))
    model = keras.Model(tuple(inputs), head(outputs))
    layer.set_weights([w.reshape(v.shape) for w, v in zip(problem.weights, layer.weights)])
    model.compile("adam", "mse")
    # As for most datasets, the batch size is unknown, since the last batch could be smaller.
    rows = tf.data.Dataset.from_tensor_slices((tuple(data), problem.upstream[..., 0].T[..., None]))
    dataset = rows.batch(batch).cache().repeat(batches(problem.case.shape))
    return Contender(
        lambda: model.fit(dataset, shuffle=False, verbose=0),
        lambda _: [model.predict_on_batch(tuple(data))],
    )
