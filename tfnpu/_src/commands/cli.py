"""The `tfnpu` command."""

from __future__ import annotations

import argparse
import sys
import warnings
from typing import Sequence

import tensorflow as tf

from .. import devices
from ..engines.native import library
from ..version import __version__
from . import selftest, verify, weights


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return arguments.run(arguments)
    except (ValueError, RuntimeError) as error:
        print(f"tfnpu: error: {error}", file=sys.stderr)
        return 2


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tfnpu", description="RNNs on NPUs, GPUs and CPUs.")
    parser.add_argument("--version", action="version", version=f"tfnpu {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)

    device = argparse.ArgumentParser(add_help=False)
    device.add_argument("--prefer", metavar="DEVICE", help="npu, gpu or cpu, with an optional :N")
    device.add_argument("--strict", action="store_true", help="fail instead of falling back")
    report = commands.add_parser(
        "devices", parents=[device], help="say which device tfnpu would use, and why"
    )
    report.set_defaults(run=_devices)

    selftest.add_to(commands, device)
    weights.add_to(commands)
    verify.add_to(commands)
    return parser


def _devices(arguments: argparse.Namespace) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RuntimeWarning)
        placement = devices.select_device(arguments.prefer, arguments.strict)
    for warning in caught:
        print(f"tfnpu: warning: {warning.message}", file=sys.stderr)
    print(f"tfnpu {__version__} on TensorFlow {tf.__version__}")
    print(placement)
    print(f"native engine: {library.LOADED}")
    return 0
