"""Parses the command line. A mistake in it ends the run with a message and exit code 2."""

import argparse
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from ..base.options import DYNAMIC_RNN_CODES, OPT_IN_CODES, PLACEMENT_CODES, TF2_CODES, Options
from .output_formats import FORMATS

STDIN = "-"

_RULE_FLAGS = {
    "--dynamic-rnn": (DYNAMIC_RNN_CODES, "also move dynamic_rnn and bidirectional_dynamic_rnn"),
    "--tf2": (TF2_CODES, "also make TensorFlow 1 code run on TensorFlow 2"),
    "--place-devices": (
        PLACEMENT_CODES,
        "also make the scripts run on an NPU, a GPU or a CPU, whichever is there",
    ),
    "--all": (OPT_IN_CODES, "all three of the above"),
}


def parse(argv: Sequence[str]) -> argparse.Namespace:
    """Returns the arguments, with an `options` attribute added and `exclude` compiled to a spec."""
    parser = _parser()
    arguments = parser.parse_intermixed_args(argv) if "--" not in argv else parser.parse_args(argv)
    if not (arguments.paths or arguments.explain or arguments.list_rules):
        parser.error("name a file or a folder, or - for stdin")
    if STDIN in arguments.paths and len(arguments.paths) > 1:
        parser.error("- reads stdin, and cannot be combined with other paths")
    if arguments.stdin_filename and arguments.paths != [STDIN]:
        parser.error("--stdin-filename needs - as the path")
    if arguments.jobs is not None and arguments.jobs < 1:
        parser.error("--jobs must be at least 1")
    try:
        arguments.exclude = GitIgnoreSpec.from_lines(arguments.exclude)
    except (ValueError, re.error) as error:
        parser.error(f"--exclude: {error}")

    select = None
    if arguments.select or arguments.ignore or arguments.added:
        select = frozenset(arguments.select) or frozenset(_known_codes()) - OPT_IN_CODES
        select = select.union(*arguments.added)
        select -= frozenset(arguments.ignore)
    arguments.options = Options(arguments.target, arguments.unsafe_fixes, select)
    if arguments.target == "ascend" and (select or frozenset()) & OPT_IN_CODES:
        parser.error(
            f"{', '.join(_RULE_FLAGS)} and their rules write calls of tfnpu, which --target ascend "
            "avoids; leave one of them out"
        )
    return arguments


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tfnpu-migrate",
        description="Rewrite TensorFlow's static_rnn and cuDNN GRU code for npu_rnn, in place. "
        "With --all, also take it to TensorFlow 2 and to any device.",
        epilog="Exits 0 when nothing is left to do, 1 when findings remain or a change is due, "
        "and 2 on a usage error or a file that could not be processed.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="a script, a notebook, a folder, or - for stdin")
    add("--check", action="store_true", help="write nothing; list the findings")
    add("--diff", action="store_true", help="write nothing; print a unified diff")

    add = parser.add_argument_group("rules").add_argument
    add(
        "--target",
        choices=["tfnpu", "ascend"],
        default="tfnpu",
        help="whose npu_rnn to call: ours (the default) or Huawei's",
    )
    for flag, (codes, text) in _RULE_FLAGS.items():
        add(flag, dest="added", action="append_const", const=codes, default=[], help=text)
    add("--unsafe-fixes", action="store_true", help="also apply fixes that may change the meaning")
    for flag, text in [("--select", "run only these rules"), ("--ignore", "leave these rules out")]:
        add(flag, type=_codes, action="extend", default=[], metavar="CODE,...", help=text)
    add("--list-rules", action="store_true", help="list the rules and exit")
    add("--explain", type=_code, metavar="CODE", help="explain a rule and exit")

    add = parser.add_argument_group("files").add_argument
    add(
        "--exclude",
        action="append",
        default=[],
        metavar="PATTERN",
        help="skip what matches this .gitignore-style pattern; may be repeated",
    )
    add("--no-gitignore", action="store_true", help="also search what .gitignore files list")
    add("--stdin-filename", metavar="NAME", help="what to call stdin; *.ipynb means a notebook")
    add("-j", "--jobs", type=int, metavar="N", help="processes to use (default: up to one a core)")

    output = parser.add_argument_group("output")
    output.add_argument("--output-format", choices=FORMATS, default="text", help="default: text")
    add = output.add_mutually_exclusive_group().add_argument
    add("-q", "--quiet", action="store_true", help="print only findings and errors")
    add("-v", "--verbose", action="store_true", help="also name unchanged and skipped files")
    return parser


def _known_codes() -> list[str]:
    # Imported late, because the rules load libcst, which is slow.
    from ..rules.catalog import explanations

    return list(explanations())


def _code(text: str) -> str:
    code = text.strip().upper()
    if code not in (known := _known_codes()):
        raise argparse.ArgumentTypeError(f"no rule {text!r}; the rules are {', '.join(known)}")
    return code


def _codes(text: str) -> list[str]:
    return [_code(part) for part in text.split(",")]
