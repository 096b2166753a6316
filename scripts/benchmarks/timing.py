"""Interleaved timing."""

from __future__ import annotations

import contextlib
import gc
import logging
import time
from typing import Any, Callable, Iterator, Sequence

import numpy as np

from tfnpu._src.engines import ASKED_FOR

from .contender import Contender, check_agreement

_SHORT_CALL = 0.02  # Seconds. Below this, waking the cores is a visible part of a call.
_WARM_UP = 0.01  # Seconds of such calls that come before the one that counts.
_IDLE_WINDOW = 0.005  # Longer than a scheduler tick, at which other threads' time is counted.


def compare(
    contenders: dict[str, Contender],
    reference: str,
    seconds: float,
    rounds: int,
    **other_calls: Callable[[], Any],
) -> dict[str, Any]:
    """Check that the contenders agree, which also traces and compiles them, then time them.

    `other_calls` take turns with them, and their times become keys of the result.
    """
    with logged_engines() as engines:
        check_agreement({name: c.result() for name, c in contenders.items()}, reference)
    for call in other_calls.values():
        call()
    times = measure({**{n: c.run for n, c in contenders.items()}, **other_calls}, seconds, rounds)
    return {**{name: times.pop(name) for name in other_calls}, "engines": engines, "times": times}


def measure(
    calls: dict[str, Callable[[], Any]], seconds: float, rounds: int
) -> dict[str, dict[str, float]]:
    return {name: summarize(values) for name, values in interleave(calls, seconds, rounds).items()}


def interleave(
    calls: dict[str, Callable[[], Any]], seconds: float, rounds: int
) -> dict[str, list[float]]:
    """Time each call once a round, for `seconds` but at least `rounds` rounds."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    order = list(calls)
    gc.collect()  # Tracing leaves much garbage, which no timed call should pay for.
    deadline = time.perf_counter() + seconds
    while len(samples[order[0]]) < rounds or time.perf_counter() < deadline:
        for name in order:
            _settle()
            samples[name].append(_timed_awake(calls[name]))
        order.append(order.pop(0))
    return samples


def timed(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def summarize(samples: Sequence[float]) -> dict[str, float]:
    low, median, high = map(float, np.percentile(samples, [25, 50, 75]))
    return {"median": median, "low": low, "high": high, "rounds": len(samples)}


def per_step(summary: dict[str, float], steps: int) -> dict[str, float]:
    """The summary of one step, from that of a call that takes several."""
    return {**summary, **{key: summary[key] / steps for key in ("median", "low", "high")}}


def _timed_awake(call: Callable[[], Any]) -> float:
    """Time a long call at once, and a short one after it has kept the cores busy for a while."""
    spent = timed(call)
    if spent >= _SHORT_CALL:
        return spent
    while spent < _WARM_UP:
        spent += timed(call)
    return timed(call)


def _settle() -> None:
    """Wait for the last contender's threads to stop spinning, so that the next has the cores."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(_IDLE_WINDOW)
        if time.process_time() - before < _IDLE_WINDOW / 4:
            return


@contextlib.contextmanager
def logged_engines() -> Iterator[dict[str, str]]:
    """Collect the engines that "auto" picks, each with its reason."""
    engines: dict[str, str] = {}

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.msg.startswith("engine ") and isinstance(record.args, tuple):
                engine, reason = map(str, record.args)
                if reason != ASKED_FOR:
                    engines[engine] = reason

    logger, collector = logging.getLogger("tfnpu"), Collector(logging.INFO)
    level = logger.level
    logger.setLevel(logging.INFO)
    logger.addHandler(collector)
    try:
        yield engines
    finally:
        logger.removeHandler(collector)
        logger.setLevel(level)
