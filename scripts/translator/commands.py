"""What each command does with its options."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import itertools
import sys
from pathlib import Path
from typing import BinaryIO, ContextManager

import tensorflow as tf

from . import corpus, hardware
from .config import Config, combine, read_settings
from .errors import UsageError
from .files import replacing
from .model import Model
from .options import settings_in
from .plots import plot_attention
from .run_folder import RunFolder
from .scoring import score
from .speed import compare
from .training import train as run_training
from .training_set import TrainingSet
from .translation import Translator


def run(options: argparse.Namespace) -> None:
    command = {"train": train, "translate": translate, "evaluate": evaluate, "speed": speed}
    try:
        command[options.command](options)
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        raise UsageError(
            "Out of memory. Lower --batch-size, --num-units, --max-length or --beam-width."
        ) from error


def train(options: argparse.Namespace) -> None:
    run = RunFolder(options.run)
    settings = {**(read_settings(options.config) if options.config else {}), **settings_in(options)}
    config = combine(run.read_config() if run.started else None, options.preset, settings)
    where = hardware.start(options.device, options.npu_mode, options.replicas, cluster=True)
    run_training(run, config, where)


def translate(options: argparse.Namespace) -> None:
    translator, config = _load(options)
    if options.input == "-":
        sentences = corpus.read_lines(sys.stdin.buffer, "standard input")
    else:
        sentences = corpus.read_file(Path(options.input))
    sentences, echoes = itertools.tee(sentences)
    typed = options.input == "-" and sys.stdin.isatty()
    translations = translator.translate(sentences, config.beam_width, one_by_one=typed)
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
    with _output(options) as output:
        for line, (translation, sentence) in enumerate(zip(translations, echoes), 1):
            output.write(f"{translation}\n".encode())
            output.flush()
            if options.plots and sentence:
                alignment = translator.align(sentence, config.beam_width)
                plot_attention(alignment, options.plots / f"{line}.png")


def evaluate(options: argparse.Namespace) -> None:
    if options.source and not options.reference:
        raise UsageError("Give both SOURCE and REFERENCE, or neither for the run's dev set.")
    translator, config = _load(options)
    files = (options.source, options.reference) if options.source else config.dev_files()
    pairs = corpus.read_test_set(*files)
    print(score(translator, pairs, config.beam_width, config.bleu_tokenizer).report)


def speed(options: argparse.Namespace) -> None:
    run = RunFolder(options.run)
    config = run.read_config()
    where = hardware.start(options.device, options.npu_mode)
    vocabularies = run.read_vocabularies(config)
    with TrainingSet(config, vocabularies, where.fixed_shapes) as examples:
        batches = list(examples.batches(epoch=1).take(options.batches))
    sizes = [len(vocabulary) for vocabulary in vocabularies]
    engines = ["native", "auto"] if where.engine == "native" else [where.engine]
    print(*compare(config, sizes, batches, engines, options.rounds), sep="\n")


def _output(options: argparse.Namespace) -> ContextManager[BinaryIO]:
    if str(options.output) in ("-", "/dev/stdout"):
        return contextlib.nullcontext(sys.stdout.buffer)
    path = options.output.resolve()
    if path == Path(options.input).resolve() or RunFolder(options.run).owns(path):
        raise UsageError(
            f"{options.output} is the input or part of the run. Name another --output."
        )
    return replacing(path)


def _load(options: argparse.Namespace) -> tuple[Translator, Config]:
    run = RunFolder(options.run)
    config = dataclasses.replace(run.read_config(), **settings_in(options))
    where = hardware.start(options.device, options.npu_mode)
    source, target = vocabularies = run.read_vocabularies(config)
    model = Model(config, len(source), len(target), where.engine)
    default = "best" if run.has_checkpoint("best") else "last"
    run.restore(options.checkpoint or default, model.weights)
    return Translator(model, config, vocabularies, where.fixed_shapes), config
