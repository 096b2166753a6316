"""Saved results: `{"machines": [description], "sections": {name: [row]}}`."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterable

from .cases import CELLS, Case
from .peers import NATIVE, RUNTIMES


def merge(runs: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """Join several runs. Where two hold the same case, the later one counts."""
    machines: dict[str, None] = {}
    sections: dict[str, dict[Any, Any]] = {}
    for run in runs:
        machines.update(dict.fromkeys(run["machines"]))
        for name, rows in run["sections"].items():
            for row in rows:
                # tfnpu 0.1.0's lstm section compared TensorFlow's loops, in rows with a variant.
                section = "lstm-loops" if name == "lstm" and "variant" in row else name
                sections.setdefault(section, {})[Case.of(row), row.get("variant")] = row
    joined = {name: list(rows.values()) for name, rows in sections.items()}
    return {"machines": list(machines), "sections": joined}


def label(row: dict[str, Any]) -> str:
    return f"{Case.of(row)}, {row['variant']}" if "variant" in row else str(Case.of(row))


def cells_in_order(rows: list[Any]) -> list[Any]:
    """Rows of the cells section in one order, whichever runs they were merged from."""
    cells = list(CELLS)
    return sorted(rows, key=lambda r: (cells.index(r["cell"]), r["shape"][::-1], r["stack"]))


def speedup(row: dict[str, Any], name: str, over: str) -> float:
    return row["times"][over]["median"] / row["times"][name]["median"]


def best_runtime(row: dict[str, Any]) -> float:
    """The time of ONNX Runtime or OpenVINO, whichever is faster."""
    return min(row["times"][name]["median"] for name in RUNTIMES)


def native_without_call(row: dict[str, Any]) -> float:
    return row["times"][NATIVE]["median"] - row["empty_call"]["median"]


def write(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".partial")
    partial.write_bytes(content)
    partial.replace(path)
