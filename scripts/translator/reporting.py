"""What a training tells: the log, the progress bar and TensorBoard."""

from __future__ import annotations

import contextlib
import time
from typing import Iterator, Sequence

import tensorflow as tf
from tqdm import tqdm

from .plots import plot_learning_curve
from .run_folder import Progress, RunFolder

_STEPS_BETWEEN_POINTS = 20
_MANY_UNKNOWN = 0.05


class Reporter:
    """Silent on every worker but the chief."""

    def __init__(self, run: RunFolder, is_chief: bool) -> None:
        self._run, self._is_chief = run, is_chief
        self._bar = tqdm(disable=True)
        self._board = (
            tf.summary.create_file_writer(str(run.tensorboard))
            if is_chief
            else tf.summary.create_noop_writer()
        )

    def say(self, line: str) -> None:
        if self._is_chief:
            print(line, flush=True)
            with self._run.log.open("a", encoding="utf-8") as log:
                log.write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {line}\n")

    def say_unknown_shares(self, shares: Sequence[float], dev: Sequence[float]) -> None:
        are_many = max(*shares, *dev) > _MANY_UNKNOWN
        self.say(
            f"Unknown tokens: {shares[0]:.1%} of the source, {shares[1]:.1%} of the target; "
            f"in the dev set {dev[0]:.1%} and {dev[1]:.1%}"
            + (". Pieces learned from this corpus would leave few" if are_many else "")
        )

    @contextlib.contextmanager
    def bar(self, title: str, done: int, total: int) -> Iterator[None]:
        hidden = None if self._is_chief else True  # None hides it unless stderr is a terminal.
        self._bar = tqdm(
            desc=title, initial=done, total=total, unit=" pairs", leave=False, disable=hidden
        )
        with self._bar:
            yield

    def step(self, progress: Progress, loss: float, pairs: int) -> None:
        mean, speed = progress.loss / progress.tokens, progress.tokens / progress.seconds
        self._bar.set_postfix_str(f"loss {mean:.3f}, {speed:.0f} tokens/s", refresh=False)
        self._bar.update(pairs)
        if progress.step % _STEPS_BETWEEN_POINTS == 0:
            with self._board.as_default():
                tf.summary.scalar("step/loss", loss, progress.step)

    def validation(self, progress: Progress, is_best: bool) -> None:
        figures = progress.history[-1]
        self.say(
            "Epoch {epoch}: loss {loss:.3f}, {seconds:.0f} s, {tokens_per_second:.0f} tokens/s, "
            "step {step}, chrF {chrf:.2f}, greedy dev BLEU {bleu:.2f}".format(**figures)
            + (" (best)" if is_best else "")
        )
        with self._board.as_default():
            for name in ("loss", "bleu", "chrf", "learning_rate", "tokens_per_second"):
                tf.summary.scalar(f"epoch/{name}", figures[name], progress.step)
        self._board.flush()
        plot_learning_curve(progress.history, self._run.path / "curve.png")

    def close(self) -> None:
        self._board.close()
