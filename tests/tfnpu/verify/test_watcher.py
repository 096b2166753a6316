"""What is found in each kind of call, with the watcher in this process."""

import contextlib
import logging
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

import tfnpu
from tests.markers import independent_of_keras, marked, not_default_on, pairs, thorough
from tfnpu import CudnnCompatibleGRUCell, npu_bidirectional_dynamic_rnn, npu_dynamic_rnn
from tfnpu._src import compat, engines
from tfnpu._src.compiler.outside import Outside
from tfnpu._src.engines import loop
from tfnpu._src.loop import hook
from tfnpu._src.verify import copies, internals, report, stopping
from tfnpu._src.verify.reference import Unrolled
from tfnpu._src.verify.request import Request
from tfnpu._src.verify.watcher import EXTRA_RUNS_FACTOR, Watcher

from ..harness import (
    COMPILING_ENGINES,
    assert_close,
    needs_tf1_cells,
    needs_tf2,
    random_arrays,
    session_graph,
)
from . import cells

v1 = tf.compat.v1
(INPUTS,) = random_arrays((4, 2, 3))
MODES = ["session_v1", "session_v2"] if compat.TENSORFLOW_1 else ["session_v1", "function"]
USUAL_MODE = MODES[0] if compat.TENSORFLOW_1 else "function"

# Scripts with sessions are at home on TensorFlow 1.15, so the other stacks leave most to it.
in_sessions = pytest.mark.default_on("tf115")
every_mode = pytest.mark.parametrize("mode", marked(MODES, {"session_v1": in_sessions}))


@pytest.fixture
def seen(monkeypatch, tmp_path):
    findings, stops = [], []
    watcher = Watcher(str(tmp_path / "script.py"), 2, findings.append, lambda: stops.append(1))
    monkeypatch.setattr(cells, "calls", 0)

    def only():
        (site,) = report.by_site(findings)
        return "\n".join(site.lines())

    with watcher.installed():
        yield SimpleNamespace(
            only=only, sites=lambda: report.by_site(findings), stops=stops, watcher=watcher
        )


def unwatched():
    return mock.patch.object(hook, "interceptor", None)


def run(mode, make_cell, inputs=INPUTS, shape=None, **options):
    def model(inputs):
        return npu_dynamic_rnn(cell, inputs, dtype=inputs.dtype, **options)

    shape = shape or inputs.shape
    if mode.startswith("session"):
        with session_graph(mode == "session_v2"), v1.Session() as session:
            cell, slot = make_cell(), v1.placeholder(inputs.dtype, shape)
            results = model(slot)
            session.run(v1.global_variables_initializer())
            return session.run(results, {slot: inputs})
    cell = make_cell()
    if mode == "function":
        model = tf.function(model, [tf.TensorSpec(shape, inputs.dtype)], autograph=False)
    return model(tf.constant(inputs))


@every_mode
@pytest.mark.parametrize(("engine", "used"), [("auto", "fused"), ("loop", "loop")])
@independent_of_keras
def test_a_plain_cell_agrees_in_outputs_states_and_gradients(engine, used, mode, seen):
    run(mode, cells.Plain, sequence_length=[4, 2], engine=engine)
    (site,) = seen.sites()
    assert site.verdict == "agrees"
    assert site.site.file == __file__
    assert site.said("engine") == [used]
    assert site.findings[-1].largest.keys() == {"outputs", "states", "gradients"}


@pytest.mark.parametrize("mode", marked(MODES, {"session_v1": in_sessions, "session_v2": thorough}))
@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        (cells.CountsSteps, "CountsSteps.step ends as 2, but unrolled as 4"),
        (cells.CountsInAGlobal, "calls ends as 2, but unrolled as 4"),
        (cells.CountsOutOfSight, "such as a counter"),
        (cells.KeepsTensors, "len(KeepsTensors.seen) ends as 2, but unrolled as 4"),
        (cells.ReadsKeptTensors, "len(ReadsKeptTensors.seen)"),
    ],
)
@independent_of_keras
def test_effects_in_a_step_differ(cell, cause, mode, seen):
    run(mode, cell)
    assert ": differs" in seen.only()
    assert cause in seen.only()
    assert 'engine="unroll"' in seen.only()


