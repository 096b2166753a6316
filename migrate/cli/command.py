"""The command: takes each file through the core and tells the report what happened."""

import argparse
import dataclasses
import io
import sys
from collections.abc import Sequence

from ..analysis.import_graph import Importers
from ..base.errors import FileError
from ..pipeline.outcome import Outcome, may_matter
from . import arguments, files, workers
from .diff import unified_diff
from .discovery import Finder
from .report import Report


def run(argv: Sequence[str]) -> int:
    """Runs the command and returns its exit code."""
    given = arguments.parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if given.explain or given.list_rules:
        _describe_rules(given.explain)
        return 0

    given.dry_run = given.check or given.diff
    from_stdin = given.paths == [arguments.STDIN]
    report = Report(
        given.output_format,
        dry_run=given.dry_run,
        stdout_is_taken=given.diff or (from_stdin and not given.dry_run),
        verbosity=given.verbose - given.quiet,
    )
    if from_stdin:
        _run_on_stdin(given, report)
    else:
        _run_on_files(given, report)
    return report.finish()


def _describe_rules(code: str | None) -> None:
    from ..rules import catalog  # The rules import libcst.

    if code:
        print(catalog.page(code), end="")
    else:
        print(*(f"{code}  {text}" for code, text in catalog.summaries().items()), sep="\n")


def _run_on_stdin(given: argparse.Namespace, report: Report) -> None:
    name = given.stdin_filename or arguments.STDIN
    try:
        data = files.read_stdin()
    except FileError as error:
        report.file_failed(name, str(error))
        return
    result = workers.attempt(name, given.options, data)
    if not given.dry_run:
        # An editor puts this in place of its buffer, so a failure gives the input back.
        report.write(result.change.after if isinstance(result, Outcome) and result.change else data)
    _tell(report, name, result, given)


def _run_on_files(given: argparse.Namespace, report: Report) -> None:
    finder = Finder(given.exclude, not given.no_gitignore, report.file_failed, report.skipped)
    paths, importers = [], Importers()
    for path in report.progress(finder.find(given.paths), "searching", total=None):
        try:
            data = files.read(path)
            if given.options.places_devices:
                importers.add(path, data)
            if may_matter(data, given.options):
                paths.append(path)
            else:
                report.file_unchanged(path)
        except FileError as error:
            report.file_failed(path, str(error))

    taken = importers.names_taken()
    options = {
        p: dataclasses.replace(given.options, taken_by_importers=taken.get(p)) for p in paths
    }
    results = workers.attempt_all(options, given.jobs)
    for path, result in report.progress(results, "migrating", total=len(paths)):
        if isinstance(result, Outcome) and result.change and not given.dry_run:
            try:
                files.replace(path, result.change.before.data, result.change.after)
            except FileError as error:
                result = error
        _tell(report, path, result, given)


def _tell(
    report: Report, path: str, result: Outcome | FileError, given: argparse.Namespace
) -> None:
    if isinstance(result, FileError):
        report.file_failed(path, str(result))
    elif result.change is None:
        report.file_unchanged(path)
        report.findings(path, result.entries)
    else:
        report.file_changed(path)
        if given.diff:
            report.write(unified_diff(path, result.change))
        # Either way, the places are those in the file as it now stands.
        report.findings(path, result.entries if given.dry_run else result.change.entries)
