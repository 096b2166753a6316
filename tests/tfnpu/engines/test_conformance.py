"""Every engine against "loop", which test_dynamic_rnn.py compares with `static_rnn`.

Where a test has two parameters, the default run covers each value of both, but not every pair.
"""

import functools

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras, marked, pairs
from tfnpu import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from tfnpu._src import compat, engines
from tfnpu._src.engines import cudnn

from .. import harness

STEPS, BATCH, DEPTH, UNITS = 6, 4, 3, 5
RAGGED = (2, 6, 0, 3)
ENGINES = harness.ENGINES

pytestmark = pytest.mark.usefixtures("cudnn_kernels")

# Graphs with the stand-in for cuDNN are slow to build, above all on the old stacks.
on_keras3 = pytest.mark.default_on("keras3")
MODES = marked(harness.MODES, {"jit": independent_of_keras})


def engines_except(*left_out, on_cudnn=independent_of_keras):
    """The engines as parameters, with the given marker on "cudnn"."""
    names = [name for name in ENGINES if name not in left_out]
    return marked(names, {"unroll": independent_of_keras, "cudnn": on_cudnn})


every_engine = pytest.mark.parametrize("engine", engines_except())


def prepare(engine, mode, ragged, steps, unknown_axes, dtype, use, make_cell):
    def make_model():
        cell = make_cell(DEPTH, UNITS, dtype=dtype.name)

        def model(x, h0, counts=None):
            def compute():
                inputs, state = tf.cast(x, dtype), tf.cast(h0, dtype)
                results = npu_dynamic_rnn(cell, inputs, state, None, counts, engine=engine)
                assert [result.dtype for result in results] == [dtype, dtype]
                return use(*results) if use else results

            return harness.with_gradients(compute, [x, h0], lambda: cell.weights)

        return model

    return harness.prepare(
        mode, make_model, arguments(steps, RAGGED if ragged else None), unknown_axes
    )


def arguments(steps, lengths, padding=None):
    x, h0 = harness.random_arrays((steps, BATCH, DEPTH), (BATCH, UNITS))
    if padding is not None:
        x[np.arange(steps)[:, None] >= np.array(lengths)] = padding
    return [x, h0] if lengths is None else [x, h0, np.array(lengths, np.int32)]


def run(
    engine,
    mode=harness.USUAL_MODE,
    *,
    lengths=RAGGED,
    padding=None,
    steps=STEPS,
    unknown_axes=0,
    dtype="float32",
    use=None,
    make_cell=harness.built_cell,
    prepare=prepare,
):
    dtype = tf.as_dtype(dtype)
    if engine == "cudnn" and (mode == "jit" or not cudnn._op_takes(dtype)):
        pytest.skip("test_cudnn.py checks that this is refused")
    if engine == "native" and (mode == "jit" or dtype != tf.float32):
        pytest.skip("native/test_engine.py checks that this is refused")
    model = prepare(engine, mode, lengths is not None, steps, unknown_axes, dtype, use, make_cell)
    return model(*arguments(steps, lengths, padding))


# Building a graph is most of a test's time, so tests that differ only in their data share one.
rerun = functools.partial(run, prepare=functools.lru_cache(maxsize=None)(prepare))
reference = functools.partial(rerun, "loop")


def test_no_engine_is_left_out():
    # "ascend" multiplies in float16, so test_ascend.py compares it with the loop.
    left_out = set(engines.ENGINES) - {*ENGINES, "ascend"}
    assert left_out == (set() if compat.HAS_XLA else {"xla"})


@pytest.mark.parametrize(
    ("engine", "mode"),
    pairs(engines_except(), MODES, thorough_pairs=[("xla", "session_v2"), ("cudnn", "session_v2")]),
)
def test_every_way_of_running(engine, mode):
    # Here the call itself makes the variables.
    harness.assert_close(run(engine, mode, make_cell=harness.random_cell), reference())


@pytest.mark.parametrize(
    ("engine", "mode"),
    pairs(
        engines_except("unroll"),
        marked(mode for mode in harness.MODES if mode != "eager"),
        thorough_pairs=[("xla", "session_v1"), ("cudnn", "session_v1")],
    ),
)
@independent_of_keras
def test_unknown_steps_and_batch(engine, mode):
    harness.assert_close(run(engine, mode, unknown_axes=2), reference())


@harness.needs_tf2
@pytest.mark.parametrize(("steps", "lengths"), [(32, None), (37, (37, 16, 0, 17))])
@independent_of_keras
def test_xla_carries_state_and_gradients_across_chunks(steps, lengths):
    options = {"steps": steps, "lengths": lengths}
    harness.assert_close(run("xla", unknown_axes=1, **options), reference(**options))


def assert_same(actual, expected):
    tf.nest.assert_same_structure(actual, expected)
    harness.assert_close(actual, expected)


