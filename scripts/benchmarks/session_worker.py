"""The cells section on one stack, named by the argument. This also runs on TensorFlow 1.15.

Each line of input is a request as JSON, and each line of output is the answer to one.
"""

from __future__ import annotations

import functools
import json
import os
import sys
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from . import loops, timing
from .cases import BenchmarkError, Case, Shape, variant
from .contender import Contender, check_agreement
from .machine import thread_count
from .peers import SESSION_ENGINES, STATIC
from .problem import Problem
from .tf1_cells import BUILDERS

_KEEP = 0.5


class Comparison:
    """One cell under each loop, each in a graph and a session of its own, checked and ready."""

    def __init__(self, stack: str, cell: str, shape: Sequence[int], names: Sequence[str]) -> None:
        self._cell, self._problem = cell, Problem(Case(Shape(*shape), ragged=False, training=True))
        self._sessions: list[Any] = []
        self._weights: dict[str, Any] = {}
        self._contenders = {STATIC: self._build(loops.static_rnn)}
        with timing.logged_engines() as engines:
            for name in names:
                loop = functools.partial(loops.ours, engine=SESSION_ENGINES[name])
                self._contenders[name] = self._build(loop)
        check_agreement({name: c.result() for name, c in self._contenders.items()}, STATIC)
        if cell == "dropout":
            for name, contender in self._contenders.items():
                _check_dropout(name, contender.run()[0])
        self._row = {
            **self._problem.case._asdict(),
            "variant": variant(cell, stack),
            "cell": cell,
            "stack": stack,
            "tensorflow": tf.__version__,
            "engines": engines,
        }

    def measure(self, seconds: float, rounds: int) -> dict[str, Any]:
        """The row of results. This closes the sessions."""
        times = timing.measure({n: c.run for n, c in self._contenders.items()}, seconds, rounds)
        for session in self._sessions:
            session.close()
        return {**self._row, "times": times}

    def _build(self, loop: Callable[..., Any]) -> Contender:
        steps, _, units = self._problem.case.shape
        threads = thread_count()
        with tf.Graph().as_default():
            inputs, upstream = (tf.placeholder(tf.float32, [steps, None, units]) for _ in range(2))
            keep = tf.placeholder(tf.float32, [])
            outputs = loop(BUILDERS[self._cell](units, keep), inputs, None)
            weights = sorted(tf.trainable_variables(), key=lambda weight: weight.name)
            fetches = [outputs, *tf.gradients(outputs, [inputs, *weights], upstream)]
            config = tf.ConfigProto(
                intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads
            )
            session = tf.Session(config=config)
        self._sessions.append(session)
        # One run sets them all, because each new kind of run costs a pass over the whole graph.
        values = {weight.initializer.inputs[1]: self._value(weight) for weight in weights}
        session.run([weight.initializer for weight in weights], values)

        def run(probability: float) -> Any:
            feed = {inputs: self._problem.inputs, upstream: self._problem.upstream}
            return session.run(fetches, {**feed, keep: probability})

        return Contender(lambda: run(_KEEP), list, lambda: run(1))

    def _value(self, weight: Any) -> Any:
        """The same seeded numbers in every graph. A gain lies around one, the rest around zero."""
        if weight.name not in self._weights:
            middle = 1.0 if weight.op.name.endswith(("gamma", "slope")) else 0.0
            self._weights[weight.name] = middle + self._problem.random_weight(
                weight.shape.as_list()
            )
        return self._weights[weight.name]


def _check_dropout(name: str, outputs: Any) -> None:
    """Agreement is checked with nothing dropped, so see that the timed call does drop."""
    kept = np.count_nonzero(outputs) / outputs.size
    if abs(kept - _KEEP) > 3 / outputs.size**0.5:  # Six standard deviations.
        raise BenchmarkError(f"{name} keeps {kept:.0%} of its outputs, and not {_KEEP:.0%}.")


def serve(stack: str) -> None:
    # Libraries print too, as tf.contrib does on import, so the answers get the pipe to themselves.
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    loops.use_threads(thread_count())
    tf.disable_v2_behavior()
    for line in sys.stdin:
        job, arguments = json.loads(line)
        if job == "prepare":
            comparison, answer = Comparison(stack, **arguments), None
        else:
            answer = comparison.measure(**arguments)
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    try:
        serve(sys.argv[1])
    except BenchmarkError as error:
        sys.exit(str(error))
