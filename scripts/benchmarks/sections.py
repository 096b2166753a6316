"""The sections of the benchmark. Each yields rows of results, which are plain JSON."""

from __future__ import annotations

import contextlib
import functools
import json
import subprocess
import sys
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Callable, Iterable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfnpu._src.engines.native import library

from ..environments import ROOT
from . import gru_tensorflow, keras_fit, loops, timing
from .cases import (
    CELLS,
    FIT_CASES,
    FIT_LAYERS,
    LARGE,
    LSTM_CASES,
    ONE_OF_EACH,
    SMALL,
    BenchmarkError,
    Case,
    Shape,
)
from .contender import Contender, check_agreement
from .peers import (
    BASELINE,
    FIT_PEERS,
    LSTM_PEERS,
    NATIVE,
    OURS,
    PEERS,
    PYTORCH,
    SESSION_ENGINES,
    STATIC,
    Peer,
)
from .problem import Problem
from .stack_process import StackProcess

_PAIR = (OURS, BASELINE)
_CHANGING_BATCHES = 12
_MATMUL_SIZE = 1536


def cells(options: Namespace) -> Iterator[dict[str, Any]]:
    names = _chosen(SESSION_ENGINES, options, OURS)
    with contextlib.ExitStack() as exits:
        stacks = [exits.enter_context(StackProcess(name)) for name in dict.fromkeys(options.stacks)]
        for cell in dict.fromkeys(options.cells):
            for shape in options.shape or CELLS[cell]:
                # Building graphs takes longest and keeps no time, so the stacks do it side by side.
                for stack in stacks:
                    stack.send("prepare", cell=cell, shape=shape, names=names)
                for stack in stacks:
                    stack.receive()
                for stack in stacks:
                    stack.send("measure", seconds=2 * options.seconds, rounds=options.rounds)
                    yield stack.receive()


def lstm(options: Namespace) -> Iterator[dict[str, Any]]:
    names = _chosen(LSTM_PEERS, options, OURS, PYTORCH)
    for case in _cases(options.shape, (False,), (True, False)) if options.shape else LSTM_CASES:
        contenders = _build(LSTM_PEERS, names, Problem(case, "lstm"))
        result = timing.compare(contenders, PYTORCH, 2 * options.seconds, 2 * options.rounds)
        yield {**case._asdict(), **result}


def gru(options: Namespace) -> Iterator[dict[str, Any]]:
    square = tf.random.uniform([_MATMUL_SIZE] * 2)
    for case in _cases(options.shape or SMALL + LARGE, (False, True), (True, False)):
        names = _chosen(PEERS, options, *_PAIR)
        if case.ragged and case.shape.steps > options.unroll_limit:
            names = [name for name in names if name != STATIC]
        problem = Problem(case)
        contenders = _build(PEERS, names, problem)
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


def fit(options: Namespace) -> Iterator[dict[str, Any]]:
    for kind in FIT_LAYERS:
        for case in _cases(options.shape, (False, True)) if options.shape else FIT_CASES:
            contenders = _build(FIT_PEERS, list(_PAIR), Problem(case, kind.lower()))
            result = timing.compare(contenders, BASELINE, 2 * options.seconds, options.rounds)
            count = keras_fit.batches(case.shape)
            times = {name: timing.per_step(time, count) for name, time in result["times"].items()}
            yield {**case._asdict(), **result, "variant": kind, "times": times}


def first_step(options: Namespace) -> Iterator[dict[str, Any]]:
    for case in _cases(options.shape or LARGE[:1]):
        runs = {name: _in_process("first_step", case, peer=name) for name in (*_PAIR, STATIC)}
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
    "cells": cells,
    "lstm": lstm,
    "gru": gru,
    "layer": layer,
    "fit": fit,
    "first-step": first_step,
    "memory": memory,
    "scaling": scaling,
    "changing-steps": changing_steps,
}


def _chosen(names: Iterable[str], options: Namespace, *always: str) -> list[str]:
    wanted = {*always, *options.peers}
    if isinstance(library.LOADED, library.Missing):
        wanted.discard(NATIVE)
    return [name for name in names if name in wanted]


def _build(peers: dict[str, Peer], names: list[str], problem: Problem) -> dict[str, Contender]:
    able = [name for name in names if peers[name].trains or not problem.case.training]
    return {name: peers[name].build(problem) for name in able}


def _cases(
    shapes: Sequence[Shape], ragged: Sequence[bool] = (True,), training: Sequence[bool] = (True,)
) -> list[Case]:
    return [Case(shape, rows, mode) for mode in training for rows in ragged for shape in shapes]


def _in_process(job: str, case: Case, **arguments: Any) -> Any:
    request = json.dumps([job, case._asdict(), arguments])
    command = [sys.executable, "-m", f"{__package__}.worker", request]
    run = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if run.returncode:
        raise BenchmarkError(f"{job} at {case} failed (exit {run.returncode}):\n{run.stderr}")
    return json.loads(run.stdout.splitlines()[-1])
