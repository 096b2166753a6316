"""Runs the script with a watcher on its loops, and reports what that found."""

from __future__ import annotations

import json
import os
import tempfile
from pathlib import Path

from . import findings, launch, report, sites, startup
from .target import Target


def verify_loops(target: Target, steps: int) -> int:
    """Run the target, print the report, and return the exit code."""
    with tempfile.TemporaryDirectory(prefix="tfnpu-verify-") as folder:
        program = target.prepare(os.getcwd(), Path(folder))
        written = [findings.Site(program.file, at.start) for at in sites.calls_in(program.file)]
        log = Path(folder, "findings.jsonl")
        log.touch()
        settings = json.dumps([program.file, program.imports, steps, str(log)])
        status = launch.run(program, {startup.VARIABLE: settings}).status
        reports = report.by_site([*map(findings.Finding, written), *findings.read(log)])
    print("", *program.notes(), report.text(reports, status, program.place), sep="\n")
    return report.exit_code(reports, script_failed=status != 0)
