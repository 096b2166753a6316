"""The results as Markdown tables."""

from __future__ import annotations

from typing import Any, Sequence

from .cases import CELL_TITLES, Case
from .peers import BASELINE, LOOP, NATIVE, OURS, PYTORCH, RUNTIMES, STATIC
from .results import best_runtime, cells_in_order, speedup
from .targets import TARGETS

_TIMES = "Median milliseconds ± half the interquartile range."


def markdown(results: dict[str, Any]) -> str:
    sections = results["sections"]
    parts = [*results["machines"], "Shapes are (T, batch, units)."]
    parts += [render(sections[name]) for name, render in _SECTIONS.items() if sections.get(name)]
    for title, targets in TARGETS.items():
        columns = ("Work", "Target", "Worst case", "Verdict")
        verdicts = [dict(zip(columns, (t.work, t.goal, *t.judge(sections)))) for t in targets]
        if any(verdict["Worst case"] for verdict in verdicts):
            parts.append(_table(title, "", verdicts))
    return "\n\n".join(parts) + "\n"


def _cells(rows: list[Any]) -> str:
    def line(row: dict[str, Any]) -> dict[str, str]:
        speeds = {name: f"{speedup(row, name, STATIC):.2f}x" for name in row["times"]}
        speeds[OURS] += f" ({', '.join(row['engines'])})"
        titles = {LOOP: '"loop"', OURS: '"auto"', NATIVE: '"native"'}
        return {
            "Cell": CELL_TITLES[row["cell"]],
            "Shape": str(Case.of(row).shape),
            "TensorFlow": row["tensorflow"],
            "static_rnn, ms": _number(1e3 * row["times"][STATIC]["median"]),
            **{title: speeds[name] for name, title in titles.items() if name in speeds},
            "Noise": f"±{max(map(_spread, row['times'].values())):.0%}",
        }

    note = (
        "Speed against `static_rnn`, training in a session with an unknown batch size. The noise "
        "is the largest half interquartile range among a row's times."
    )
    return _table("Cells", note, [line(row) for row in cells_in_order(rows)])


def _lstm(rows: list[Any]) -> str:
    def line(row: dict[str, Any]) -> dict[str, str]:
        times = row["times"]
        cells = {**_case(row), "Engine": ", ".join(row["engines"]), **_times(row)}
        if NATIVE in times and (row["training"] or set(RUNTIMES) <= set(times)):
            peer = times[PYTORCH]["median"] if row["training"] else best_runtime(row)
            cells["Speed of native"] = f"{peer / times[NATIVE]['median']:.2f}x"
        return cells

    note = (
        f"{_TIMES} The speed is against PyTorch in training, and against the better of ONNX "
        "Runtime and OpenVINO in inference."
    )
    return _table("LSTM", note, [line(row) for row in rows])


def _gru(rows: list[Any]) -> str:
    rates = [row["matmul_rate"] / 1e9 for row in rows]
    note = (
        f"{_TIMES} The fastest is bold. The limit is the time of the matrix products alone, "
        f"without padding, at TensorFlow's matmul rate in the same rounds ({min(rates):.0f} to "
        f"{max(rates):.0f} GFLOP/s)."
    )
    tables: list[str] = []
    for title, training in (("GRU training", True), ("GRU inference", False)):
        lines = [
            {
                "Shape": str(Case.of(row).shape),
                "Rows": "ragged" if row["ragged"] else "full",
                **_timed(row, BASELINE),
                "Limit": _number(1e3 * row["limit"]),
                **_native(row),
            }
            for row in rows
            if row["training"] == training
        ]
        if lines:
            tables.append(_table(title, "" if tables else note, lines))
    return "\n\n".join(tables)


def _native(row: dict[str, Any]) -> dict[str, str]:
    if NATIVE not in row["times"]:
        return {}
    cells = {"Native against keras": f"{speedup(row, NATIVE, BASELINE):.2f}x"}
    if "empty_call" in row:
        cells["Empty call"] = _number(1e3 * row["empty_call"]["median"])
    return cells


def _layer(rows: list[Any]) -> str:
    lines = [{**_case(row), **_timed(row, "loop", "layer")} for row in rows]
    note = f"{_TIMES} `tfnpu.GRU` against `npu_dynamic_rnn`; both are batch-major."
    return _table("The layer", note, lines)


