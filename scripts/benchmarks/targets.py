"""The project's speed targets, judged from the measurements."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

from .cases import LARGE, SMALL, Case, Shape
from .peers import BASELINE, NATIVE, OURS, RUNTIMES
from .results import best_runtime, native_without_call, speedup


class Target(NamedTuple):
    work: str
    goal: str
    section: str
    cases: list[Case]
    figure: Callable[[dict[str, Any]], float]
    passes: Callable[[dict[str, Any]], bool]
    worst: Callable[..., Any] = min
    peers: tuple[str, ...] = ()  # Those that it needs and a run may lack.

    def judge(self, sections: dict[str, Any]) -> tuple[str, str]:
        """The worst figure, and the verdict. Only a target with all its cases can be met."""
        rows = [row for row in sections.get(self.section, []) if Case.of(row) in self.cases]
        rows = [row for row in rows if all(peer in row["times"] for peer in self.peers)]
        if not rows:
            return "", "not measured"
        failed = [row for row in rows if not self.passes(row)]
        worst = self.worst(failed or rows, key=self.figure)
        complete = "met" if len(rows) == len(self.cases) else "partly measured"
        return f"{self.figure(worst):.2f}x at {Case.of(worst)}", "missed" if failed else complete


def _speed(row: dict[str, Any]) -> float:
    return speedup(row, OURS, BASELINE)


def _no_slower(row: dict[str, Any]) -> bool:
    """Within noise means that the middle halves of the two samples overlap."""
    return row["times"][OURS]["low"] <= row["times"][BASELINE]["high"]


def _memory(row: dict[str, Any]) -> float:
    return row["memory"][OURS]["peak"] / row["memory"][BASELINE]["peak"]


def _first_step(row: dict[str, Any]) -> float:
    return row["seconds"]["static_rnn"] / row["seconds"][OURS]


def _layer_time(row: dict[str, Any]) -> float:
    return speedup(row, "loop", "layer")


def _cases(shapes: tuple[Shape, ...], training: bool) -> list[Case]:
    return [Case(shape, ragged, training) for shape in shapes for ragged in (False, True)]


def _faster(work: str, ratio: float, cases: list[Case], peer: str = OURS) -> Target:
    def speed(row: dict[str, Any]) -> float:
        return speedup(row, peer, BASELINE)

    goal = f"{ratio}x Keras"
    return Target(work, goal, "gru", cases, speed, lambda row: speed(row) >= ratio, peers=(peer,))


def _against_runtimes(row: dict[str, Any]) -> float:
    return best_runtime(row) / native_without_call(row)


def _large_training(ragged: bool) -> list[Case]:
    return [Case(shape, ragged, True) for shape in LARGE]


_TRAINING, _INFERENCE = _cases(SMALL + LARGE, True), _cases(SMALL + LARGE, False)

TARGETS = (
    _faster("Training, small shapes", 2.5, _cases(SMALL, True)),
    _faster("Inference, small shapes", 1.3, _cases(SMALL, False)),
    _faster("Training, large shapes, ragged", 1.6, _large_training(ragged=True)),
    Target(
        "All shapes", "1x Keras within noise", "gru", _TRAINING + _INFERENCE, _speed, _no_slower
    ),
    Target(
        "Peak memory, all shapes",
        "at most 1.25x Keras",
        "memory",
        _TRAINING,
        _memory,
        lambda row: _memory(row) <= 1.25,
        worst=max,
    ),
    Target(
        "First training step",
        "20x static_rnn",
        "first-step",
        [Case(LARGE[0], True, True)],
        _first_step,
        lambda row: _first_step(row) >= 20,
    ),
    Target(
        "The layer's time",
        "at most 1.1x the loop's",
        "layer",
        _TRAINING + _INFERENCE,
        _layer_time,
        lambda row: _layer_time(row) <= 1.1,
        worst=max,
    ),
    _faster("Native training, small shapes", 4, _cases(SMALL, True), NATIVE),
    _faster("Native training, large shapes, full", 1.3, _large_training(ragged=False), NATIVE),
    _faster("Native training, large shapes, ragged", 2.3, _large_training(ragged=True), NATIVE),
    Target(
        "Native inference, less an empty call",
        "1x the better of ONNX Runtime and OpenVINO",
        "gru",
        _INFERENCE,
        _against_runtimes,
        lambda row: _against_runtimes(row) >= 1,
        peers=(NATIVE, *RUNTIMES),
    ),
)
