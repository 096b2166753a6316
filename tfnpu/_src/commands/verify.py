"""The command `tfnpu verify`."""

from __future__ import annotations

import argparse
import os
from typing import Any

from ..verify.launch import verify_script
from ..verify.watcher import EXTRA_RUNS_FACTOR


def add_to(commands: Any) -> None:
    """Add it to argparse's sub-commands."""
    verify = commands.add_parser(
        "verify",
        help="run a script, and compare each of its loops with the unrolled form",
        usage="%(prog)s [-h] [--steps N] SCRIPT [ARGS...]",
        description="Run a migrated script, and compare the outputs, states and gradients of each "
        "npu_dynamic_rnn call with those that static_rnn would give. The script really runs until "
        "it is stopped, and writes whatever it writes until then, checkpoints included.",
        epilog="Exits 0 if all that was compared agrees, 1 if a call differs, and 2 if nothing was "
        "compared or the script failed.",
    )
    verify.add_argument(
        "--steps",
        type=int,
        default=3,
        metavar="N",
        help=f"stop the script once a loop has run N times, or up to {EXTRA_RUNS_FACTOR} N times "
        "while another has yet to run (default: %(default)s)",
    )
    # One argument, because argparse would drop a "--" that follows a SCRIPT of its own.
    verify.add_argument(
        "script",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGS...]",
        help="a Python file; all that follows it is passed to it",
    )
    verify.set_defaults(run=_verify)


def _verify(arguments: argparse.Namespace) -> int:
    words = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    if not words:
        raise ValueError("Name the script to run: tfnpu verify SCRIPT [ARGS...]")
    if not os.path.isfile(words[0]):
        raise ValueError(f"{words[0]!r} is not a file. Give the path of a Python script.")
    if arguments.steps < 1:
        raise ValueError(f"--steps must be at least 1, but is {arguments.steps}.")
    return verify_script(words, arguments.steps)
