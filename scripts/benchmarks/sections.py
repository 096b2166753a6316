"""The sections of the benchmark. Each yields rows of results, which are plain JSON."""

from __future__ import annotations

import functools
import json
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfnpu._src.engines.native import library

from ..environments import ROOT, STACKS, Environment
from . import gru_tensorflow, loops, lstm, timing
from .cases import LARGE, ONE_OF_EACH, SMALL, BenchmarkError, Case, Shape
from .contender import check_agreement
from .peers import BASELINE, NATIVE, OURS, PEERS
from .problem import Problem

_PAIR = (OURS, BASELINE)
_CHANGING_BATCHES = 12
_MATMUL_SIZE = 1536


def gru(options: Namespace) -> Iterator[dict[str, Any]]:
    square = tf.random.uniform([_MATMUL_SIZE] * 2)
    for case in _cases(options.shape or SMALL + LARGE, (False, True), (True, False)):
        names = [name for name in PEERS if name in (*_PAIR, *options.peers)]
        if isinstance(library.LOADED, library.Missing):
            names = [name for name in names if name != NATIVE]
        if case.ragged and case.shape.steps > options.unroll_limit:
            names = [name for name in names if name != "static_rnn"]
        problem = Problem(case)
        contenders = {
            name: PEERS[name].build(problem)
            for name in names
            if PEERS[name].trains or not case.training
        }
        others = {"matmul": lambda: square @ square}
        if not case.training:
            others["empty_call"] = gru_tensorflow.empty_call(problem)
        result = timing.compare(contenders, BASELINE, options.seconds, options.rounds, **others)
        rate = 2 * _MATMUL_SIZE**3 / result.pop("matmul")["median"]
        yield {**case._asdict(), **result, "matmul_rate": rate, "limit": problem.flops() / rate}


def layer(options: Namespace) -> Iterator[dict[str, Any]]:
    batch_major = functools.partial(loops.ours, time_major=False)
    for case in _cases(options.shape or SMALL + LARGE, (False, True), (True, False)):
        problem = Problem(case)
        models = {
            "layer": gru_tensorflow.layer_model(problem),
            "loop": gru_tensorflow.cell_model(problem, batch_major, time_axis=1),
            "time-major loop": gru_tensorflow.cell_model(problem),
        }
        contenders = {name: model.contender(problem) for name, model in models.items()}
        # The differences are small, so they need more rounds to show.
        result = timing.compare(contenders, "loop", 2 * options.seconds, 2 * options.rounds)
        yield {**case._asdict(), **result}


def lstm_cells(options: Namespace) -> Iterator[dict[str, Any]]:
    shapes = options.shape or ONE_OF_EACH
    budget = {"seconds": options.seconds, "rounds": options.rounds}
    python = str(Environment(STACKS["tf115"]).python)
    for case in _cases(shapes, ragged=(False,)):
        yield from _in_process("session_lstm", case, python, **budget)
    for case in _cases(shapes, (False,), (True, False)):
        result = timing.compare(lstm.in_function(Problem(case)), "static_rnn", **budget)
        yield {**case._asdict(), **result, "variant": "Keras LSTMCell, tf.function"}


def first_step(options: Namespace) -> Iterator[dict[str, Any]]:
    for case in _cases(options.shape or LARGE[:1]):
        runs = {name: _in_process("first_step", case, peer=name) for name in (*_PAIR, "static_rnn")}
        seconds = {name: run["seconds"] for name, run in runs.items()}
        yield {**case._asdict(), "engines": runs[OURS]["engines"], "seconds": seconds}


def memory(options: Namespace) -> Iterator[dict[str, Any]]:
    def measure(case: Case, peer: str) -> dict[str, int]:
        [result] = _in_process("footprint", case, peer=peer, factors=[1], rounds=2)
        return {"peak": result["peak"], "growth": result["growth"]}

    with ThreadPoolExecutor(len(_PAIR)) as pool:  # No time is kept, so the two may overlap.
        for case in _cases(options.shape or SMALL + LARGE, ragged=(False, True)):
            results = pool.map(functools.partial(measure, case), _PAIR)
            yield {**case._asdict(), "memory": dict(zip(_PAIR, results))}


def scaling(options: Namespace) -> Iterator[dict[str, Any]]:
    for case in _cases(options.shape or ONE_OF_EACH):
        runs = {n: _in_process("footprint", case, peer=n, factors=[1, 10], rounds=3) for n in _PAIR}
        yield {**case._asdict(), "runs": runs}


def changing_steps(options: Namespace) -> Iterator[dict[str, Any]]:
    builders = {OURS: gru_tensorflow.cell_model, BASELINE: gru_tensorflow.keras_model}
    for case in _cases(options.shape or SMALL[1:]):
        longest = max(case.shape.steps, _CHANGING_BATCHES)
        spread = np.linspace(longest, 1, _CHANGING_BATCHES).astype(int).tolist()
        problems = [Problem(case._replace(shape=case.shape._replace(steps=t))) for t in spread]
        for variant, wrap in _CALLERS.items():
            seconds, results = {}, {}
            with timing.logged_engines() as engines:
                for name, build in builders.items():
                    model = build(problems[0])
                    batches = [model.arguments(problem) for problem in problems]
                    step = wrap(model, batches[0])
                    seconds[name] = sum(timing.timed(functools.partial(step, *b)) for b in batches)
                    results[name] = model.read(step(*batches[0]))
            check_agreement(results, BASELINE)
            row = {"variant": variant, "engines": engines, "seconds": seconds, "steps": spread}
            yield {**case._asdict(), **row}


def _with_unknown_steps(model: gru_tensorflow.Model, batch: list[Any]) -> Any:
    def spec(tensor: Any) -> Any:
        shape = tensor.shape.as_list()
        if len(shape) > 1:  # Lengths have no time axis.
            shape[model.time_axis] = None
        return tf.TensorSpec(shape, tensor.dtype)

    return tf.function(model.step, input_signature=[spec(tensor) for tensor in batch])


_CALLERS: dict[str, Callable[[gru_tensorflow.Model, list[Any]], Any]] = {
    "tf.function, retraced": lambda model, _: tf.function(model.step),
    "tf.function, unknown T": _with_unknown_steps,
    "eager": lambda model, _: model.step,
}

RUNNERS = {
    "gru": gru,
    "layer": layer,
    "lstm": lstm_cells,
    "first-step": first_step,
    "memory": memory,
    "scaling": scaling,
    "changing-steps": changing_steps,
}


def _cases(
    shapes: Sequence[Shape], ragged: Sequence[bool] = (True,), training: Sequence[bool] = (True,)
) -> list[Case]:
    return [Case(shape, rows, mode) for mode in training for rows in ragged for shape in shapes]


def _in_process(job: str, case: Case, python: str = sys.executable, **arguments: Any) -> Any:
    command = [python, "-m", f"{__package__}.worker", json.dumps([job, case._asdict(), arguments])]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if run.returncode:
        raise BenchmarkError(f"{job} at {case} failed (exit {run.returncode}):\n{run.stderr}")
    return json.loads(run.stdout.splitlines()[-1])
