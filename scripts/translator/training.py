"""The course of a training: prepare or resume, run the epochs, score."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import time
from typing import Any, Sequence

import tensorflow as tf

from . import corpus
from .batches import Batch
from .config import SETTINGS, Config
from .ensemble import Ensemble
from .errors import UsageError
from .hardware import Hardware
from .learner import Learner
from .reporting import Reporter
from .run_folder import Progress, RunFolder
from .scoring import score, tokenizer_for
from .training_set import TrainingSet, held_out_pairs, training_pairs
from .translation import Translator
from .vocabulary import Vocabulary

_STEPS_BETWEEN_CLOCK_CHECKS = 10  # Each makes the workers wait for each other.
_BLEU_NOISE = 1.0  # Neighbouring checkpoints differ by about this much.


def train(run: RunFolder, config: Config, hardware: Hardware, parent: RunFolder | None) -> None:
    """A new run starts from the vocabularies and weights of `parent`, if there is one."""
    replicas = hardware.strategy.num_replicas_in_sync
    if config.batch_size % replicas:
        raise UsageError(
            f"A batch of {config.batch_size} cannot be shared among {replicas} replicas. "
            "Choose a --batch-size that is a multiple of their number."
        )
    dev = corpus.read_test_set(*config.dev_files())
    tokenizer = config.bleu_tokenizer
    if tokenizer == "auto" and run.started:
        tokenizer = run.read_config().bleu_tokenizer
    references = [reference for _, reference in dev]
    config = dataclasses.replace(config, bleu_tokenizer=tokenizer_for(references, tokenizer))
    identity = _identity(config)
    with contextlib.ExitStack() as stack:
        if hardware.is_chief:
            stack.enter_context(run.claim())
        resumed = run.started
        origin = str(parent.path.resolve()) if parent else ""
        progress = run.read_progress("last") if resumed else Progress(identity, parent=origin)
        if origin not in ("", progress.parent):
            raise UsageError(
                f"{run.path} holds a run that did not start from {origin}. Name a new folder, or "
                "leave --init-from out to resume it."
            )
        _check_same_run(run, progress.identity, identity)
        if resumed:
            run.check_own_vocabularies(config)
        if hardware.is_chief:
            if not resumed:
                run.make_vocabularies(config, lambda: training_pairs(config), parent)
            run.mark_as_current()
            run.write_config(config)
        # The other workers wait here until the vocabularies are written.
        if hardware.sum_over_replicas(progress.step) != replicas * progress.step:
            raise UsageError(f"The workers see different runs in {run.path}. Share one folder.")
        reporter = stack.enter_context(contextlib.closing(Reporter(run, hardware.is_chief)))
        vocabularies = run.read_vocabularies(config)
        examples = stack.enter_context(TrainingSet(config, vocabularies, hardware.fixed_shapes))
        if not resumed:
            examples.require_known_tokens(is_fine_tuning=bool(parent))
        training = _Training(run, config, hardware, progress, reporter, vocabularies, examples)
        if resumed:
            training.resume()
        else:
            training.start(parent)
        training.run()
        training.score_result()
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
        self._started = time.perf_counter()

        source, target = vocabularies
        precision = hardware.precision_for(config, len(target))
        with hardware.strategy.scope():
            self._model = Ensemble(config, len(source), len(target), hardware.engine)
            self._learner = Learner(self._model, config, hardware.strategy, precision)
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
        members = f" in an ensemble of {config.ensemble}" if config.ensemble > 1 else ""
        reporter.say(
            f"Model: {size} weights{members}; vocabularies of {len(source)} and {len(target)}"
        )
        reporter.say(f"Dense products: {precision}")
        reporter.say_unknown_shares(examples.unknown_shares, examples.dev_unknown_shares)

    def start(self, parent: RunFolder | None) -> None:
        if parent:
            parent.restore(parent.default_checkpoint, self._model.weights)
            self._reporter.say(f"Starting from {parent.path / parent.default_checkpoint}.npz")
        self._save()

    def resume(self) -> None:
        self._run.restore("last", self._learner.state)
        self._reporter.say(f"Resuming after step {self._progress.step}")

    def run(self) -> None:
        progress = self._progress
        # Format 1 has only the seconds of each epoch.
        elapsed = progress.elapsed or sum(figures["seconds"] for figures in progress.history)
        self._started = time.perf_counter() - elapsed
        reason = self._reason_to_stop()
        if self._hardware.is_chief and not reason and progress.epoch <= self._config.epochs:
            self._run.remove("average")  # It would no longer be the last word.
        while not reason and progress.epoch <= self._config.epochs:
            reason = self._run_epoch()
        if self._validate(at_stop=True):  # However it ended, the last weights get their score.
            self._save()
        if reason:
            self._reporter.say(f"Stopping at step {progress.step}: {reason}")

    def score_result(self) -> None:
        """Average the last checkpoints if that is asked for, and score with beam search."""
        run, config = self._run, self._config
        if not (self._hardware.is_chief and run.has_checkpoint("best")):
            return
        count = run.average(config.average, self._model.weights, self._progress)
        if count < 2:
            run.remove("average")
            if config.average > 1:
                self._reporter.say("No average, because fewer than two checkpoints were kept")
        run.restore(run.default_checkpoint, self._model.weights)
        if count > 1:
            self._report_average(count)
        for name, pairs in (("Dev", self._dev), ("Held out", list(held_out_pairs(config)))):
            if pairs:
                result = score(self._translator, pairs, config.beam_width, config.bleu_tokenizer)
                self._reporter.say(f"{name}, beam {config.beam_width}: {result.report}")

    def _report_average(self, count: int) -> None:
        bleu = score(self._translator, self._dev, 1, self._config.bleu_tokenizer).bleu
        best = max(figures["bleu"] for figures in self._progress.history)
        self._reporter.say(f"Averaged the last {count} checkpoints: greedy dev BLEU {bleu:.2f}")
        if bleu < best - _BLEU_NOISE:
            self._reporter.say(
                f"The best checkpoint scores {best:.2f}, but the average is the default. Use "
                "--checkpoint best, or resume with a lower --average."
            )

    def _run_epoch(self) -> str | None:
        """Returns a reason to stop, if one came up."""
        config, progress = self._config, self._progress
        pairs = self._examples.counts.kept
        if not progress.batches:
            progress.loss, progress.tokens, progress.seconds = 0.0, 0, 0.0
        done = min(progress.batches * config.batch_size, pairs)
        with self._reporter.bar(f"epoch {progress.epoch}/{config.epochs}", done, pairs):
            for batch in self._examples.batches(progress.epoch, skip=progress.batches):
                self._learn(batch)
                validates = config.validate_every and progress.step % config.validate_every == 0
                if validates:
                    self._validate()
                checks_clock = (
                    config.max_minutes and progress.step % _STEPS_BETWEEN_CLOCK_CHECKS == 0
                )
                may_stop = validates or checks_clock or progress.step == config.max_steps
                reason = self._reason_to_stop() if may_stop else None
                if reason or validates or progress.step % config.save_every == 0:
                    self._save()
                if reason:
                    return reason
        if not config.validate_every:
            self._validate()
        progress.epoch, progress.batches = progress.epoch + 1, 0
        self._save()
        return self._reason_to_stop()

    def _learn(self, batch: Batch) -> None:
        progress, started = self._progress, time.perf_counter()
        rate = self._config.rate_at(progress.epoch, progress.step + 1)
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
        progress.seconds += time.perf_counter() - started
        self._reporter.step(progress, loss / lengths.sum(), int((lengths > 0).sum()))

    def _validate(self, at_stop: bool = False) -> bool:
        """Score this step's weights, unless that is done, and say whether it was needed.

        Save "last" afterwards: a kill then repeats this.
        """
        progress, config = self._progress, self._config
        is_done = progress.history and progress.history[-1].get("step") == progress.step
        if is_done and not at_stop:
            progress.history[-1].pop("at_stop", None)  # The stop came just before this one was due.
        if is_done or not progress.tokens or not self._hardware.is_chief:
            return False
        epoch = progress.epoch if progress.batches else progress.epoch - 1
        result = score(self._translator, self._dev, 1, config.bleu_tokenizer)
        is_best = all(result.bleu >= earlier["bleu"] for earlier in progress.history)
        progress.history.append(
            {
                "epoch": epoch,
                "step": progress.step,
                "loss": progress.loss / progress.tokens,
                "learning_rate": config.rate_at(epoch, progress.step),
                "seconds": progress.seconds,
                "tokens_per_second": progress.tokens / progress.seconds,
                "bleu": result.bleu,
                "chrf": result.chrf,
                **({"at_stop": True} if at_stop else {}),
            }
        )
        if is_best:
            self._run.save("best", self._model.weights, progress)
        self._run.keep_recent(config.average, self._model.weights, progress)
        self._reporter.validation(progress, is_best)
        return True

    def _reason_to_stop(self) -> str | None:
        """The chief decides, because only it has the scores and clocks differ."""
        config, progress = self._config, self._progress
        scores = [figures["bleu"] for figures in progress.scheduled]
        since_best = len(scores) - 1 - scores.index(max(scores)) if scores else 0
        minutes = (time.perf_counter() - self._started) / 60
        reasons = {
            "--max-steps is reached": 0 < config.max_steps <= progress.step,
            "--max-minutes is reached": 0 < config.max_minutes <= minutes,
            f"no better dev BLEU in {since_best} validations": 0 < config.patience <= since_best,
        }
        first = next((number for number, holds in enumerate(reasons.values(), 1) if holds), 0)
        return [None, *reasons][self._hardware.from_chief(first)]

    def _save(self) -> None:
        if self._hardware.is_chief:
            self._progress.elapsed = time.perf_counter() - self._started
            self._run.save("last", self._learner.state, self._progress)


def _identity(config: Config) -> dict[str, Any]:
    settings = dataclasses.asdict(config)
    identity = {name: value for name, value in settings.items() if not SETTINGS[name]["may_change"]}
    for use, files in (("training", config.training_files()), ("dev", config.dev_files())):
        for side, text in zip(("source", "target"), files):
            identity[f"the {use} {side}"] = corpus.fingerprint(text)
    return identity


def _check_same_run(run: RunFolder, stored: dict[str, Any], wanted: dict[str, Any]) -> None:
    # An older run trained with the default of each setting that it does not know.
    stored = {**{name: getattr(Config, name) for name in wanted if name in SETTINGS}, **stored}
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
