"""The cells section as a picture: the speed of "auto" and "native" over that of `static_rnn`."""

from __future__ import annotations

import io
from typing import Any

from matplotlib.figure import Figure

from .cases import CELL_TITLES, Case
from .peers import NATIVE, OURS, SESSION_ENGINES, STATIC
from .results import cells_in_order, speedup

_COLORS = {OURS: "#f07f2e", NATIVE: "#b30000"}
_BAR = 0.38


def speed_png(rows: list[Any]) -> bytes:
    rows = cells_in_order(rows)
    labels = list(dict.fromkeys(map(_label, rows)))
    versions = sorted({row["tensorflow"] for row in rows})
    figure = Figure(figsize=(11, 1.6 + 0.45 * len(labels)), dpi=150, layout="constrained")
    [panels] = figure.subplots(1, len(versions), sharex=True, sharey=True, squeeze=False)
    bars = {}
    for version, axes in zip(versions, panels):
        bars.update(_draw(axes, [row for row in rows if row["tensorflow"] == version], labels))
        axes.set_title(f"TensorFlow {version}")
    panels[0].set_yticks(range(len(labels)), labels)
    panels[0].invert_yaxis()
    figure.suptitle("Training speed against static_rnn (dashed), by cell and (T, batch, units)")
    figure.legend(bars.values(), bars, loc="outside lower center", ncols=2, frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _label(row: dict[str, Any]) -> str:
    return f"{CELL_TITLES[row['cell']]} {Case.of(row).shape}"


def _draw(axes: Any, rows: list[Any], labels: list[str]) -> dict[str, Any]:
    bars = {}
    for name, offset in ((OURS, -_BAR / 2), (NATIVE, _BAR / 2)):
        timed = [row for row in rows if name in row["times"]]
        if timed:
            positions = [labels.index(_label(row)) + offset for row in timed]
            speeds = [speedup(row, name, STATIC) for row in timed]
            drawn = axes.barh(positions, speeds, _BAR, color=_COLORS[name])
            axes.bar_label(drawn, fmt="{:.1f}x", padding=3, size=9)
            bars[f'"{SESSION_ENGINES[name]}"'] = drawn
    axes.axvline(1, color="black", linestyle="--", linewidth=0.8)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.1, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    return bars