@independent_of_keras
def test_python_state_that_changes_no_number_is_a_note(seen):
    run(USUAL_MODE, cells.CountsForNothing)
    assert ": agrees" in seen.only()
    assert "note:     the cell's Python runs twice, not at each step: Counts" in seen.only()


@independent_of_keras
def test_the_unrolled_form_gets_a_python_number_in_the_state_as_it_is(seen):
    with session_graph(False), v1.Session() as session:
        outputs, _ = npu_dynamic_rnn(cells.Clockwork(), INPUTS, (tf.ones([2, 3]), 0))
        session.run(v1.global_variables_initializer())
        session.run(outputs)
    # Given a tensor in its place, both copies would compute something other than the script does.
    assert ": agrees" in seen.only()


@pytest.mark.parametrize("engine", marked(["loop", *COMPILING_ENGINES], {"xla": thorough}))
@independent_of_keras
def test_a_hidden_counter_differs_on_each_engine_that_repeats_a_step(engine, seen):
    run(USUAL_MODE, cells.CountsOutOfSight, engine=engine)
    assert ": differs" in seen.only()
    assert "such as a counter" in seen.only()


@independent_of_keras
def test_the_copy_takes_the_engine_of_the_scripts_call(seen, caplog):
    def add_noise(values):  # It compiles only once the verifier has fixed the draws.
        return values + tf.reduce_sum(tf.random.uniform([2, 2, 3]), 0)

    with caplog.at_level(logging.INFO, "tfnpu"):
        run(USUAL_MODE, lambda: cells.Applies(add_noise))
    # The first call in a process also logs the device.
    engines = [
        r.args[0] for r in caplog.records if r.name == "tfnpu" and isinstance(r.args[0], str)
    ]
    assert engines == ["loop", "loop"]
    assert ": agrees" in seen.only()


@every_mode
@pytest.mark.parametrize(
    ("cell", "cause"),
    [(cells.MakesVariables, "makes a variable at each step"), (cells.Grows, "the loop failed")],
)
@independent_of_keras
def test_a_cell_that_fails_only_in_a_loop_differs(cell, cause, mode, seen):
    with contextlib.suppress(Exception):  # How and when it fails is up to the stack.
        run(mode, cell)
    assert ": differs" in seen.only()
    assert cause in seen.only()


@pytest.mark.parametrize("fetched", [False, True])
@independent_of_keras
def test_one_kept_tensor_differs_once_it_is_used(fetched, seen):
    with session_graph(False), v1.Session() as session:
        cell = cells.KeepsOneTensor()
        outputs, _ = npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32)
        session.run(v1.global_variables_initializer())
        session.run(outputs)
        with pytest.raises((ValueError, TypeError, tf.errors.OpError)) as failure:
            session.run(cell.last if fetched else None)
    seen.watcher.finish(failure.value)
    assert (": differs" if fetched else ": agrees") in seen.only()
    assert "KeepsOneTensor.last" in seen.only()


@pytest.mark.parametrize(
    ("cell", "verdict"),
    [
        (cells.CountsSteps, "agrees"),
        (cells.MakesVariables, "agrees"),
        (cells.ReadsKeptTensors, "agrees"),
        (cells.CountsOutOfSight, "unchecked"),
    ],
)
@pytest.mark.parametrize(
    "mode", marked(["session_v1", "eager"], {"session_v1": in_sessions, "eager": needs_tf2})
)
@independent_of_keras
def test_python_that_runs_at_every_step_is_no_difference(mode, cell, verdict, seen):
    run(mode, cell, engine="loop" if mode == "eager" else "unroll")
    assert f": {verdict}" in seen.only()
    assert ("only eagerly" in seen.only()) == ((mode, verdict) == ("eager", "agrees"))


