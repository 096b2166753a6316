"""Runs a program in a process of its own."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

from .target import Program


class Exit(NamedTuple):
    status: int
    interrupted: bool


def run(
    program: Program,
    variables: dict[str, str],
    python: str = sys.executable,
    recorder: dict[str, Any] | None = None,
) -> Exit:
    """Run it with these environment `variables` added, and with a `recorder`'s settings if any."""
    target = program.target
    job = {
        "file": program.file,
        "module": target.name if target.is_module else "",
        "imports": program.imports,
        "argv": [target.name, *target.arguments],
        "recorder": recorder,
    }
    command = [python, str(Path(__file__).with_name("runner.py")), json.dumps(job)]
    environment = {**os.environ, "PWD": program.directory, **variables}
    if python != sys.executable:
        # Importing TensorFlow 2 has set this here, and it would make TensorFlow 1.15 eager.
        environment.pop("TF2_BEHAVIOR", None)
    signals = []

    def on_signal(number: int, _: Any) -> None:
        # Ctrl-C reaches the script by itself, and what was found until then is still reported.
        signals.append(number)
        if number == signal.SIGTERM:
            process.terminate()

    with subprocess.Popen(command, env=environment, cwd=program.directory) as process:
        before = {each: signal.signal(each, on_signal) for each in (signal.SIGINT, signal.SIGTERM)}
        try:
            return Exit(process.wait(), bool(signals))
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
