"""The course of a training: prepare or resume, run the epochs, score."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from typing import Any, Sequence

import tensorflow as tf

from . import corpus
from .config import SETTINGS, Config
from .errors import UsageError
from .hardware import Hardware
from .learner import Learner
from .model import Model
from .reporting import Reporter
from .run_folder import Progress, RunFolder
from .scoring import score
from .training_set import TrainingSet, held_out_pairs, training_pairs
from .translation import Translator
from .vocabulary import Vocabulary


def train(run: RunFolder, config: Config, hardware: Hardware) -> None:
    replicas = hardware.strategy.num_replicas_in_sync
    if config.batch_size % replicas:
        raise UsageError(
            f"A batch of {config.batch_size} cannot be shared among {replicas} replicas. "
            "Choose a --batch-size that is a multiple of their number."
        )
    identity = _identity(config)
    with contextlib.ExitStack() as stack:
        if hardware.is_chief:
            stack.enter_context(run.claim())
        resumed = run.started
        progress = run.read_progress("last") if resumed else Progress(identity)
        _check_same_run(run, progress.identity, identity)
        if hardware.is_chief:
            if not resumed:
                run.learn_vocabularies(config, lambda: training_pairs(config))
            run.write_config(config)
        # The other workers wait here until the vocabularies are written.
        if hardware.sum_over_replicas(progress.step) != replicas * progress.step:
            raise UsageError(f"The workers see different runs in {run.path}. Share one folder.")
        reporter = stack.enter_context(contextlib.closing(Reporter(run, hardware.is_chief)))
        vocabularies = run.read_vocabularies(config)
        examples = stack.enter_context(TrainingSet(config, vocabularies, hardware.fixed_shapes))
        training = _Training(run, config, hardware, progress, reporter, vocabularies, examples)
        if resumed:
            training.resume()
        else:
            training.save()
        while progress.epoch <= config.epochs:
            training.run_epoch()
        training.score_best()
        hardware.sum_over_replicas(0)  # A worker that left early would look like a failed one.


class _Training:
    def __init__(
        self,
        run: RunFolder,
        config: Config,
        hardware: Hardware,
        progress: Progress,
        reporter: Reporter,
        vocabularies: Sequence[Vocabulary],
        examples: TrainingSet,
    ) -> None:
        self._run, self._config, self._hardware = run, config, hardware
        self._progress, self._reporter, self._examples = progress, reporter, examples
        self._dev = corpus.read_test_set(*config.dev_files())

        source, target = vocabularies
        with hardware.strategy.scope():
            self._model = Model(config, len(source), len(target), hardware.engine)
            self._learner = Learner(self._model, config, hardware.strategy)
        self._translator = Translator(self._model, config, vocabularies, hardware.fixed_shapes)
        signature = [
            examples.batches(1).element_spec,
            tf.TensorSpec([], tf.int32),
            tf.TensorSpec([]),
        ]
        self._step = tf.function(self._learner.step, input_signature=signature, autograph=False)

        size = sum(weight.shape.num_elements() for weight in self._model.weights.values())
        reporter.say(f"Device: {hardware.description}; TensorFlow {tf.__version__}")
        reporter.say(f"Corpus: {examples}")
        reporter.say(f"Model: {size} weights; vocabularies of {len(source)} and {len(target)}")

    def resume(self) -> None:
        self._run.restore("last", self._learner.state)
        self._reporter.say(f"Resuming after step {self._progress.step}")

    def save(self) -> None:
        if self._hardware.is_chief:
            self._run.save("last", self._learner.state, self._progress)

    def run_epoch(self) -> None:
        config, progress = self._config, self._progress
        rate = config.rate_in(progress.epoch)
        pairs = self._examples.counts.kept
        done = min(progress.batches * config.batch_size, pairs)
        with self._reporter.bar(f"epoch {progress.epoch}/{config.epochs}", done, pairs):
            started = time.perf_counter() - progress.seconds
            for batch in self._examples.batches(progress.epoch, skip=progress.batches):
                loss = float(self._step(batch, tf.constant(progress.step + 1), tf.constant(rate)))
                if not math.isfinite(loss):
                    raise UsageError(
                        f"The loss became {loss} at step {progress.step + 1}. The checkpoints are "
                        "kept. Lower --learning-rate and resume, or else train in a new folder."
                    )
                lengths = batch.target_lengths.numpy()
                progress.step += 1
                progress.batches += 1
                progress.loss += loss
                progress.tokens += int(lengths.sum())
                progress.seconds = time.perf_counter() - started
                self._reporter.step(progress, loss / lengths.sum(), int((lengths > 0).sum()))
                if progress.step % config.save_every == 0:
                    self.save()
        self._finish_epoch(rate)

    def score_best(self) -> None:
        """Report the best checkpoint's BLEU with beam search."""
        if not (self._hardware.is_chief and self._run.has_checkpoint("best")):
            return
        config = self._config
        self._run.restore("best", self._model.weights)
        for name, pairs in (("Dev", self._dev), ("Held out", list(held_out_pairs(config)))):
            if pairs:
                result = score(self._translator, pairs, config.beam_width, config.bleu_tokenizer)
                self._reporter.say(f"{name}, beam {config.beam_width}: {result.report}")

    def _finish_epoch(self, rate: float) -> None:
        progress = self._progress
        figures = {
            "epoch": progress.epoch,
            "loss": progress.loss / progress.tokens,
            "learning_rate": rate,
            "seconds": progress.seconds,
            "tokens_per_second": progress.tokens / progress.seconds,
        }
        progress.epoch += 1
        progress.batches, progress.loss, progress.tokens, progress.seconds = 0, 0.0, 0, 0.0
        if not self._hardware.is_chief:
            return
        figures["bleu"] = score(self._translator, self._dev, 1, self._config.bleu_tokenizer).bleu
        is_best = all(figures["bleu"] >= earlier["bleu"] for earlier in progress.history)
        progress.history.append(figures)
        # "best" first: after a kill between the two, the epoch's end is done again.
        if is_best:
            self._run.save("best", self._model.weights, progress)
        self.save()
        self._reporter.epoch(progress, is_best)


def _identity(config: Config) -> dict[str, Any]:
    settings = dataclasses.asdict(config)
    identity = {name: value for name, value in settings.items() if not SETTINGS[name]["may_change"]}
    for use, files in (("training", config.training_files()), ("dev", config.dev_files())):
        for side, path in zip(("source", "target"), files):
            identity[f"the {use} {side}"] = corpus.fingerprint(path)
    return identity


def _check_same_run(run: RunFolder, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    differences = [
        f"{name} was {old} and is now {wanted[name]}" if name in SETTINGS else f"{name} has changed"
        for name, old in stored.items()
        if old != wanted[name]
    ]
    if differences:
        raise UsageError(
            f"Cannot resume {run.path}: {'; '.join(differences)}. Go back to the run's settings "
            "and data, or train in a new folder."
        )
