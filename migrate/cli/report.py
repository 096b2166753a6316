"""Prints a run's findings, progress and summary, and decides its exit code."""

import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TextIO, TypeVar

from ..base.options import ADAPTER_IMPORT_CODE, MIXED_CODE, OBSTACLE_CODE, TF2_CODES
from ..base.project_facts import Role
from ..pipeline.outcome import Entry
from . import output_formats

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")

_SECONDS_BEFORE_PROGRESS = 1.0
_LEFT_ALONE_AS = {ADAPTER_IMPORT_CODE: "tied", OBSTACLE_CODE: "obstacle", MIXED_CODE: "mixed"}
_INSTALL = "pip install 'path/to/tfnpu[tf2]'"


class Report:
    """Findings go to stdout, unless that carries code or a diff. All else goes to stderr."""

    def __init__(
        self, output_format: str, *, dry_run: bool, stdout_is_taken: bool, verbosity: int
    ) -> None:
        self._format = output_formats.FORMATS[output_format]()
        self._dry_run = dry_run
        self._findings_stream = sys.stderr if stdout_is_taken else sys.stdout
        self._errors_stream = sys.stderr if output_format == "text" else self._findings_stream
        # Remarks would spoil a JSON document that shares their stream.
        self._verbosity = -1 if stdout_is_taken and output_format == "json" else verbosity
        self._changed: list[str] = []
        self._unchanged = self._failed = 0
        self._statuses: Counter[str] = Counter()
        self._needs_the_extra = False
        self._mixture = ""
        self._bar: tqdm[Any] | None = None

    def progress(self, items: Iterable[Item], label: str, total: int | None) -> Iterator[Item]:
        """Yields the items, with a progress bar if stderr is a terminal and the work is slow."""
        if self._verbosity < 0 or not sys.stderr.isatty():
            yield from items
            return
        from tqdm import tqdm

        tqdm.monitor_interval = 0  # Its thread would make forking the workers unsafe.
        self._bar = tqdm(
            items, label, total, leave=False, unit=" files", delay=_SECONDS_BEFORE_PROGRESS
        )
        yield from self._bar

    def file_changed(self, path: str) -> None:
        self._changed.append(path)
        if self._dry_run:
            self._remark(f"would rewrite {path}", verbosity=1)
        else:
            self._remark(f"rewrote {path}")

    def file_unchanged(self, path: str) -> None:
        self._unchanged += 1
        self._remark(f"unchanged {path}", verbosity=1)

    def skipped(self, path: str, reason: str) -> None:
        self._remark(f"skipped {path}: {reason}", verbosity=1)

    def file_failed(self, path: str, cause: str) -> None:
        self._failed += 1
        self._print(self._format.error(path, cause), self._errors_stream)

    def roles(self, roles: Mapping[str, Role]) -> None:
        old = next((path for path, role in roles.items() if role.moves_names), None)
        new = next((path for path, role in roles.items() if role.is_tf2), None)
        if old and new:
            self._mixture = (
                f"This project mixes TensorFlow 1 code, such as {old}, with TensorFlow 2 code, "
                f"such as {new}, which stays as it is."
            )

    def findings(self, path: str, entries: Sequence[Entry]) -> None:
        for entry in sorted(entries, key=lambda e: (e.cell or 0, e.line, e.column)):
            if entry.status == "declined":
                self._statuses[_LEFT_ALONE_AS.get(entry.code, "declined")] += 1
            else:
                self._statuses[entry.status] += 1
                self._needs_the_extra |= entry.code in TF2_CODES
            self._print(self._format.finding(path, entry), self._findings_stream)

    def write(self, data: bytes) -> None:
        """Sends code or a diff to stdout, byte for byte."""
        self._clear_bar()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()

    def finish(self) -> int:
        """Prints the closing line and returns the exit code."""
        self._print(self._format.end(self._changed, self._unchanged), self._findings_stream)
        verb = "would be rewritten" if self._dry_run else "rewritten"
        summary = f"{_count(len(self._changed), 'file')} {verb}, {self._unchanged} unchanged"
        if self._failed:
            summary += f", {self._failed} failed"
        if declined := self._statuses["declined"]:
            summary += f"; {_count(declined, 'call')} left alone"
        if tied := self._statuses["tied"]:
            summary += f"; {_count(tied, 'file')} still tied to an NPU"
        if obstacles := self._statuses["obstacle"]:
            summary += f"; {_count(obstacles, 'obstacle')} to TensorFlow 2"
        if mixed := self._statuses["mixed"]:
            summary += f"; {_count(mixed, 'file')} caught between TensorFlow 1 and 2"
        if unsafe := self._statuses["unsafe"]:
            summary += f"; --unsafe-fixes would move {_count(unsafe, 'call')}"
        self._remark(f"{summary}.")
        if self._mixture:
            self._remark(self._mixture)
        if self._needs_the_extra:
            self._remark(f"Where the rewritten code runs, install what it needs: {_INSTALL}")

        if self._failed:
            return 2
        is_unfinished = declined or tied or obstacles or mixed or unsafe
        return 1 if is_unfinished or (self._dry_run and self._changed) else 0

    def _remark(self, text: str, verbosity: int = 0) -> None:
        if self._verbosity >= verbosity:
            self._print([output_formats.printable(text)], sys.stderr)

    def _print(self, lines: Iterable[str], stream: TextIO) -> None:
        for line in lines:
            self._clear_bar()
            print(line, file=stream, flush=True)

    def _clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.clear()


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
