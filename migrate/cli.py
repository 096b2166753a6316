"""The command: takes each file through the core and tells the report what happened."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from . import api, files
from .errors import FileError
from .report import Report
from .source import Source


def run(argv: Sequence[str]) -> int:
    """Runs the command and returns its exit code."""
    options = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file's name may hold characters that the terminal's encoding lacks.
        sys.stdout.reconfigure(errors="backslashreplace")

    report = Report(dry_run=options.check or options.diff, show_diff=options.diff)
    for path in files.find(options.paths, on_error=report.file_failed):
        try:
            _process(path, report)
        except FileError as error:
            report.file_failed(path, str(error))
        except BrokenPipeError:  # The reader has seen enough, as in `| head`.
            return 2
        except Exception as error:  # One file that trips us up must not end the run.
            report.file_failed(path, f"a bug in tfnpu-migrate: {error!r}")
    return report.finish()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfnpu-migrate",
        description="Rewrite TensorFlow's static_rnn calls to npu_rnn.npu_dynamic_rnn, in place.",
        epilog="Exits 0 when nothing is left to do, 1 when findings remain or a change is due, "
        "and 2 on a usage error or a file that could not be processed.",
    )
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file or a folder")
    parser.add_argument("--check", action="store_true", help="write nothing; list the findings")
    parser.add_argument("--diff", action="store_true", help="write nothing; print a unified diff")
    return parser


def _process(path: Path, report: Report) -> None:
    before = files.read(path)
    if not api.is_mentioned_in(before):
        report.file_unchanged()
        return
    if path.suffix == ".ipynb":  # Its JSON may well parse as Python, and would pass as clean.
        raise FileError("cannot parse: notebooks are not supported")

    from .core import migrate  # Importing libcst takes longer than skimming a whole project.

    source = Source.decode(before)
    migration = migrate(source.text)
    if migration.text == source.text:
        report.file_unchanged()
    else:
        after = source.encode(migration.text)
        if not report.dry_run:
            files.replace(path, after)
        report.file_changed(path, before, after)
    # Either way, the positions are those in the file as it now stands.
    report.findings(path, migration.findings if report.dry_run else migration.remaining)
