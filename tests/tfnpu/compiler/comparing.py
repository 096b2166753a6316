"""Runs one cell on several engines, with the same random weights, states and gradients."""

import numpy as np
import tensorflow as tf

from tfnpu import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from tfnpu._src import compat
from tfnpu._src.cells import protocol

from .. import harness

STEPS, BATCH, DEPTH, UNITS = 6, 4, 3, 5
RAGGED = (2, 6, 0, 3)
PORTABLE_AND_NATIVE = ("fused", "native")
# The cells of TensorFlow 1 need its variable scopes, and so a session.
SESSION_MODE = "session_v1"


class Cell(tf.Module):
    """A cell as people write them: `step(self, x, state)`, with weights from `self.weight`."""

    def __init__(self, step, state_size=UNITS, **attributes):
        super().__init__()
        # In `vars`, because a tf.Module would wrap the lists and tuples that are assigned to it.
        vars(self).update(attributes, step=step, state_size=state_size)
        self.made = {}

    def weight(self, name, *shape):
        if name not in self.made:
            (value,) = harness.random_arrays(shape or (1,), seed=len(self.made) + 1)
            with tf.init_scope():
                self.made[name] = tf.Variable(value.reshape(shape))
        return self.made[name]

    def dense(self, name, x, width=UNITS):
        kernel = self.weight(name, x.shape.as_list()[1], width)
        return tf.matmul(x, kernel) + self.weight(f"{name} bias", width)

    def __call__(self, inputs, state):
        return self.step(self, inputs, state)


def simple(update, **attributes):
    """A cell whose output is its state: `update(cell, x, h)`."""
    return Cell(lambda cell, x, h: (update(cell, x, h),) * 2, **attributes)


def results_by_engine(
    make_cell,
    engines,
    mode=harness.USUAL_MODE,
    lengths=RAGGED,
    unknown_axes=0,
    shape=(STEPS, BATCH, DEPTH),
    **options,
):
    """For each engine, the results and the gradients of the inputs, first state and weights."""

    def model(x, weights, cell):
        zeros = protocol.zero_state(cell, shape[1], tf.float32)
        shapes = [leaf.shape.as_list() for leaf in tf.nest.flatten(zeros)]
        leaves = [tf.constant(array) for array in harness.random_arrays(*shapes, seed=7)]
        state = tf.nest.pack_sequence_as(zeros, leaves)

        def run(engine):
            # The scope makes every engine's call find the same variables.
            with harness.v1.variable_scope("shared", reuse=harness.v1.AUTO_REUSE):
                return npu_dynamic_rnn(cell, x, state, None, lengths, engine=engine, **options)

        return {
            engine: harness.with_gradients(lambda e=engine: run(e), [x, *leaves], weights)
            for engine in engines
        }

    (x,) = harness.random_arrays(shape)
    if mode in harness.SESSION_MODES:
        with harness.session_graph(mode == "session_v2"), harness.v1.Session() as session:
            slot = harness.v1.placeholder(
                tf.float32, [None] * unknown_axes + [*shape[unknown_axes:]]
            )
            results = model(slot, harness.v1.trainable_variables, make_cell())
            session.run(harness.v1.global_variables_initializer())
            for variable, value in _random_values(harness.v1.trainable_variables()):
                session.run(variable.initializer, {variable.initializer.inputs[1]: value})
            return session.run(results, {slot: x})
    cell = make_cell()
    protocol.step_function(cell, None)(
        tf.constant(x[0]), protocol.zero_state(cell, shape[1], tf.float32)
    )
    for variable, value in _random_values(cell.trainable_variables):
        variable.assign(value)

    def make_model():
        return lambda x: model(x, lambda: cell.trainable_variables, cell)

    return harness.evaluate(mode, make_model, [x], unknown_axes)


def _random_values(variables):
    shapes = [tuple(variable.shape) or (1,) for variable in variables]
    values = harness.random_arrays(*(tuple(map(int, shape)) for shape in shapes), seed=3)
    return [(v, np.reshape(value, tuple(map(int, v.shape)))) for v, value in zip(variables, values)]


def assert_like_the_loop(make_cell, engines=PORTABLE_AND_NATIVE, *, tolerance=5e-5, **options):
    engines = [engine for engine in engines if engine != "xla" or compat.HAS_XLA]
    results = results_by_engine(make_cell, ["loop", *engines], **options)
    assert all(np.isfinite(leaf).all() for leaf in tf.nest.flatten(results["loop"]))
    for engine in engines:
        tf.nest.assert_same_structure(results[engine][0], results["loop"][0])
        harness.assert_close(results[engine], results["loop"], tolerance)


# The cheapest way for each stack to run a cell.
QUICK_MODE = "session_v1" if compat.TENSORFLOW_1 else "eager"


def results_of(
    make_cell,
    engine,
    mode=QUICK_MODE,
    inputs=None,
    lengths=None,
    unknown_axes=0,
    make_state=None,
    both_directions=False,
    **options,
):
    """One engine's results and gradients, from a cell of its own, whose Python state is fresh.

    A missing gradient counts as zeros. `make_state(cell)` gives the first state, as arrays.
    """
    inputs = harness.random_arrays((STEPS, BATCH, DEPTH))[0] if inputs is None else inputs

    def make_model():
        cell = make_cell()

        def model(*leaves):
            state = make_state(cell) if make_state else _random_state(cell, inputs)
            state = tf.nest.map_structure(tf.convert_to_tensor, state)
            x = tf.nest.pack_sequence_as(inputs, list(leaves))

            def compute():
                if both_directions:
                    return npu_bidirectional_dynamic_rnn(
                        cell, cell, x, state, state, None, lengths, engine=engine, **options
                    )
                return npu_dynamic_rnn(cell, x, state, None, lengths, engine=engine, **options)

            return with_all_gradients(compute, [*leaves, *tf.nest.flatten(state)], cell)

        return model

    return harness.evaluate(mode, make_model, tf.nest.flatten(inputs), unknown_axes)


def with_all_gradients(compute, tensors, cell):
    """`compute()`, and the gradients of `tensors`, the cell's `watched` tensors and its weights."""
    tensors = [t for t in (*tensors, *getattr(cell, "watched", ())) if t.dtype.is_floating]
    if compat.runs_in_sessions():
        results = compute()
        sources = [*tensors, *harness.v1.trainable_variables()]
        gradients = tf.gradients(_loss(results), sources)
    else:
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            results = compute()
            loss = _loss(results)
        sources = [*tensors, *cell.trainable_variables]
        gradients = tape.gradient(loss, sources)
    gradients = [tf.zeros_like(s) if g is None else g for s, g in zip(sources, gradients)]
    return results, list(map(tf.convert_to_tensor, gradients))


def _loss(results):
    terms = []
    for phase, leaf in enumerate(tf.nest.flatten(results)):
        pattern = tf.sin(1.7 * tf.cast(tf.range(tf.size(leaf)), tf.float32) + phase + 0.5)
        terms.append(tf.reduce_sum(tf.reshape(tf.cast(leaf, tf.float32), [-1]) * pattern))
    return tf.add_n(terms)


def _random_state(cell, inputs):
    first = tf.nest.flatten(inputs)[0]
    shapes = [(first.shape[1], size) for size in tf.nest.flatten(cell.state_size)]
    arrays = harness.random_arrays(*shapes, seed=7, dtype=first.dtype)
    return tf.nest.pack_sequence_as(cell.state_size, arrays)