@pytest.mark.parametrize(
    ("cell", "reason"),
    [(cells.CountsToTwoOutOfSight, "other numbers"), (cells.CountsInAVariable, "writes to")],
)
@independent_of_keras
def test_copies_that_are_not_the_scripts_call_pass_nothing(cell, reason, seen):
    run(USUAL_MODE, cell)
    assert ": unchecked" in seen.only()
    assert reason in seen.only()


@independent_of_keras
def test_a_gradient_that_only_the_loop_lacks_differs(seen, monkeypatch):
    def run_without_gradient(call, run_rightly=loop.run):
        outputs, state = run_rightly(call)
        with v1.get_default_graph().gradient_override_map({"Identity": "NoSuchGradient"}):
            return tf.identity(outputs), state

    monkeypatch.setattr(loop, "run", run_without_gradient)
    run("session_v1", cells.Plain, engine="loop")
    assert ": differs" in seen.only()
    assert "only the unrolled form has gradients" in seen.only()


@in_sessions
def test_the_scripts_own_mistakes_are_no_difference(seen):
    with session_graph(False):
        cell = cells.Applies(lambda values: values + v1.get_variable("bias", [3]))
        npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32)
        with pytest.raises(ValueError, match="already exists"):
            npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32)
        with pytest.raises(ValueError, match="Use one of"):
            npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32, scope="other", engine="fast")
    assert "built, but never ran" in seen.only()


@independent_of_keras
def test_a_wrong_gradient_to_the_weights_alone_is_found(seen, monkeypatch):
    def without_gradient(outside, tensor, weight=Outside.weight):
        return (tf.stop_gradient if tensor.shape.rank == 1 else tf.identity)(
            weight(outside, tensor)
        )

    monkeypatch.setattr(Outside, "weight", without_gradient)
    mode = "session_v1" if compat.TENSORFLOW_1 else "eager"
    run(mode, lambda: CudnnCompatibleGRUCell(3), engine="fused")
    (site,) = seen.sites()
    assert site.verdict == "differs"
    assert site.findings[-1].largest["outputs"] < 1e-5 < site.findings[-1].largest["gradients"]


@needs_tf2
@pytest.mark.parametrize(
    ("dtype", "steps"),
    [
        ("float32", 200),
        pytest.param("float16", 10, marks=thorough),
        pytest.param("float64", 10, marks=thorough),
    ],
)
@independent_of_keras
def test_rounding_is_no_difference(dtype, steps, seen):
    (inputs,) = random_arrays((steps, 2, 3), dtype=dtype)
    run("eager", lambda: CudnnCompatibleGRUCell(8, dtype=dtype), inputs)
    assert ": agrees" in seen.only()
    assert seen.sites()[0].findings[-1].largest.keys() == {"outputs", "states", "gradients"}


DROPOUTS = {
    "own": lambda: cells.Applies(lambda values: tf.nn.dropout(values, rate=0.5)),
    "keras": lambda: tf.keras.layers.GRUCell(3, dropout=0.5, recurrent_dropout=0.5),
}


@pytest.mark.parametrize(
    ("kind", "mode"),
    pairs(
        marked(DROPOUTS),
        marked([USUAL_MODE, "eager"], {"eager": needs_tf2}),
        thorough_pairs=[("keras", USUAL_MODE)],
    ),
)
@pytest.mark.parametrize("engine", ["loop", "fused"])
def test_dropout_is_no_difference(engine, kind, mode, seen):
    shape = None if mode == "eager" else [4, None, 3]
    run(mode, DROPOUTS[kind], shape=shape, training=True, engine=engine)
    assert ": agrees" in seen.only()
    assert "same random draws" in seen.only()


@needs_tf1_cells
@pytest.mark.parametrize(
    "options", [{}, {"variational_recurrent": True, "dtype": tf.float32}, {"seed": 1}]
)
@pytest.mark.parametrize("engine", ["loop", "fused"])
@not_default_on("tf26")
def test_a_dropout_wrapper_differs_only_if_it_is_seeded(engine, options, seen):
    def make_cell():
        keep, wrappers = v1.placeholder_with_default(0.5, []), v1.nn.rnn_cell
        return wrappers.DropoutWrapper(wrappers.BasicRNNCell(3), 1.0, keep, keep, **options)

    run("session_v1", make_cell, shape=[4, None, 3], engine=engine)
    assert (": differs" if "seed" in options else ": agrees") in seen.only()
    assert ("a seed of its own" in seen.only()) == ("seed" in options)


