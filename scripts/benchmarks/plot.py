"""The GRU section as a picture: each contender's speed over that of Keras."""

from __future__ import annotations

import io
import itertools
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from .cases import Case
from .peers import BASELINE, NATIVE, OURS
from .results import speedup

_OUR_COLORS = {OURS: "#f07f2e", NATIVE: "#b30000"}
_LABELS = {OURS: 'tfnpu "auto"', NATIVE: 'tfnpu "native"'}
_PEER_COLORS = ("#9ecae1", "#bdbdbd", "#737373", "#4f81b3", "#a1d99b", "#bcaddc", "#e6cf8b")


def speed_png(rows: list[Any]) -> bytes:
    names = list(dict.fromkeys(name for row in rows for name in row["times"] if name != BASELINE))
    spare = itertools.cycle(_PEER_COLORS)
    colors = {name: _OUR_COLORS.get(name) or next(spare) for name in names}
    figure = Figure(figsize=(12, 6.5), dpi=150, layout="constrained")
    bars = {}
    for training, pair in zip((True, False), figure.subplots(2, 2, sharey="row")):
        for ragged, axes in zip((False, True), pair):
            panel = [row for row in rows if (row["training"], row["ragged"]) == (training, ragged)]
            bars.update(_draw(axes, panel, colors))
        pair[0].set_ylabel("Speed (log scale)")
    figure.suptitle("Speed against keras.layers.GRU (dashed), by (T, batch, units)")
    handles, labels = [bars[name] for name in names], [_LABELS.get(name, name) for name in names]
    figure.legend(handles, labels, loc="outside lower center", ncols=len(names), frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="png")
    return image.getvalue()


def _draw(axes: Any, rows: list[Any], colors: dict[str, str]) -> dict[str, Any]:
    bars = {}
    for position, row in enumerate(rows):
        names = [name for name in colors if name in row["times"]]
        width = 0.84 / len(names)
        for index, name in enumerate(names):
            ratio, center = speedup(row, name, BASELINE), position - 0.42 + (index + 0.5) * width
            bars[name] = axes.bar(center, ratio - 1, width, bottom=1, color=colors[name])
            if name in _OUR_COLORS:
                # Set off to either side, because the two bars are narrower than their labels.
                side = "right" if name == OURS else "left"
                edge = center + (width if name == OURS else -width) / 2
                style = {"color": colors[name], "weight": "bold", "size": 9}
                axes.text(edge, 1.03 * max(ratio, 1), f"{ratio:.1f}", ha=side, va="bottom", **style)
        axes.set_title(Case.of(row).work.capitalize())
    axes.axhline(1, color="black", linestyle="--", linewidth=0.8)
    axes.set_xticks(range(len(rows)), [str(Case.of(row).shape) for row in rows])
    axes.set_yscale("log")  # Twice and half as fast look equally far from Keras.
    axes.yaxis.set_major_locator(LogLocator(base=2, numticks=12))
    axes.minorticks_off()
    axes.use_sticky_edges = False
    axes.yaxis.set_major_formatter("{x:g}x")
    axes.margins(y=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    return bars