def _fit(rows: list[Any]) -> str:
    lines = [{"Layer": row["variant"], **_case(row), **_timed(row, BASELINE)} for row in rows]
    note = f"{_TIMES} One whole step of `fit`, with `tfnpu.layers` or `keras.layers`."
    return _table("Under fit", note, lines)


def _lstm_loops(rows: list[Any]) -> str:
    """Only results saved by tfnpu 0.1.0 have these rows."""
    lines = [{"Cell": row["variant"], **_case(row), **_timed(row, STATIC)} for row in rows]
    return _table("LSTM cells", _TIMES, lines)


def _first_step(rows: list[Any]) -> str:
    lines = [{**_case(row), **_totals(row, STATIC)} for row in rows]
    return _table("First step", "Seconds to trace, compile and run, in a fresh process.", lines)


def _memory(rows: list[Any]) -> str:
    lines = []
    for row in rows:
        line = _case(row)
        for kind in ("peak", "growth"):
            sizes = {name: sizes[kind] for name, sizes in row["memory"].items()}
            line.update({f"{name} {kind}": _mebibytes(size) for name, size in sizes.items()})
            line[f"Ratio of {kind}"] = f"{sizes[OURS] / sizes[BASELINE]:.2f}x"
        lines.append(line)
    note = "MiB resident in a fresh process: its peak, and the growth since before the model."
    return _table("Memory", note, lines)


def _scaling(rows: list[Any]) -> str:
    lines = [
        {
            **_case(row),
            "GRU": name,
            "ms at T": _number(1e3 * short["time"]["median"]),
            "ms at 10 T": _number(1e3 * long["time"]["median"]),
            "Time ratio": f"{long['time']['median'] / short['time']['median']:.1f}x",
            "MiB at T": _mebibytes(short["growth"]),
            "MiB at 10 T": _mebibytes(long["growth"]),
        }
        for row in rows
        for name, (short, long) in row["runs"].items()
    ]
    return _table("Ten times the steps", "Memory is the growth since before the model.", lines)


def _changing_steps(rows: list[Any]) -> str:
    lines = [{**_case(row), "Called": row["variant"], **_totals(row, BASELINE)} for row in rows]
    note = f"Seconds for {len(rows[0]['steps'])} batches, each with another T, tracing included."
    return _table("Changing steps", note, lines)


_SECTIONS = {
    "cells": _cells,
    "lstm": _lstm,
    "lstm-loops": _lstm_loops,
    "gru": _gru,
    "layer": _layer,
    "fit": _fit,
    "first-step": _first_step,
    "memory": _memory,
    "scaling": _scaling,
    "changing-steps": _changing_steps,
}


def _case(row: dict[str, Any]) -> dict[str, str]:
    case = Case.of(row)
    return {"Shape": str(case.shape), "Work": case.work}


def _timed(row: dict[str, Any], baseline: str, subject: str = OURS) -> dict[str, str]:
    return {**_headline(row, baseline, speedup(row, subject, baseline)), **_times(row)}


def _times(row: dict[str, Any]) -> dict[str, str]:
    cells = {}
    fastest = min(time["median"] for time in row["times"].values())
    for name, time in row["times"].items():
        median = _number(1e3 * time["median"])
        shown = f"**{median}**" if time["median"] == fastest else median
        cells[name] = f"{shown} ±{_spread(time):.0%}"
    return cells


def _spread(time: dict[str, float]) -> float:
    return (time["high"] - time["low"]) / 2 / time["median"]


def _totals(row: dict[str, Any], baseline: str) -> dict[str, str]:
    seconds = row["seconds"]
    cells = _headline(row, baseline, seconds[baseline] / seconds[OURS])
    return {**cells, **{name: _number(value) for name, value in seconds.items()}}


def _headline(row: dict[str, Any], baseline: str, ratio: float) -> dict[str, str]:
    return {"Engine": ", ".join(row["engines"]), f"Speed against {baseline}": f"{ratio:.2f}x"}


def _number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:.0f}"


def _table(title: str, note: str, lines: Sequence[dict[str, str]]) -> str:
    # The fullest line sets the order of the columns, since some lines lack a peer.
    columns = list(dict.fromkeys(k for line in sorted(lines, key=len, reverse=True) for k in line))
    cells = [columns, ["---"] * len(columns)]
    cells += [[line.get(column, "not run") for column in columns] for line in lines]
    table = "\n".join(f"| {' | '.join(row)} |" for row in cells)
    return "\n\n".join(filter(None, [f"### {title}", note, table]))
