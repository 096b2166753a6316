"""The demo's story: migrate the word model, show that its numbers stay, and time it."""

from __future__ import annotations

import functools
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow as tf

import tfnpu
from tfnpu._src.engines.native import library

from ..benchmarks import timing
from .corpus import BATCH_SIZE, STEPS, Corpus
from .training import UNITS, Trainer, largest_difference

TOLERANCE = 1e-4
_SCRIPT = Path(__file__).with_name("word_model.py")
_CHECKED_STEPS = 20
_TIMED_ROUNDS = 30
_KEEP_PROB = 0.5


def compare(corpus: Corpus) -> bool:
    """Print the comparison, and say whether the versions agree."""
    # Nearly every line of a TensorFlow 1 script is deprecated, and the notices would bury the rest.
    tf.get_logger().setLevel("ERROR")
    warnings.filterwarnings("ignore", ".* is deprecated")
    print(f"TensorFlow {tf.__version__}\n{tfnpu.select_device()}\n", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        migrated = _migrate(Path(folder))
        print(
            f"\nTwo LSTMs of {UNITS} units, {STEPS} steps, batch {BATCH_SIZE}, "
            f"vocabulary {corpus.vocabulary_size}",
            flush=True,
        )
        trainers = _build(migrated, corpus)
    original, *others = trainers.values()
    for trainer in others:
        trainer.load(original.weights())

    print(f"\nDropout off: {_CHECKED_STEPS} training steps from the same weights", flush=True)
    first_steps = [timing.timed(functools.partial(t.step, 1.0)) for t in trainers.values()]
    for trainer in trainers.values():
        for _ in range(_CHECKED_STEPS - 1):
            trainer.step(1.0)
    _print_row("", list(trainers))
    _print_row("first loss", [f"{t.losses[0]:.5f}" for t in trainers.values()])
    _print_row("last loss", [f"{t.losses[-1]:.5f}" for t in trainers.values()])
    difference = float(np.max([largest_difference(original, trainer) for trainer in others]))
    agree = difference <= TOLERANCE
    print(f"Largest difference in any loss or trained weight: {difference:.1e}")
    print(f"The versions {'agree' if agree else 'DO NOT agree'} to within {TOLERANCE:.0e}.")
    if agree:
        _print_times(trainers, first_steps)
    return agree


def _migrate(folder: Path) -> Any:
    """Run the codemod on a copy in `folder`, show its diff and load the result."""
    copy = folder / _SCRIPT.name
    shutil.copy(_SCRIPT, copy)
    codemod = [sys.executable, "-m", "tfnpu_migrate", copy.name]
    print(f"$ tfnpu-migrate --diff {copy.name}")
    # --diff exits 1 when a change is due, so only the rewrite's exit code is checked.
    diff = subprocess.run([*codemod, "--diff"], cwd=folder, capture_output=True, text=True)
    print(diff.stdout, end="", flush=True)
    subprocess.run(codemod, cwd=folder, check=True)
    return _load(copy)


def _load(script: Path) -> Any:
    return runpy.run_path(str(script))["WordModel"]


def _build(migrated: Any, corpus: Corpus) -> dict[str, Trainer]:
    # Keras loads on first use, which the first graph should not be charged for.
    tf.compat.v1.nn.rnn_cell.BasicLSTMCell(1)
    trainers = {"static_rnn": Trainer(_load(_SCRIPT), corpus)}
    for engine in ("auto", "native"):
        with mock.patch.dict(os.environ, TFNPU_ENGINE=engine), timing.logged_engines() as chosen:
            trainer = Trainer(migrated, corpus)
        for name, reason in chosen.items():
            print(f"TFNPU_ENGINE={engine} takes engine {name}: {reason}", flush=True)
        # The variable is only a preference, so without the kernel another engine has run.
        if engine == "auto" or engine in chosen:
            trainers[f'"{engine}"'] = trainer
        else:
            print(f'"{engine}" cannot run here, so it is left out. Its kernel is {library.LOADED}.')
    return trainers


def _print_times(trainers: dict[str, Trainer], first_steps: list[float]) -> None:
    print(f"\nDropout on: the median of {_TIMED_ROUNDS} training steps, taken in turns", flush=True)
    calls: dict[str, Any] = {n: functools.partial(t.step, _KEEP_PROB) for n, t in trainers.items()}
    medians = [time["median"] for time in timing.measure(calls, 0, _TIMED_ROUNDS).values()]
    _print_row("", list(trainers))
    _print_row("graph nodes", [f"{t.graph_size:,}" for t in trainers.values()])
    _print_row("build graph", [f"{t.build_seconds:.2f} s" for t in trainers.values()])
    _print_row("first step", [f"{seconds:.2f} s" for seconds in first_steps])
    _print_row("median step", [f"{1000 * seconds:.1f} ms" for seconds in medians])
    _print_row("speed-up", ["", *(f"{medians[0] / seconds:.1f}x" for seconds in medians[1:])])


def _print_row(label: str, cells: list[str]) -> None:
    print(f"{label:<12}" + "".join(f"{cell:>12}" for cell in cells))
