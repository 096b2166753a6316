"""The project's speed targets, judged from the measurements."""

from __future__ import annotations

import itertools
from typing import Any, Callable, Iterator, NamedTuple, Sequence

from .cases import (
    CELLS,
    FIT_LAYERS,
    LARGE,
    LSTM_CASES,
    ONE_OF_EACH,
    SESSION_STACKS,
    SMALL,
    Case,
    Shape,
    variant,
)
from .peers import BASELINE, LOOP, NATIVE, OURS, PYTORCH, RUNTIMES, SESSION_ENGINES, STATIC
from .results import best_runtime, label, native_without_call, speedup


class Target(NamedTuple):
    work: str
    goal: str
    section: str
    cases: list[Case]
    figure: Callable[[dict[str, Any]], float]
    passes: Callable[[dict[str, Any]], bool]
    worst: Callable[..., Any] = min
    peers: tuple[str, ...] = ()  # Those that it needs and a run may lack.
    variants: Sequence[str] = ()  # That of each of `cases`, in a section whose rows have one.

    def judge(self, sections: dict[str, Any]) -> tuple[str, str]:
        """The worst figure, and the verdict. Only a target with all its cases can be met."""
        wanted = set(itertools.zip_longest(self.cases, self.variants))
        rows = sections.get(self.section, [])
        rows = [row for row in rows if (Case.of(row), row.get("variant")) in wanted]
        rows = [row for row in rows if all(peer in row["times"] for peer in self.peers)]
        if not rows:
            return "", "not measured"
        failed = [row for row in rows if not self.passes(row)]
        worst = self.worst(failed or rows, key=self.figure)
        complete = "met" if len(rows) == len(self.cases) else "partly measured"
        return f"{self.figure(worst):.2f}x at {label(worst)}", "missed" if failed else complete


def _speed(row: dict[str, Any]) -> float:
    return speedup(row, OURS, BASELINE)


def _no_slower(row: dict[str, Any], than: str = BASELINE) -> bool:
    """Within noise means that the middle halves of the two samples overlap."""
    return row["times"][OURS]["low"] <= row["times"][than]["high"]


def _memory(row: dict[str, Any]) -> float:
    return row["memory"][OURS]["peak"] / row["memory"][BASELINE]["peak"]


def _first_step(row: dict[str, Any]) -> float:
    return row["seconds"]["static_rnn"] / row["seconds"][OURS]


def _layer_time(row: dict[str, Any]) -> float:
    return speedup(row, "loop", "layer")


def _cases(shapes: tuple[Shape, ...], training: bool) -> list[Case]:
    return [Case(shape, ragged, training) for shape in shapes for ragged in (False, True)]


def _faster(
    work: str,
    ratio: float,
    cases: list[Case],
    peer: str = OURS,
    over: str = BASELINE,
    title: str = "Keras",
) -> Target:
    def speed(row: dict[str, Any]) -> float:
        return speedup(row, peer, over)

    goal = f"{ratio}x {title}"
    return Target(work, goal, "gru", cases, speed, lambda row: speed(row) >= ratio, peers=(peer,))


def _against_runtimes(row: dict[str, Any]) -> float:
    return best_runtime(row) / native_without_call(row)


def _large_training(ragged: bool) -> list[Case]:
    return [Case(shape, ragged, True) for shape in LARGE]


def _in_sessions(
    cells: Sequence[str], shapes: Sequence[Shape] = ()
) -> tuple[list[Case], list[str]]:
    """The cases and variants of these cells on both stacks, by default at all their shapes."""
    rows = [(c, s, stack) for c in cells for s in shapes or CELLS[c] for stack in SESSION_STACKS]
    cases = [Case(shape, False, True) for _, shape, _ in rows]
    return cases, [variant(cell, stack) for cell, _, stack in rows]


def _over_static_rnn(
    work: str, cells: Sequence[str], shapes: Sequence[Shape], auto: float, native: float
) -> Iterator[Target]:
    cases, variants = _in_sessions(cells, shapes)
    for peer, ratio in ((OURS, auto), (NATIVE, native)):
        title = f'{work}, "{SESSION_ENGINES[peer]}"'
        target = _faster(title, ratio, cases, peer, STATIC, STATIC)
        yield target._replace(section="cells", variants=variants)


def _under_fit(work: str, ratio: float, shape: Shape, ragged: bool = False) -> Target:
    target = _faster(work, ratio, [Case(shape, ragged, True)] * len(FIT_LAYERS))
    return target._replace(section="fit", variants=FIT_LAYERS)


def _no_slower_than_loop() -> Target:
    cases, variants = _in_sessions(list(CELLS))
    return Target(
        'All cells, "auto"',
        '1x "loop" within noise',
        "cells",
        cases,
        lambda row: speedup(row, OURS, LOOP),
        lambda row: _no_slower(row, LOOP),
        peers=(LOOP,),
        variants=variants,
    )


def _whole_call_against_runtimes(row: dict[str, Any]) -> float:
    return best_runtime(row) / row["times"][NATIVE]["median"]


_TRAINING, _INFERENCE = _cases(SMALL + LARGE, True), _cases(SMALL + LARGE, False)

_CELL_TARGETS = (
    *_over_static_rnn("LSTM and GRU cells, small", ("lstm", "gru"), ONE_OF_EACH[:1], 1.15, 3),
    *_over_static_rnn("LSTM and GRU cells, large", ("lstm", "gru"), ONE_OF_EACH[1:], 1.5, 2),
    *_over_static_rnn("Two LSTMs with dropout", ("dropout",), CELLS["dropout"], 1.4, 2.2),
    *_over_static_rnn("Layer-norm and own cells", ("layer-norm", "own"), ONE_OF_EACH, 1.15, 2),
    _no_slower_than_loop(),
    _faster(
        'LSTM training, "native"',
        1,
        [case for case in LSTM_CASES if case.training],
        NATIVE,
        PYTORCH,
        "torch.nn.LSTM",
    )._replace(section="lstm"),
    Target(
        'LSTM inference, "native"',
        "1x the better of ONNX Runtime and OpenVINO",
        "lstm",
        [case for case in LSTM_CASES if not case.training],
        _whole_call_against_runtimes,
        lambda row: _whole_call_against_runtimes(row) >= 1,
        peers=(NATIVE, *RUNTIMES),
    ),
)

_GRU_TARGETS = (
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

_FIT_TARGETS = (
    _under_fit("LSTM and GRU layers, small", 2.3, ONE_OF_EACH[0]),
    _under_fit("LSTM and GRU layers, large", 1.5, ONE_OF_EACH[1]),
    _under_fit("LSTM and GRU layers, large, masked", 2.2, ONE_OF_EACH[1], ragged=True),
)

TARGETS = {
    "Targets for any cell": _CELL_TARGETS,
    "Targets for our GRU": _GRU_TARGETS,
    "Targets under fit": _FIT_TARGETS,
}
