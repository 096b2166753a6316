"""Runs the command: takes each file through the pipeline and reports the result."""

import argparse
import dataclasses
import hashlib
import io
import sys
from collections import defaultdict
from collections.abc import Sequence

from ..base import known_names
from ..base.errors import FileError
from ..base.project_facts import ALONE, ProjectFacts
from ..pipeline import survey
from ..pipeline.outcome import Outcome, may_matter
from . import arguments, files, workers
from .diff import unified_diff
from .discovery import Finder
from .projects import Location, Projects
from .report import Report


def run(argv: Sequence[str]) -> int:
    """Runs the command and returns its exit code."""
    args = arguments.parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    if args.explain or args.list_rules:
        _describe_rules(args.explain)
        return 0

    args.dry_run = args.check or args.diff
    from_stdin = args.paths == [arguments.STDIN]
    report = Report(
        args.output_format,
        dry_run=args.dry_run,
        stdout_is_taken=args.diff or (from_stdin and not args.dry_run),
        verbosity=args.verbose - args.quiet,
    )
    if from_stdin:
        _run_on_stdin(args, report)
    else:
        _run_on_files(args, report)
    return report.finish()


def _describe_rules(code: str | None) -> None:
    from ..rules import catalog  # Imported late, because the rules load libcst, which is slow.

    if code:
        print(catalog.page(code), end="")
    else:
        print(*(f"{code}  {text}" for code, text in catalog.summaries().items()), sep="\n")


def _run_on_stdin(args: argparse.Namespace, report: Report) -> None:
    name = args.stdin_filename or arguments.STDIN
    try:
        data = files.read_stdin()
    except FileError as error:
        report.file_failed(name, str(error))
        return
    facts = {name: ALONE}
    if args.stdin_filename and known_names.may_hold_a_loop(data, args.options):
        _relate([name], facts, args, report, data)
    result = workers.attempt(name, args.options, facts[name], data) if facts else None
    if not args.dry_run:
        # Editors replace their buffer with our output, so on failure we echo the input.
        report.write(result.change.after if isinstance(result, Outcome) and result.change else data)
    if result:
        _report_result(report, name, result, args)


def _run_on_files(args: argparse.Namespace, report: Report) -> None:
    finder = Finder(args.exclude, not args.no_gitignore, report.file_failed, report.skipped)
    found = report.progress(finder.find(args.paths), "searching", total=None)
    if args.options.places_devices or args.options.moves_to_tf2:
        facts = _survey(list(found), args, report)
        found = iter(facts)
    else:
        facts = defaultdict(lambda: ALONE)

    chosen, with_loops, digests = {}, [], {}
    for path in found:
        try:
            data = files.read(path)
            if may_matter(data, args.options, facts[path]):
                chosen[path] = facts[path]
                if known_names.may_hold_a_loop(data, args.options):
                    with_loops.append(path)
                else:
                    digests[path] = hashlib.sha256(data).digest()
            else:
                report.file_unchanged(path)
        except FileError as error:
            report.file_failed(path, str(error))

    _relate(with_loops, chosen, args, report)
    tasks = {path: (args.options, each) for path, each in chosen.items()}
    results = workers.run_each_once(workers.attempt, tasks, _originals(digests, chosen), args.jobs)
    for path, result in report.progress(results, "migrating", total=len(chosen)):
        if isinstance(result, Outcome) and result.change and not args.dry_run:
            try:
                files.replace(path, result.change.before.data, result.change.after)
            except FileError as error:
                result = error
        _report_result(report, path, result, args)


def _originals(digests: dict[str, bytes], facts: dict[str, ProjectFacts]) -> dict[str, str]:
    """For each copy, the first file with the same bytes, kind and facts, and so the same result."""
    firsts: dict[object, str] = {}
    originals = {}
    for path, digest in digests.items():
        first = firsts.setdefault((digest, path.lower().endswith(".ipynb"), facts[path]), path)
        if first != path:
            originals[path] = first
    return originals


def _survey(paths: list[str], args: argparse.Namespace, report: Report) -> dict[str, ProjectFacts]:
    """Reads the whole project, and returns the facts for each file that could be read."""
    surveys = {}
    results = workers.run_all(
        workers.attempt_survey, dict.fromkeys(paths, (args.options,)), args.jobs
    )
    for path, result in report.progress(results, "reading", total=len(paths)):
        if isinstance(result, FileError):
            report.file_failed(path, str(result))
        else:
            surveys[path] = result
    with workers.collector_paused():
        facts = survey.facts_for_each(surveys, args.options)
    report.roles({path: each.role for path, each in facts.items() if each.role})
    return facts


def _relate(
    paths: list[str],
    facts: dict[str, ProjectFacts],
    args: argparse.Namespace,
    report: Report,
    stdin: bytes | None = None,
) -> None:
    """Adds the relatives to the files' facts, before any file changes. A failure drops a file."""
    projects = Projects(args.paths, not args.no_gitignore)
    members: dict[str, dict[str, Location]] = defaultdict(dict)
    for path in paths:
        location = projects.locate(path)
        members[location.top][path] = location
    tasks = {top: (projects.files(top), each, stdin) for top, each in members.items()}
    for top, result in workers.run_all(workers.attempt_relate, tasks, args.jobs):
        for path in members[top]:
            if isinstance(result, FileError):
                report.file_failed(path, str(result))
                del facts[path]
            else:
                facts[path] = dataclasses.replace(facts[path], relatives=result.get(path))


def _report_result(
    report: Report, path: str, result: Outcome | FileError, args: argparse.Namespace
) -> None:
    if isinstance(result, FileError):
        report.file_failed(path, str(result))
    elif result.change is None:
        report.file_unchanged(path)
        report.findings(path, result.entries)
    else:
        report.file_changed(path)
        if args.diff:
            report.write(unified_diff(path, result.change))
        # Report positions in the file as it is on disk: old in a dry run, and otherwise new.
        report.findings(path, result.entries if args.dry_run else result.change.entries)
