"""Runs the script in a process of its own, and reports what the watcher there found."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from . import findings, report, sites, startup


def verify_script(words: list[str], steps: int) -> int:
    """Run a script with its arguments, print the report, and return the exit code."""
    script = os.path.abspath(words[0])
    found = [findings.Finding(findings.Site(script, at.start)) for at in sites.calls_in(script)]
    with tempfile.TemporaryDirectory(prefix="tfnpu-verify-") as folder:
        log = Path(folder, "findings.jsonl")
        log.touch()
        status = _run(words, json.dumps([script, steps, str(log)]))
        reports = report.by_site([*found, *findings.read(log)])
    print("\n" + report.text(reports, status))
    return report.exit_code(reports, script_failed=status != 0)


def _run(words: list[str], settings: str) -> int:
    environment = {**os.environ, startup.VARIABLE: settings}
    with subprocess.Popen([sys.executable, "--", *words], env=environment) as process:
        # Ctrl-C reaches the script by itself, and what was found until then is still reported.
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
        terminate = signal.signal(signal.SIGTERM, lambda *_: process.terminate())
        try:
            return process.wait()
        finally:
            signal.signal(signal.SIGINT, interrupt)
            signal.signal(signal.SIGTERM, terminate)