@functools.lru_cache(maxsize=None)
def stacks_in_both_directions(engine, widths):
    # The fast engines share the code that makes a stack's variables, so one of them runs it.
    make_cell = harness.random_cell if engine == "fused" else harness.built_cell

    def make_model():
        sizes = list(zip((DEPTH, *widths), widths))
        stacks = [
            compat.keras.layers.StackedRNNCells([make_cell(*size, seed) for size in sizes])
            for seed in (1, 2)
        ]
        return lambda x, *h: harness.with_gradients(
            lambda: npu_bidirectional_dynamic_rnn(
                *stacks, x, h, tuple(-state for state in h), None, RAGGED, engine=engine
            ),
            [x, *h],
            lambda: [weight for stack in stacks for weight in stack.weights],
        )

    arrays = harness.random_arrays((STEPS, BATCH, DEPTH), *((BATCH, n) for n in widths))
    return harness.evaluate(harness.USUAL_MODE, make_model, arrays)


@pytest.mark.parametrize(
    ("engine", "cells"),
    pairs(
        engines_except(*harness.GENERAL_ENGINES, on_cudnn=on_keras3),
        marked([1, 2]),
        thorough_pairs=[("xla", 1), ("cudnn", 1)],
    ),
)
def test_stacks_in_both_directions(engine, cells):
    widths = (7, UNITS)[:cells]
    assert_same(*(stacks_in_both_directions(name, widths) for name in (engine, "loop")))


@functools.lru_cache(maxsize=None)
def inside_another_loop(engine):
    def make_model():
        cell = harness.built_cell(DEPTH, UNITS)

        def thrice(x, h0):
            def body(turn, state):
                return turn + 1, npu_dynamic_rnn(cell, x, state, None, RAGGED, engine=engine)[1]

            return tf.while_loop(lambda turn, _: turn < 3, body, body(0, h0))[1]

        return lambda x, h0: harness.with_gradients(
            lambda: thrice(x, h0), [x, h0], lambda: cell.weights
        )

    arrays = harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS))
    return harness.evaluate(harness.USUAL_MODE, make_model, arrays)


@pytest.mark.parametrize("engine", engines_except("unroll"))
@independent_of_keras
def test_inside_another_loop(engine):
    assert_same(inside_another_loop(engine), inside_another_loop("unroll"))


@functools.lru_cache(maxsize=None)
def inside_a_branch(engine):
    def make_model():
        cell = harness.built_cell(DEPTH, UNITS)

        def branch(x, h0):
            def rnn():
                return npu_dynamic_rnn(cell, x, h0, None, RAGGED, engine=engine)[1]

            cell(x[0], h0)
            return tf.cond(tf.reduce_max(x) > 0, rnn, lambda: h0)

        return lambda x, h0: harness.with_gradients(
            lambda: branch(x, h0), [x, h0], lambda: cell.weights
        )

    arrays = harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS))
    return harness.evaluate(harness.USUAL_MODE, make_model, arrays)


@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@independent_of_keras
def test_inside_a_branch(engine):
    assert_same(inside_a_branch(engine), inside_a_branch("unroll"))


@harness.needs_tf2
@pytest.mark.parametrize("engine", harness.COMPILING_ENGINES)
@independent_of_keras
def test_persistent_tape_around_a_function(engine):
    x, h0 = map(tf.constant, harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS)))
    cell = harness.random_cell(DEPTH, UNITS)
    rnn = tf.function(lambda x, engine: npu_dynamic_rnn(cell, x, h0, None, RAGGED, engine=engine))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        states = [rnn(x, name)[1] for name in (engine, "unroll")]
    harness.assert_close(*(tape.gradient(state, x) for state in states))


@harness.needs_tf2
@independent_of_keras
def test_a_jacobian_through_packed_rows_names_the_way_out():
    x, h0 = map(tf.constant, harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS)))
    cell = harness.built_cell(DEPTH, UNITS)

    def jacobian(engine, **options):
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(x)
            _, state = npu_dynamic_rnn(cell, x, h0, None, RAGGED, engine=engine)
        return tape.jacobian(state, x, **options)

    with pytest.raises(tf.errors.InvalidArgumentError, match="pass_engine_loop"):
        jacobian("fused")
    harness.assert_close(jacobian("fused", experimental_use_pfor=False), jacobian("loop"))


@pytest.mark.parametrize("engine", engines_except("loop"))
@pytest.mark.parametrize("lengths", [None, (0, 0, 0, 0), (6, 6, 6, 6), (1, 2, 1, 3), (9, -1, 6, 1)])
@independent_of_keras
def test_lengths(engine, lengths):
    harness.assert_close(rerun(engine, lengths=lengths), reference(lengths=lengths))


