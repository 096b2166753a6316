"""The command `tfnpu selftest`."""

from __future__ import annotations

import argparse
import tempfile
from typing import Any

from .. import engines
from ..selftest import report
from ..selftest.cases import REFUSED, Case, Outcome, cases_of
from ..selftest.supervision import Supervisor

_ENGINES = ("auto", *engines.ENGINES)
_LONGEST_TIMEOUT = 24 * 60 * 60


def add_to(commands: Any, device_options: argparse.ArgumentParser) -> None:
    """Add it to argparse's sub-commands."""
    selftest = commands.add_parser(
        "selftest",
        parents=[device_options],
        help="check and time each engine on this machine's device",
        description="Run a GRU and an LSTM on each engine that applies, with and without lengths, "
        "and compare the outputs and gradients with NumPy's in float64.",
        epilog="Exits 0 if all agree, 1 if a case is wrong or fails, and 2 if the device does not "
        "start or no case applies.",
    )
    selftest.add_argument(
        "--engine", action="append", choices=_ENGINES, help="only this one; may be repeated"
    )
    selftest.add_argument(
        "--timeout",
        type=float,
        default=120,
        metavar="SECONDS",
        help="give up on a case that takes longer (default: %(default)s)",
    )
    selftest.set_defaults(run=_selftest)


def _selftest(arguments: argparse.Namespace) -> int:
    if not 0 < arguments.timeout <= _LONGEST_TIMEOUT:
        raise ValueError(
            f"--timeout must be above 0 and at most {_LONGEST_TIMEOUT}, but is {arguments.timeout}."
        )
    cases = cases_of(list(dict.fromkeys(arguments.engine or _ENGINES)))
    outcomes: dict[Case, Outcome] = {}
    with tempfile.TemporaryDirectory(prefix="tfnpu-selftest-") as folder:
        supervisor = Supervisor(arguments.prefer, arguments.strict, folder, arguments.timeout)
        try:
            account = supervisor.start()
            print(account.text, report.SHAPE, "", report.head(), sep="\n", flush=True)
            for case in cases:
                outcomes[case] = outcome = supervisor.run(case)
                if outcome.verdict != REFUSED:
                    print(report.row(case, outcome), flush=True)
        except KeyboardInterrupt:
            return 130
        finally:
            supervisor.stop()
            if outcomes:  # Also if the device does not start again.
                print("", *report.notes(outcomes), sep="\n")
    line, code = report.conclusion(outcomes, account.device)
    print(line)
    return code