@needs_tf1_cells
def test_a_tf1_cell_can_run_again_after_a_v2_loop(seen):
    wrappers = v1.nn.rnn_cell
    run("session_v2", lambda: wrappers.MultiRNNCell([wrappers.BasicRNNCell(3)]))
    assert ": agrees" in seen.only()


@independent_of_keras
def test_dropout_hides_no_counter(seen):
    def make_cell():
        inner = cells.CountsOutOfSight()
        return cells.Applies(lambda values: tf.nn.dropout(inner.change(values), rate=0.5))

    run(USUAL_MODE, make_cell)
    assert ": differs" in seen.only()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda values: values + tf.random.gamma([3], 1.0), "calls random_gamma"),
        (lambda values: values + np.nan, "NaN"),
    ],
)
@independent_of_keras
def test_what_cannot_be_compared_is_unchecked(change, reason, seen):
    run(USUAL_MODE, lambda: cells.Applies(change))
    assert ": unchecked" in seen.only()
    assert reason in seen.only()


@pytest.mark.parametrize(
    ("steps", "verdict"), [pytest.param(2, "agrees", marks=thorough), (4, "unchecked")]
)
@independent_of_keras
def test_an_unknown_number_of_steps_is_unrolled_up_to_a_limit(steps, verdict, seen, monkeypatch):
    monkeypatch.setattr(copies, "STEPS_IF_UNKNOWN", 3)
    run(USUAL_MODE, cells.Plain, INPUTS[:steps], [None, None, 3])
    assert f": {verdict}" in seen.only()


@needs_tf2
@independent_of_keras
def test_a_call_that_xla_compiles_is_unchecked(seen):
    cell = cells.Plain()
    with pytest.warns(RuntimeWarning, match="may not stop"):
        tf.function(lambda: npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32), jit_compile=True)()
    assert ": unchecked" in seen.only()
    assert "jit_compile=False" in seen.only()


@pytest.mark.parametrize("around", ["cond", pytest.param("map", marks=thorough)])
@in_sessions
def test_a_call_inside_control_flow(around, seen):
    with session_graph(False), v1.Session() as session:
        cell = cells.Plain()

        def outputs(inputs):
            return npu_dynamic_rnn(cell, inputs, dtype=tf.float32)[0]

        if around == "cond":
            chosen = v1.placeholder_with_default(True, [])
            result = tf.cond(chosen, lambda: outputs(tf.constant(INPUTS)), lambda: INPUTS * 1)
        else:
            result = tf.map_fn(outputs, INPUTS[None])
        gradients = tf.gradients(result, cell.kernel)
        session.run(v1.global_variables_initializer())
        session.run(gradients)
    assert ": agrees" in seen.only()
    assert "gradients to the weights were not compared" in seen.only()


@thorough
def test_both_directions_are_one_site(seen):
    with session_graph(False), v1.Session() as session:
        ahead, behind = cells.Plain(), cells.CountsOutOfSight()
        line = sys._getframe().f_lineno + 1
        results = npu_bidirectional_dynamic_rnn(
            ahead,
            behind,
            INPUTS,
            dtype=tf.float32,
        )
        session.run(v1.global_variables_initializer())
        session.run(results)
    assert f"test_watcher.py:{line}: differs" in seen.only()