@pytest.mark.parametrize("engine", engines_except(on_cudnn=on_keras3))
@pytest.mark.parametrize(
    ("lengths", "unknown_axes"),
    pairs(marked([None, RAGGED]), marked([0, 1]), thorough_pairs=[(RAGGED, 0), (None, 1)]),
)
@independent_of_keras
def test_zero_steps(engine, lengths, unknown_axes):
    if engine == "unroll" and unknown_axes:
        pytest.skip("needs a static number of steps")
    (outputs, state), gradients = rerun(engine, lengths=lengths, steps=0, unknown_axes=unknown_axes)
    assert outputs.shape == (0, BATCH, UNITS)
    np.testing.assert_array_equal(state, harness.random_arrays((BATCH, UNITS))[0])
    assert gradients[1].all()
    assert not any(gradient.any() for gradient in gradients[2:])


@every_engine
@pytest.mark.parametrize("padding", [np.nan, np.inf])
@independent_of_keras
def test_padding_reaches_neither_results_nor_gradients(engine, padding):
    harness.assert_close(rerun(engine, padding=padding), reference())


USES = {
    "state": lambda y, h: h,
    "last_output": lambda y, h: y[-1],
    "gathered": lambda y, h: tf.gather(y, [1, 1, 4]),
}


@pytest.mark.parametrize(
    ("engine", "use"),
    pairs(
        engines_except("loop", on_cudnn=on_keras3),
        marked(USES),
        thorough_pairs=[(name, "last_output") for name in ("unroll", "xla", "cudnn")],
    ),
)
@independent_of_keras
def test_partly_used_results(engine, use):
    harness.assert_close(rerun(engine, use=USES[use]), reference(use=USES[use]))


@pytest.mark.parametrize(
    ("engine", "dtype"),
    pairs(
        engines_except(on_cudnn=on_keras3),
        marked(["float16", "bfloat16"]),
        thorough_pairs=[("unroll", "bfloat16"), ("cudnn", "bfloat16")],
    ),
)
def test_half_precision(engine, dtype):
    tolerance = {"float16": 2e-2, "bfloat16": 0.15}[dtype]
    if dtype == "bfloat16" and compat.TENSORFLOW_1:
        pytest.skip("TensorFlow 1.15 has no CPU kernels for bfloat16")
    harness.assert_close(rerun(engine, dtype=dtype), reference(), tolerance)


@pytest.mark.parametrize("engine", engines_except("loop", on_cudnn=on_keras3))
def test_double_precision(engine):
    (results, gradients), expected = rerun(engine, dtype="float64"), reference(dtype="float64")
    harness.assert_close([results, gradients[2:]], [expected[0], expected[1][2:]], 1e-12)


@functools.lru_cache(maxsize=None)
def gradient_penalty(engine, mode):
    def make_model():
        cell = harness.built_cell(DEPTH, UNITS)

        def slopes(x, h0):
            return harness.gradients_of(
                lambda: npu_dynamic_rnn(cell, x, h0, None, RAGGED, engine=engine),
                lambda results: tf.reduce_sum(results[0] ** 2) + tf.reduce_sum(results[1]),
                [x, h0],
            )[1]

        return lambda x, h0: harness.with_gradients(
            lambda: slopes(x, h0), [x, h0], lambda: cell.weights
        )

    arrays = harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS))
    return harness.evaluate(mode, make_model, arrays)


@pytest.mark.parametrize(
    ("engine", "mode"),
    pairs(
        engines_except("unroll"),
        marked(["session_v2"] if compat.TENSORFLOW_1 else ["eager", "function"]),
        thorough_pairs=[("xla", "eager"), ("cudnn", "function")],
    ),
)
@independent_of_keras
def test_gradient_of_a_gradient(engine, mode):
    harness.assert_close(gradient_penalty(engine, mode), gradient_penalty("unroll", mode), 1e-4)


@harness.needs_tf2
@every_engine
def test_saved_model_runs_and_trains(engine, tmp_path):
    x, h0 = harness.random_arrays((STEPS, BATCH, DEPTH), (BATCH, UNITS))
    cell = harness.built_cell(DEPTH, UNITS)
    module = tf.Module()
    module.run = tf.function(
        lambda x, h0: npu_dynamic_rnn(cell, x, h0, None, RAGGED, engine=engine)
    )
    module.run(tf.constant(x), tf.constant(h0))
    module.kept = [harness.tf_variable(weight) for weight in cell.weights]
    options = tf.saved_model.SaveOptions(
        experimental_custom_gradients=True
    )  # not yet 2.6's default
    tf.saved_model.save(module, str(tmp_path), options=options)

    loaded = tf.saved_model.load(str(tmp_path))
    x, h0 = tf.constant(x), tf.constant(h0)
    actual = harness.with_gradients(lambda: loaded.run(x, h0), [x, h0], lambda: loaded.kept)
    harness.assert_close(actual, reference())
