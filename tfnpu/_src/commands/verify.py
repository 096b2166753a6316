"""The command `tfnpu verify`."""

from __future__ import annotations

import argparse
from typing import Any

from ..verify.against.runs import verify_against
from ..verify.loops import verify_loops
from ..verify.stopping import EXTRA_RUNS_FACTOR
from ..verify.target import Target


def add_to(commands: Any) -> None:
    """Add it to argparse's sub-commands."""
    verify = commands.add_parser(
        "verify",
        help="run a script, and compare it with its original or its loops with the unrolled form",
        usage="%(prog)s [-h] [--steps N] [--against ORIGINAL [--against-python PYTHON]]\n"
        "                    (SCRIPT | NOTEBOOK | -m MODULE) [ARGS...]",
        description="Run a migrated script, and compare the outputs, states and gradients of each "
        "npu_dynamic_rnn call with those that static_rnn would give. The script really runs until "
        "it is stopped, and writes whatever it writes until then, checkpoints included. With "
        "--against, run it and its original in scratch copies of the project, from the same "
        "variable values and random data, and compare all that they compute.",
        epilog="Exits 0 if all that was compared agrees, 1 if something differs, and 2 if nothing "
        "was compared or the script failed.",
    )
    verify.add_argument(
        "--steps",
        type=int,
        default=3,
        metavar="N",
        help=f"stop the script after N steps, or up to {EXTRA_RUNS_FACTOR} N while a loop has yet "
        "to run or the model to train (default: %(default)s)",
    )
    verify.add_argument(
        "--against",
        metavar="ORIGINAL",
        help="the script before migration: a file, a copy of this folder, or a git revision",
    )
    verify.add_argument(
        "--against-python",
        metavar="PYTHON",
        help="the Python that runs ORIGINAL; it needs TensorFlow, but not tfnpu",
    )
    verify.add_argument(
        "-m",
        dest="module",
        nargs=argparse.REMAINDER,
        help="run a module, as `python -m` does; all that follows its name is passed to it",
    )
    # One argument, because argparse would drop a "--" that follows a SCRIPT of its own.
    verify.add_argument(
        "script",
        nargs=argparse.REMAINDER,
        metavar="SCRIPT [ARGS...]",
        help="a Python file or a notebook; all that follows it is passed to it",
    )
    verify.set_defaults(run=_verify)


def _verify(arguments: argparse.Namespace) -> int:
    words = [*(arguments.module or ()), *arguments.script]
    words = words[1:] if words[:1] == ["--"] else words
    if not words:
        raise ValueError("Name the script to run: tfnpu verify (SCRIPT | -m MODULE) [ARGS...]")
    if arguments.steps < 1:
        raise ValueError(f"--steps must be at least 1, but is {arguments.steps}.")
    target = Target(words[0], tuple(words[1:]), is_module=arguments.module is not None)
    if arguments.against is not None:
        return verify_against(target, arguments.against, arguments.against_python, arguments.steps)
    if arguments.against_python is not None:
        raise ValueError("--against-python runs the original. Name that with --against ORIGINAL.")
    return verify_loops(target, arguments.steps)
