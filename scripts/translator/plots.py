"""The learning curve and the attention plot."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping, Sequence

import matplotlib
import matplotlib_fontja
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .files import replacing
from .translation import Alignment

# A font with kana and kanji, which few servers have installed.
matplotlib_fontja.japanize()


def plot_learning_curve(history: Sequence[Mapping[str, float]], path: Path) -> None:
    figure = Figure(figsize=(8, 3), tight_layout=True)
    titles = {"loss": "Training loss per token", "bleu": "Dev BLEU, greedy"}
    # Runs of format 1 have no steps in their history.
    by_epoch = len({row["epoch"] for row in history}) == len(history) or "step" not in history[0]
    unit = "epoch" if by_epoch else "step"
    for position, (name, title) in enumerate(titles.items(), 1):
        axes = figure.add_subplot(1, 2, position, title=title, xlabel=unit)
        axes.plot([row[unit] for row in history], [row[name] for row in history], "o-")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    _save(figure, path)


def plot_attention(alignment: Alignment, path: Path) -> None:
    rows, columns = alignment.attention.shape
    figure = Figure(figsize=(min(2 + 0.4 * columns, 40), min(1.5 + 0.4 * rows, 40)))
    axes = figure.add_subplot()
    axes.imshow(alignment.attention, cmap=matplotlib.cm.Blues, vmin=0, vmax=1)
    axes.xaxis.tick_top()
    axes.set_xticks(range(columns))
    axes.set_yticks(range(rows))
    axes.set_xticklabels(map(_as_text, alignment.source), rotation=45, ha="left")
    axes.set_yticklabels(map(_as_text, alignment.target))
    _save(figure, path)


def _as_text(token: str) -> str:
    # Dollars would start a formula, and the font lacks SentencePiece's mark for a space.
    return token.replace("$", r"\$").replace("\N{LOWER ONE EIGHTH BLOCK}", "_")


def _save(figure: Figure, path: Path) -> None:
    with replacing(path) as stream:
        figure.savefig(stream, format="png", dpi=110, bbox_inches="tight")
