"""The demo's story: migrate the encoder, train both versions, report."""

from __future__ import annotations

import itertools
import logging
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import tensorflow as tf

import tfnpu

from .corpus import BATCH_SIZE, Batch, Corpus
from .encoder import Encoder
from .training import Trainer, largest_difference, train_together

TOLERANCE = 1e-4
_TRAINING_STEPS = 200
_UNITS = 64


def compare(corpus: Corpus) -> bool:
    """Print the comparison, and say whether the two versions agree."""
    print(f"TensorFlow {tf.__version__}\n{tfnpu.select_device()}\n", flush=True)
    tf.random.set_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        original, migrated = (
            Trainer(version(corpus.vocabulary_size, _UNITS))
            for version in (Encoder, _migrate_encoder(Path(folder)))
        )
        print(
            f"\nTraining both from the same weights: {_TRAINING_STEPS} steps, T={corpus.steps}, "
            f"batch {BATCH_SIZE}, {_UNITS} units, vocabulary {corpus.vocabulary_size}",
            flush=True,
        )
        _show_engine_choice()
        train_together([original, migrated], itertools.islice(corpus.batches(), _TRAINING_STEPS))
    _print_table(original, migrated, next(corpus.batches()))

    difference = largest_difference(original, migrated)
    agree = difference <= TOLERANCE
    print(f"\nLargest difference in any loss or trained weight: {difference:.1e}")
    print(f"The two versions {'agree' if agree else 'DO NOT agree'} to within {TOLERANCE:.0e}.")
    return agree


def _migrate_encoder(folder: Path) -> Any:
    """Run the codemod on a copy in `folder`, show its diff and load the result."""
    copy = folder / "encoder.py"
    shutil.copy(Path(__file__).with_name(copy.name), copy)
    codemod = [sys.executable, "-m", "tfnpu_migrate", copy.name]
    print(f"$ tfnpu-migrate --diff {copy.name}")
    # --diff exits 1 when a change is due, so only the rewrite's exit code is checked.
    diff = subprocess.run([*codemod, "--diff"], cwd=folder, capture_output=True, text=True)
    print(diff.stdout, end="", flush=True)
    subprocess.run(codemod, cwd=folder, check=True)
    return runpy.run_path(str(copy))["Encoder"]


def _show_engine_choice() -> None:
    logger = logging.getLogger("tfnpu")
    logger.addHandler(logging.StreamHandler(sys.stdout))
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _print_table(original: Trainer, migrated: Trainer, batch: Batch) -> None:
    labels = ["", "first loss", "last loss", "graph nodes", "first step", "median step"]
    columns = [
        [
            title,
            f"{trainer.losses[0]:.5f}",
            f"{trainer.losses[-1]:.5f}",
            f"{trainer.graph_size(batch):,}",
            f"{trainer.first_step_seconds:.2f} s",
            f"{trainer.median_step_seconds * 1000:.2f} ms",
        ]
        for title, trainer in (("static_rnn", original), ("migrated", migrated))
    ]
    print()
    for label, before, after in zip(labels, *columns):
        print(f"{label:<12}{before:>12}{after:>12}")
    print(f"{'speed-up':<24}{original.median_step_seconds / migrated.median_step_seconds:>11.1f}x")
