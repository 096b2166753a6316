"""Runs a piece of model code, with all its gradients, in each way that a stack can run it."""

import contextlib

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import CudnnCompatibleGRUCell
from tfnpu._src import compat

v1 = tf.compat.v1

SESSION_MODES = ["session_v1", "session_v2"]
MODES = SESSION_MODES if compat.TENSORFLOW_1 else ["eager", "function", "jit", *SESSION_MODES]
# The way that most users of this stack run their code.
USUAL_MODE = "session_v1" if compat.TENSORFLOW_1 else "function"
GENERAL_ENGINES = ["loop", "unroll"]
COMPILING_ENGINES = ["fused", "native", "xla"] if compat.HAS_XLA else ["fused", "native"]
ENGINES = [*GENERAL_ENGINES, *COMPILING_ENGINES, "cudnn"]

needs_tf1_cells = pytest.mark.skipif(compat.KERAS_3, reason="Keras 3 has no TF1 cells")
needs_tf2 = pytest.mark.skipif(compat.TENSORFLOW_1, reason="needs TensorFlow 2")


@contextlib.contextmanager
def session_graph(control_flow_v2):
    def switch(on):
        (v1.enable_control_flow_v2 if on else v1.disable_control_flow_v2)()

    before = v1.control_flow_v2_enabled()
    switch(control_flow_v2)
    try:
        with tf.Graph().as_default() as graph:
            yield graph
    finally:
        switch(before)


def evaluate(mode, make_model, arrays, unknown_axes=0):
    """Returns the results, as arrays, of `make_model()(*tensors)`.

    `unknown_axes` hides that many leading dimensions, never the last of a float array.
    """
    return prepare(mode, make_model, arrays, unknown_axes)(*arrays)


def prepare(mode, make_model, examples, unknown_axes=0):
    """`evaluate` as a function of arrays like `examples`, which builds its graph only once."""

    def shape(array):
        hidden = min(unknown_axes, array.ndim - (array.dtype.kind != "i"))
        return [None] * hidden + list(array.shape[hidden:])

    if mode in SESSION_MODES:
        with session_graph(control_flow_v2=mode == "session_v2"):
            slots = [v1.placeholder(array.dtype, shape(array)) for array in examples]
            results = make_model()(*slots)
            session = v1.Session()
            session.run(v1.global_variables_initializer())
        return lambda *arrays: session.run(results, dict(zip(slots, arrays)))
    model = make_model()
    if mode != "eager":
        signature = [tf.TensorSpec(shape(array), array.dtype) for array in examples]
        model = tf.function(
            model, input_signature=signature, autograph=False, jit_compile=mode == "jit" or None
        )
    return lambda *arrays: tf.nest.map_structure(
        lambda t: t.numpy(), model(*map(tf.constant, arrays))
    )


def with_gradients(compute, inputs, weights=tuple):
    """`compute()` and the gradients, to `inputs` and `weights()`, of a random sum over it."""

    def weighted_sum(results):
        floats = [leaf for leaf in tf.nest.flatten(results) if leaf.dtype.is_floating]
        return tf.add_n(
            [
                tf.reduce_sum(tf.cast(leaf, tf.float32) * _pattern(leaf, index))
                for index, leaf in enumerate(floats)
            ]
        )

    return gradients_of(compute, weighted_sum, inputs, weights)


def gradients_of(compute, loss_of, inputs, weights=tuple):
    if compat.runs_in_sessions():
        results = compute()
        sources = [*inputs, *map(tf_variable, weights())]
        gradients = tf.gradients(loss_of(results), sources)
    else:
        with tf.GradientTape() as tape:
            tape.watch(list(inputs))
            results = compute()
            loss = loss_of(results)
        gradients = tape.gradient(loss, [*inputs, *weights()])
    return results, [tf.convert_to_tensor(gradient) for gradient in gradients]


def tf_variable(weight):
    return weight if isinstance(weight, tf.Variable) else weight.value


def _pattern(tensor, phase):
    count = tf.cast(tf.range(tf.size(tensor)), tf.float32)
    return tf.reshape(tf.sin(1.7 * count + phase + 0.5), tf.shape(tensor))


def assert_close(actual, expected, tolerance=2e-5):
    actual, expected = tf.nest.flatten(actual), tf.nest.flatten(expected)
    assert len(actual) == len(expected)
    for index, (ours, theirs) in enumerate(zip(actual, expected)):
        assert np.shape(ours) == np.shape(theirs), f"result {index}"
        np.testing.assert_allclose(
            np.asarray(ours, np.float64),
            np.asarray(theirs, np.float64),
            atol=tolerance,
            rtol=tolerance,
            equal_nan=False,
            err_msg=f"result {index}",
        )


def random_arrays(*shapes, seed=0, dtype=np.float32):
    rng = np.random.RandomState(seed)
    return [(0.6 * rng.randn(*shape)).astype(dtype) for shape in shapes]


def cell_with(weights, cls=None, **options):
    """A CudnnCompatibleGRUCell whose variables start as the six given arrays."""
    cell = (cls or CudnnCompatibleGRUCell)(len(weights[-1]), **options)
    add, values = cell._add_scoped_weight, iter(weights)

    def add_preset(name, shape, _):
        value = next(values)
        return add(name, shape, lambda shape, dtype=None, **_: tf.cast(value, dtype))

    cell._add_scoped_weight = add_preset
    return cell


def random_cell(depth, units, seed=1, **options):
    shapes = [(depth + units, 2 * units), (2 * units,), (depth, units), (units, units)]
    return cell_with(random_arrays(*shapes, (units,), (units,), seed=seed), **options)


def built(cell, depth, dtype="float32"):
    """Makes the variables now if it can, since a `tf.function` that makes any is traced twice."""
    if tf.executing_eagerly():
        cell(tf.zeros([1, depth], dtype), tf.zeros([1, cell.state_size], dtype))
    return cell


def built_cell(depth, units, seed=1, **options):
    return built(random_cell(depth, units, seed, **options), depth, options.get("dtype", "float32"))
