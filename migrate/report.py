"""The counts, the wording and the exit code of a run."""

import difflib
import io
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .findings import Finding


@dataclass
class Report:
    """Findings go to stdout, unless a diff does; everything else goes to stderr."""

    dry_run: bool
    show_diff: bool
    changed: int = 0
    unchanged: int = 0
    failed: int = 0
    declined: int = 0

    def file_changed(self, path: Path, before: bytes, after: bytes) -> None:
        self.changed += 1
        if self.show_diff:
            sys.stdout.buffer.write(_unified_diff(path, before, after))
            sys.stdout.buffer.flush()
        if not self.dry_run:
            print(f"rewrote {path}", file=sys.stderr)

    def file_unchanged(self) -> None:
        self.unchanged += 1

    def file_failed(self, path: Path, cause: str) -> None:
        self.failed += 1
        print(f"{path}: error: {cause}", file=sys.stderr)

    def findings(self, path: Path, findings: Sequence[Finding]) -> None:
        stream = sys.stderr if self.show_diff else sys.stdout
        for finding in findings:
            self.declined += not finding.fix
            place = f"{path}:{finding.line}:{finding.column}"
            print(f"{place}: {finding.code} {finding.message}", file=stream, flush=True)

    def finish(self) -> int:
        """Prints the closing line and returns the exit code."""
        verb = "would be rewritten" if self.dry_run else "rewritten"
        summary = f"{_count(self.changed, 'file')} {verb}, {self.unchanged} unchanged"
        if self.failed:
            summary += f", {self.failed} failed"
        if self.declined:
            summary += f"; {_count(self.declined, 'call')} left alone"
        print(f"{summary}.", file=sys.stderr)

        if self.failed:
            return 2
        return 1 if self.declined or (self.dry_run and self.changed) else 0


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _unified_diff(path: Path, before: bytes, after: bytes) -> bytes:
    """A diff in the file's own encoding and line ends, so that `patch` can apply it."""
    name = os.fsencode(path)
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in difflib.diff_bytes(difflib.unified_diff, old, new, name, name)
    )
