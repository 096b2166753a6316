"""Variable scopes, devices and policies around a call, which the traced step has to inherit."""

import pytest
import tensorflow as tf

from tests.markers import default_on, marked, thorough
from tfnpu import npu_dynamic_rnn
from tfnpu._src import compat

from .. import harness
from .comparing import UNITS, simple
from .traps import LENGTHS, choices, rnn, sequence

v1 = harness.v1


def halving(getter, *arguments, **options):
    return getter(*arguments, **options) * 0.5


def scoped_cell():
    def update(cell, x, h):
        both = tf.concat([x, h], 1)
        kernel = v1.get_variable("kernel", [both.shape[1], UNITS])
        return tf.tanh(tf.matmul(both, kernel) + v1.get_variable("bias", [UNITS]))

    return simple(update)


def scope(**options):
    return lambda: v1.variable_scope("model", **options)


SURROUNDINGS = {
    "ref_variables": scope(use_resource=False),
    "resource_variables": scope(use_resource=True),
    "auto_reuse": scope(reuse=v1.AUTO_REUSE),
    "custom_getter": scope(custom_getter=halving),
    "regularizer": scope(regularizer=tf.nn.l2_loss),
    "partitioner": scope(partitioner=v1.fixed_size_partitioner(2)),
    "partitioned_resources": scope(partitioner=v1.fixed_size_partitioner(2), use_resource=True),
    "device": lambda: tf.device("/cpu:0"),
    "device_setter": lambda: v1.device(
        v1.train.replica_device_setter(1, "/device:CPU:1", "/device:CPU:0")
    ),
    "control_dependency": lambda: tf.control_dependencies([tf.no_op()]),
}
RARER_SURROUNDINGS = set(SURROUNDINGS) - {"custom_getter", "regularizer", "partitioner"}


@harness.needs_tf1_cells
@pytest.mark.parametrize("kind", [pytest.param("library", marks=thorough), "own"])
@pytest.mark.parametrize("name", marked(SURROUNDINGS, dict.fromkeys(RARER_SURROUNDINGS, thorough)))
@default_on("tf115")
def test_a_session_graph(name, kind):
    def run(engine):
        config = v1.ConfigProto(device_count={"CPU": 2})
        with harness.session_graph(False), v1.Session(config=config) as session:
            x = tf.constant(sequence())
            with SURROUNDINGS[name](), choices() as lines:
                cell = scoped_cell() if kind == "own" else v1.nn.rnn_cell.GRUCell(UNITS)
                results = harness.with_gradients(
                    lambda: npu_dynamic_rnn(cell, x, None, tf.float32, LENGTHS, engine=engine),
                    [x],
                    v1.trainable_variables,
                )
            assert lines[0].startswith("engine loop") == (engine == "loop"), lines
            variables = v1.global_variables()
            values = harness.random_arrays(*(v.shape.as_list() for v in variables))
            for variable, value in zip(variables, values):
                session.run(variable.initializer, {variable.initializer.inputs[1]: value})
            layout = [(variable.name, variable.device) for variable in variables]
            return layout, session.run([results, v1.losses.get_regularization_losses()])

    (layout, ours), (loops_layout, loops) = run("auto"), run("loop")
    assert layout == loops_layout
    harness.assert_close(ours, loops, 1e-4)


@default_on("tf115")
def test_feeding_a_constant_or_a_variable_that_the_step_reads():
    with harness.session_graph(False), v1.Session() as session:
        scale, bias = tf.constant(0.5), v1.Variable(0.1, use_resource=False)
        cell = simple(lambda cell, x, h: tf.tanh(x + h * scale + bias))
        x = sequence()
        results = [npu_dynamic_rnn(cell, x, x[0], engine=e) for e in ("fused", "native", "loop")]
        session.run(bias.initializer)
        *ours, loops = session.run(results, {scale: -0.9, bias.value(): 0.7})
    harness.assert_close(ours, [loops] * 2)


@harness.needs_tf2
@pytest.mark.parametrize("dtype", ["float16", pytest.param("bfloat16", marks=thorough)])
@pytest.mark.parametrize("mode", ["eager", pytest.param("function", marks=thorough)])
def test_mixed_precision(dtype, mode):
    cell = compat.keras.layers.LSTMCell(
        UNITS, dtype=compat.keras.mixed_precision.Policy(f"mixed_{dtype}")
    )
    cell.build(sequence().shape[1:])

    def run(engine):
        def model(x):
            def compute():
                return npu_dynamic_rnn(cell, x, None, dtype, LENGTHS, engine=engine)

            return harness.with_gradients(compute, [x], lambda: cell.trainable_variables)

        return harness.evaluate(mode, lambda: model, [sequence()])

    ours, loops = (tf.nest.flatten(run(engine)) for engine in ("fused", "loop"))
    assert [leaf.dtype for leaf in ours] == [leaf.dtype for leaf in loops]
    harness.assert_close(ours, loops, 0.01 if dtype == "float16" else 0.08)


@harness.needs_tf2
@default_on("keras3")
def test_a_gradient_through_vectorized_map():
    cell, batches = rnn(lambda cell, h: h)(), tf.stack([sequence(), -sequence()])

    def results(map_fn, engine):
        def run(x):
            return npu_dynamic_rnn(cell, x, None, tf.float32, LENGTHS, engine=engine)[0]

        return harness.with_gradients(
            lambda: map_fn(run, batches), [batches], lambda: cell.trainable_variables
        )

    expected = results(tf.map_fn, "unroll")
    harness.assert_close(results(tf.vectorized_map, "auto"), expected)
