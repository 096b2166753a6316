"""Runs one case on the device that this process has selected."""

from __future__ import annotations

import contextlib
import logging
import logging.handlers
import statistics
import time
import timeit
from typing import Any, Callable, Iterator

import tensorflow as tf

from .. import compat, engines
from ..cells import protocol
from ..cells.gru_cell import CudnnCompatibleGRUCell
from ..loop.dynamic_rnn import npu_dynamic_rnn
from . import reference
from .cases import FAILED, REFUSED, Case, Measurement, Outcome
from .reference import Problem

TIMED_RUNS = 10


def run(case: Case, on_card: bool) -> Outcome:
    try:
        measurement = _measure(case)
    except engines.Refusal as refusal:
        return Outcome(REFUSED, reason=refusal.obstacle)
    except Exception as error:  # Whatever a driver or an adapter raises is a finding.
        return Outcome(FAILED, reason=f"{type(error).__name__}: {error}")
    return Outcome(measurement.verdict(on_card), measurement)


def _measure(case: Case) -> Measurement:
    problem, start = reference.problem_of(case), time.perf_counter()
    prepare = _in_a_session if compat.runs_in_sessions() else _in_a_function
    with _chosen_engines() as records, prepare(case, problem) as compute:
        compute()
        first_run = time.perf_counter() - start
        later_run = statistics.median(timeit.repeat(compute, number=1, repeat=TIMED_RUNS))
        # The last run is compared, since it also shows damage that an earlier one has done.
        errors = list(map(reference.error, compute(), reference.solve(problem)))
        return Measurement(records[-1].args[0], errors[0], errors[1], first_run, later_run)


@contextlib.contextmanager
def _chosen_engines() -> Iterator[list[Any]]:
    """The records in which each call logs its engine."""
    logger, handler = logging.getLogger("tfnpu"), logging.handlers.BufferingHandler(100)
    handler.addFilter(lambda record: record.msg == engines.CHOICE_MESSAGE)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield handler.buffer
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextlib.contextmanager
def _in_a_session(case: Case, problem: Problem) -> Iterator[Callable[[], Any]]:
    v1, arrays = tf.compat.v1, _fed(problem)
    with tf.Graph().as_default():
        cell = _built_cell(case)
        # Fed, or TensorFlow would work out the results on the host as it optimizes the graph.
        slots = [v1.placeholder(array.dtype, array.shape) for array in arrays]
        results, loss, sources = _model(case, problem, cell, slots)
        fetches = results, tf.gradients(loss, sources)
        loading = list(map(v1.assign, cell.weights, problem.weights))
        with v1.Session() as session:
            session.run(loading)
            yield lambda: session.run(fetches, dict(zip(slots, arrays)))


@contextlib.contextmanager
def _in_a_function(case: Case, problem: Problem) -> Iterator[Callable[[], Any]]:
    cell = _built_cell(case)
    cell.set_weights(problem.weights)

    @tf.function(autograph=False)
    def compute(tensors: list[tf.Tensor]) -> Any:
        with tf.GradientTape() as tape:
            tape.watch([tensor for tensor in tensors if tensor.dtype.is_floating])
            results, loss, sources = _model(case, problem, cell, tensors)
        return results, tape.gradient(loss, sources)

    tensors = list(map(tf.constant, _fed(problem)))
    yield lambda: tf.nest.map_structure(lambda tensor: tensor.numpy(), compute(tensors))


def _fed(problem: Problem) -> list[Any]:
    return [problem.inputs, *problem.state, *([] if problem.lengths is None else [problem.lengths])]


def _built_cell(case: Case) -> Any:
    if case.cell == "GRU":
        cell = CudnnCompatibleGRUCell(reference.UNITS)
    else:
        cell = compat.keras.layers.LSTMCell(reference.UNITS, recurrent_activation="sigmoid")
    step = protocol.step_function(cell, None)
    step(tf.zeros([1, reference.DEPTH]), protocol.zero_state(cell, 1, tf.float32))
    return cell


def _model(
    case: Case, problem: Problem, cell: Any, tensors: list[tf.Tensor]
) -> tuple[list[tf.Tensor], tf.Tensor, list[Any]]:
    """The results, a loss that has the problem's upstream gradients, and what it depends on."""
    inputs, *state = tensors
    lengths = state.pop() if case.has_lengths else None
    start = state[0] if case.cell == "GRU" else state
    results = tf.nest.flatten(
        npu_dynamic_rnn(cell, inputs, start, sequence_length=lengths, engine=case.engine)
    )
    loss = tf.add_n([tf.reduce_sum(each * d) for each, d in zip(results, problem.upstream)])
    return results, loss, [inputs, *state, *cell.weights]
