"""What each command does with its options."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import gzip
import itertools
import sys
from pathlib import Path
from typing import BinaryIO, ContextManager, Iterator, Sequence, cast

import tensorflow as tf

from . import corpus, hardware
from . import export as exporting
from .config import Config, combine, for_fine_tuning, on_top_of, read_settings
from .ensemble import Ensemble
from .errors import UsageError
from .files import replacing
from .options import settings_in
from .plots import plot_attention
from .run_folder import RunFolder
from .scoring import score
from .speed import compare
from .training import train as run_training
from .training_set import TrainingSet
from .translation import Translator
from .vocabulary import Vocabulary


def run(options: argparse.Namespace) -> None:
    command = {each.__name__: each for each in (train, translate, evaluate, export, speed)}
    try:
        command[options.command](options)
    except (MemoryError, tf.errors.ResourceExhaustedError) as error:
        raise UsageError(
            "Out of memory. Lower --batch-size, --num-units, --ensemble, --max-length or "
            "--beam-width."
        ) from error


def train(options: argparse.Namespace) -> None:
    run = RunFolder(options.run)
    settings = {**(read_settings(options.config) if options.config else {}), **settings_in(options)}
    parent = RunFolder(options.init_from) if options.init_from else None
    if parent and parent.path.resolve() == run.path.resolve():
        raise UsageError("--init-from needs a new RUN. To train a run further, raise its --epochs.")
    if parent and not run.started:
        config = for_fine_tuning(parent.read_config(), options.preset, settings)
    else:
        stored = run.read_config() if run.started else None
        settings = on_top_of(stored, settings) if stored and parent else settings
        config = combine(stored, options.preset, settings)
    where = hardware.start(options.device, options.npu_mode, options.replicas, cluster=True)
    run_training(run, config, where, parent)


def translate(options: argparse.Namespace) -> None:
    translator, config = _translator(options)
    if (options.n_best or 1) > config.beam_width:
        raise UsageError(
            f"A beam of {config.beam_width} finds too few. Raise --beam-width to --n-best."
        )
    if options.input == "-":
        chunks = corpus.read_chunks(sys.stdin.buffer, "standard input")
    elif corpus.is_table(Path(options.input)):
        chunks = corpus.read_file_chunks(corpus.Column(Path(options.input), config.source_column))
    else:
        chunks = corpus.read_file_chunks(Path(options.input))
    if options.plots:
        options.plots.mkdir(parents=True, exist_ok=True)
    numbers = itertools.count(1)
    with _output(options) as output:
        for sentences in chunks:
            results = translator.hypotheses(sentences, config.beam_width, options.n_best or 1)
            for sentence, found, number in zip(sentences, results, numbers):
                for text, value in found:
                    line = f"{number}\t{value:.4f}\t{text}" if options.n_best else text
                    output.write(f"{line}\n".encode())
                output.flush()
                if options.plots and sentence:
                    alignment = translator.align(sentence, config.beam_width)
                    plot_attention(alignment, options.plots / f"{number}.png")


def evaluate(options: argparse.Namespace) -> None:
    is_table = bool(options.source and not options.reference)
    if options.source and is_table != corpus.is_table(options.source):
        raise UsageError("Give SOURCE and REFERENCE, one .tsv file, or neither for the dev set.")
    translator, config = _translator(options)
    files = (options.source, options.reference) if options.source else config.dev_files()
    pairs = corpus.read_test_set(*(config.columns_of(options.source) if is_table else files))
    print(score(translator, pairs, config.beam_width, config.bleu_tokenizer).report)


def export(options: argparse.Namespace) -> None:
    hardware.start("cpu", npu_mode=False)
    exporting.export(*_load(options, exporting.ENGINE), options.folder)
    print(f"Wrote {options.folder}")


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
    return _gzipped(path) if path.suffix.lower() == ".gz" else replacing(path)


@contextlib.contextmanager
def _gzipped(path: Path) -> Iterator[BinaryIO]:
    with replacing(path) as stream, gzip.GzipFile(path.name, "wb", fileobj=stream) as zipped:
        yield cast(BinaryIO, zipped)


def _translator(options: argparse.Namespace) -> tuple[Translator, Config]:
    where = hardware.start(options.device, options.npu_mode)
    model, config, vocabularies = _load(options, where.engine)
    return Translator(model, config, vocabularies, where.fixed_shapes), config


def _load(
    options: argparse.Namespace, engine: str
) -> tuple[Ensemble, Config, Sequence[Vocabulary]]:
    run = RunFolder(options.run)
    config = dataclasses.replace(run.read_config(), **settings_in(options))
    source, target = vocabularies = run.read_vocabularies(config)
    model = Ensemble(config, len(source), len(target), engine)
    run.restore(options.checkpoint or run.default_checkpoint, model.weights)
    return model, config, vocabularies
