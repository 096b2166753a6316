"""Runs one of `tfnpu.layers` beside its twin from Keras, on the same weights and seeds."""

import contextlib
import logging

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tfnpu._src import compat

from .. import harness

keras = compat.keras
# An eager call of fewer than 12 steps would only ever take the plain loop.
BATCH, STEPS, DEPTH, UNITS = 6, 13, 3, 5
(X,) = harness.random_arrays((BATCH, STEPS, DEPTH))
_ROWS = "1111111111111 1111000000000 0000000011111 0101100100110 0000000000000 1000000000001"
MASK = np.array([list(map(int, row)) for row in _ROWS.split()], bool)

needs_keras_3 = pytest.mark.skipif(not compat.KERAS_3, reason="Keras 2 keeps its own loop")
# Some releases of Keras 3 pass no mask on from an RNN, and say so.
ignore_lost_masks = pytest.mark.filterwarnings("ignore:Layer .* was passed an input with a mask")


def forget_names():
    """Start a new Keras session, without Keras 3's slow collection of garbage."""
    keras.backend.clear_session(**({"free_memory": False} if compat.KERAS_3 else {}))


def randomize(layer):
    """Give every weight random values, since zero biases would hide a mistake."""
    shapes = [array.shape for array in layer.get_weights()]
    layer.set_weights(harness.random_arrays(*shapes, seed=4))


@contextlib.contextmanager
def loops_taken():
    """Collects the name of each engine that runs, and "keras" for Keras's loop."""
    taken = []

    class Collector(logging.Handler):
        def emit(self, record):
            taken.append(record.args[0] if record.msg.startswith("engine") else "keras")

    logger, collector = logging.getLogger("tfnpu"), Collector()
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(collector)
    try:
        yield taken
    finally:
        logger.removeHandler(collector)
        logger.setLevel(level)


def results(layer, mode, masked, with_state, training, steps=STEPS, calls=1):
    """Each call's outputs and gradients, and then the losses and every variable, seeds included."""
    layer.build((BATCH, steps, DEPTH))
    randomize(layer)
    zeros = layer.get_initial_state(BATCH) if with_state else []
    states = harness.random_arrays(*[zero.shape for zero in tf.nest.flatten(zeros)], seed=2)

    def run(x, mask, *states):
        def compute():
            start = tf.nest.pack_sequence_as(zeros, states) if states else None
            given = tf.cast(mask, tf.bool) if masked else None
            return layer(x, initial_state=start, mask=given, training=training)

        return harness.with_gradients(compute, [x, *states], lambda: layer.trainable_weights)

    arrays = [X[:, :steps], MASK[:, :steps].astype(np.int32), *states]
    function = harness.prepare(mode, lambda: run, arrays, 0 if layer.unroll or mode == "jit" else 2)
    returned = [function(*arrays) for _ in range(calls)]
    losses = layer.losses if mode == "eager" else []
    return returned, losses, [variable.numpy() for variable in layer.variables]


def compare(make, mode, masked, with_state=True, training=True, tolerance=1e-4, **options):
    """Check `make(tfnpu.layers)` against `make(keras.layers)`, and return the loops it took."""
    both = []
    for layers in keras.layers, tfnpu.layers:
        keras.utils.set_random_seed(0)
        with loops_taken() as taken:
            both.append(results(make(layers), mode, masked, with_state, training, **options))
    theirs, ours = both
    tf.nest.assert_same_structure(ours, theirs)
    assert [a.dtype for a in tf.nest.flatten(ours)] == [a.dtype for a in tf.nest.flatten(theirs)]
    harness.assert_close(ours, theirs, tolerance)
    return set(taken)


def compare_training(build, folder, batch_size, tolerance=1e-4):
    """Check that a model on our layers loads the original's weights, and then fits as it does.

    `build(layers)` returns the model, its loss, the inputs and the targets.
    """
    both, path = [], folder / "original.weights.h5"
    for layers in keras.layers, tfnpu.layers:
        forget_names()
        keras.utils.set_random_seed(0)
        model, loss, x, y = build(layers)
        if layers is keras.layers:
            randomize(model)
            model.save_weights(path)
        else:
            model.load_weights(path)
        model.compile(keras.optimizers.SGD(0.1), loss)
        with loops_taken() as taken:
            history = model.fit(x, y, batch_size, epochs=2, shuffle=False, verbose=0).history
            batch = tf.nest.map_structure(lambda array: array[:batch_size], x)
            both.append([history, model.get_weights(), model.predict_on_batch(batch)])
    harness.assert_close(both[1], both[0], tolerance)
    return set(taken)
