"""The command line. It imports no TensorFlow, so that --help and mistakes answer at once."""

from __future__ import annotations

import argparse
import functools
from pathlib import Path
from typing import Any, Iterable, Sequence

from . import config
from .config import SEARCH_SETTINGS
from .errors import UsageError


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser, commands = parsers()
    if not argv or argv[0] not in commands:
        return parser.parse_args(argv)
    # Only a command's own parser takes flags between RUN and the files.
    return commands[argv[0]].parse_intermixed_args(argv[1:], argparse.Namespace(command=argv[0]))


def parsers() -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """The program's parser, and each command's."""
    parser = argparse.ArgumentParser(prog="scripts/nmt", description="Train and use a translator.")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(name: str, summary: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary)
        command.add_argument("run", type=Path, metavar="RUN", help="the run's folder")
        if name != "export":
            command.add_argument(
                "--device", help="npu, gpu or cpu, or as in gpu:1 (default: the best)"
            )
            command.add_argument(
                "--npu-mode", action="store_true", help="use an NPU's fixed shapes on any device"
            )
        if name in ("translate", "evaluate", "export"):
            command.add_argument(
                "--checkpoint",
                choices=("average", "best", "last"),
                help="default: the first of these that the run has",
            )
        return command

    train = add_command("train", "Train a model, or resume the one in RUN.")
    train.add_argument(
        "--preset",
        type=str.lower,
        choices=config.PRESETS,
        help="default: the run's own settings, else small with --data, else toy",
    )
    train.add_argument("--config", type=Path, metavar="FILE", help="settings in YAML")
    train.add_argument(
        "--init-from", type=Path, metavar="RUN", help="fine-tune that run's model in a new RUN"
    )
    train.add_argument(
        "--replicas", type=_count, default=1, metavar="N", help="mirror on N GPUs or CPU parts"
    )
    _add_settings(train, config.SETTINGS)

    translate = add_command("translate", "Write one translation for each line read.")
    translate.add_argument("input", nargs="?", default="-", metavar="FILE", help="default: stdin")
    translate.add_argument(
        "--output", type=Path, default="-", metavar="FILE", help="default: stdout"
    )
    translate.add_argument(
        "--plots", type=Path, metavar="FOLDER", help="draw each line's attention as LINE.png"
    )
    translate.add_argument(
        "--n-best",
        type=_count,
        metavar="N",
        help="write the N best translations, as LINE, SCORE and TEXT with tabs between",
    )
    _add_settings(translate, (*SEARCH_SETTINGS, "source_column"))

    evaluate = add_command("evaluate", "Translate a test set and print its BLEU and chrF.")
    evaluate.add_argument(
        "source", nargs="?", type=Path, metavar="SOURCE", help="or a .tsv file (default: dev)"
    )
    evaluate.add_argument("reference", nargs="?", type=Path, metavar="REFERENCE")
    _add_settings(evaluate, (*SEARCH_SETTINGS, "bleu_tokenizer", "source_column", "target_column"))

    export = add_command("export", "Write a SavedModel that translates without this checkout.")
    export.add_argument("folder", type=Path, metavar="FOLDER", help="a new folder")
    _add_settings(export, SEARCH_SETTINGS)

    speed = add_command("speed", "Time RUN's model on tfnpu, static_rnn and Keras's layers.")
    speed.add_argument("--batches", type=_count, default=10, metavar="N", help="default: 10")
    speed.add_argument("--rounds", type=_count, default=7, metavar="N", help="default: 7")
    return parser, commands.choices


def settings_in(options: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given as flags."""
    settings = {name: value for name, value in vars(options).items() if name in config.SETTINGS}
    for name in set(config.PATHS) & set(settings):
        settings[name] = str(Path(settings[name]).absolute())
    return settings


def _add_settings(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    group = parser.add_argument_group("settings, which override the preset, the file and the run")
    for name in names:
        group.add_argument(
            f"--{name.replace('_', '-')}",
            type=functools.partial(_parse, name),
            default=argparse.SUPPRESS,
            metavar="X",
            help=config.SETTINGS[name]["meaning"],
        )


def _parse(name: str, text: str) -> Any:
    try:
        return config.parse(name, text)
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1, but is {text!r}")
    return int(text)