@in_sessions
def test_the_reference_is_static_bidirectional_rnn():
    with session_graph(False), v1.Session() as session:
        pair, options = (cells.Plain(), cells.Applies(tf.sin)), {"sequence_length": [3, 0]}
        starts = list(map(tf.constant, random_arrays((2, 3), (2, 3))))
        steps, *states = v1.nn.static_bidirectional_rnn(
            *pair, tf.unstack(INPUTS), *starts, **options
        )
        arguments = (*pair, tf.constant(INPUTS), *starts)
        ours = Unrolled(4)(Request.of(npu_bidirectional_dynamic_rnn, arguments, options))
        session.run(v1.global_variables_initializer())
        assert_close(*session.run([ours, (tf.stack(steps), *states)]))


def train_with_side_effects():
    """Everything that a session's script could notice."""
    with session_graph(False) as graph, v1.Session() as session:
        v1.set_random_seed(1)
        np.random.seed(1)
        count = tf.Variable(0.0, trainable=False)

        def change(values):
            v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, values)
            tf.keras.layers.Activation("tanh")
            with tf.control_dependencies([count.assign_add(1.0)]):
                return tf.nn.dropout(values + np.random.rand(), rate=0.5)

        cell, other = cells.Applies(change), cells.CountsSteps()
        first = tf.keras.layers.Activation("tanh").name
        outputs, _ = npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32, engine="unroll")
        outputs, _ = npu_dynamic_rnn(other, outputs, dtype=tf.float32)
        later = v1.get_variable("later", [3])
        train = v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(outputs * later))
        session.run(v1.global_variables_initializer())
        session.run(train)
        last = tf.keras.layers.Activation("tanh").name
        keys = graph.get_all_collection_keys()
        return {
            "values": {v.name: session.run(v).tolist() for v in v1.global_variables()},
            "collections": {key: len(v1.get_collection(key)) for key in keys},
            "layers made": int(last.split("_")[1]) - int([*first.split("_"), 0][1]),
            "python": (other.step, np.random.rand()),
        }


def test_a_session_script_notices_nothing(seen):
    watched = train_with_side_effects()
    assert [site.verdict for site in seen.sites()] == ["unchecked", "differs"]
    with unwatched():
        assert watched == train_with_side_effects()


@needs_tf1_cells
@in_sessions
def test_a_compiled_steps_draws_and_later_ones_stay_the_same(seen):
    def draws():
        with session_graph(False), v1.Session() as session:
            v1.set_random_seed(1)
            # The default initializer of tf_keras ignores the graph's seed.
            v1.get_variable_scope().set_initializer(v1.random_uniform_initializer(-1, 1))
            cell = v1.nn.rnn_cell.DropoutWrapper(v1.nn.rnn_cell.BasicRNNCell(3), 0.5, 0.5)
            results = npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32, engine="fused")
            results = [results, tf.random.uniform([2])]
            session.run(v1.global_variables_initializer())
            return session.run(results)

    watched = draws()
    assert ": agrees" in seen.only()
    with unwatched():
        assert_close(watched, draws(), tolerance=0)


@needs_tf2
@pytest.mark.parametrize("mode", ["eager", "function"])
@pytest.mark.parametrize("engine", ["loop", "fused"])
@independent_of_keras
def test_later_random_draws_stay_the_same(engine, mode, seen):
    def draws():
        tf.random.set_seed(1)
        cell = DROPOUTS["own"]()

        def model():
            results = npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32, engine=engine)
            return [results, tf.random.uniform([2])]

        try:
            return (model if mode == "eager" else tf.function(model, autograph=False))()
        finally:
            tf.random.set_seed(None)

    watched = draws()
    with unwatched():
        assert_close(watched, draws(), tolerance=0)


@pytest.mark.parametrize("cell", [cells.Plain, cells.Grows])
@independent_of_keras
def test_every_patch_is_undone_even_if_the_call_fails(cell, tmp_path):
    operations = internals.random_operations() + internals.writing_operations()
    patched = {tf.Graph, hook, engines, internals.seeding_module(), *dict(operations)}

    def attributes():
        return {(owner, name): value for owner in patched for name, value in vars(owner).items()}

    before, findings = attributes(), []
    watcher = Watcher(str(tmp_path / "script.py"), 2, findings.append, lambda: None)
    with watcher.installed(), contextlib.suppress(ValueError, tf.errors.OpError):
        run(USUAL_MODE, cell)
    (site,) = report.by_site(findings)
    assert site.verdict == ("agrees" if cell is cells.Plain else "differs")
    after = attributes()
    assert [key for key in {*before, *after} if before.get(key) is not after.get(key)] == []


