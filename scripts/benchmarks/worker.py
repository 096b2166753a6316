"""Measurements that need a process of their own.

The argument is a job as JSON, and the last line of output is its result as JSON.
"""

from __future__ import annotations

import json
import sys
from typing import Any, Callable

import tensorflow as tf

from . import loops, machine, timing
from .cases import BenchmarkError, Case
from .peers import PEERS
from .problem import Problem


def first_step(case: Case, peer: str) -> dict[str, Any]:
    """The time to trace, compile and run a step, once the weights exist."""
    contender = PEERS[peer].build(Problem(case))
    with timing.logged_engines() as engines:
        return {"seconds": timing.timed(contender.run), "engines": engines}


def footprint(case: Case, peer: str, factors: list[int], rounds: int) -> list[dict[str, Any]]:
    """Time and peak memory at each multiple of T, smallest first, since a peak never falls."""
    tf.zeros([1]) + 1  # Starting the runtime is no part of the model.
    before = machine.memory("VmRSS")
    results = []
    for factor in factors:
        shape = case.shape._replace(steps=factor * case.shape.steps)
        run = PEERS[peer].build(Problem(case._replace(shape=shape))).run
        run()
        time = timing.summarize(timing.interleave({peer: run}, 0, rounds)[peer])
        peak = machine.memory("VmHWM")
        results.append({"time": time, "peak": peak, "growth": peak - before})
    return results


_JOBS: dict[str, Callable[..., Any]] = {
    "first_step": first_step,
    "footprint": footprint,
}

if __name__ == "__main__":
    job, fields, arguments = json.loads(sys.argv[1])
    loops.use_threads(machine.thread_count())
    try:
        print(json.dumps(_JOBS[job](Case.of(fields), **arguments)))
    except BenchmarkError as error:
        sys.exit(str(error))