class Encoder(tf.keras.layers.Layer):
    def __init__(self):
        super().__init__()
        self.cell = tf.keras.layers.SimpleRNNCell(3, dropout=0.5)

    def build(self, shape):
        self.cell.build((None, 3))
        self.built = True

    def call(self, inputs, training=None):
        options = {"dtype": tf.float32, "time_major": False, "training": training}
        return npu_dynamic_rnn(self.cell, inputs, **options)[0]


def test_fit_with_a_layer_of_ones_own_and_a_gru(seen):
    with session_graph(False) if compat.TENSORFLOW_1 else contextlib.nullcontext():
        inputs = tf.keras.Input((2, 3))
        model = tf.keras.Model(inputs, tfnpu.GRU(1)(Encoder()(inputs)))
        model.compile("sgd", "mse")
        model.fit(INPUTS, np.ones((4, 1)), batch_size=2, verbose=0)
    sites = seen.sites()
    assert [(site.verdict, site.runs_agreed) for site in sites] == [("agrees", 2)] * 2
    assert {site.site.file for site in sites} == {__file__}
    assert len(model.weights) == 9


@needs_tf2
@independent_of_keras
def test_a_function_that_trains_with_a_tape_and_is_then_saved(seen, tmp_path):
    module, cell = tf.Module(), cells.Plain()
    module.kernel = cell.kernel

    @tf.function(input_signature=[tf.TensorSpec(INPUTS.shape)])
    def train(inputs):
        with tf.GradientTape() as tape:
            outputs, _ = npu_dynamic_rnn(cell, inputs, dtype=tf.float32)
        cell.kernel.assign_sub(0.1 * tape.gradient(outputs, cell.kernel))

    module.train = train
    for _ in range(2):
        train(INPUTS)
    tf.saved_model.save(module, str(tmp_path))
    assert [(site.verdict, site.runs_agreed) for site in seen.sites()] == [("agrees", 2)]


@pytest.mark.parametrize(("another_waits", "runs"), [(False, 2), (True, 2 * EXTRA_RUNS_FACTOR)])
@in_sessions
def test_stops_after_the_steps_unless_a_site_has_yet_to_run(another_waits, runs, seen):
    with session_graph(False), v1.Session() as session:
        cell = cells.Plain()
        outputs = npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32)
        if another_waits:
            npu_dynamic_rnn(cell, INPUTS, dtype=tf.float32)
        session.run(v1.global_variables_initializer())
        for _ in range(runs):
            session.run(outputs)
        assert not seen.stops
        session.run(outputs)
    assert seen.stops
    assert seen.sites()[0].runs_agreed == runs


@independent_of_keras
def test_does_not_stop_while_a_checkpoint_is_written(monkeypatch, tmp_path):
    exits, writing, may_finish = [], threading.Event(), threading.Event()
    monkeypatch.setattr(stopping.os, "_exit", exits.append)
    monkeypatch.setattr(stopping, "_open_files", list)
    monkeypatch.setattr(stopping.multiprocessing, "active_children", list)
    with session_graph(False), v1.Session() as session:
        saver = v1.train.Saver([tf.Variable(1.0)])
        session.run(v1.global_variables_initializer())
        run_quickly = session.run

        def run_slowly(*arguments):
            writing.set()
            may_finish.wait()
            return run_quickly(*arguments)

        def save():
            with session.graph.as_default():
                saver.save(session, str(tmp_path / "model"))

        session.run = run_slowly
        thread = threading.Thread(target=save)
        thread.start()
        writing.wait(30)
        stopping.stop_unless_saving()
        while_saving = list(exits)
        may_finish.set()
        thread.join()
    stopping.stop_unless_saving()
    assert (while_saving, exits) == ([], [0])
