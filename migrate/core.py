"""Text in, checked text out. Nothing from here down touches a file."""

from dataclasses import dataclass

from . import runtime_import
from .errors import FileError
from .findings import Finding, apply_edits
from .module import Module
from .rules import RULES


@dataclass(frozen=True)
class Migration:
    text: str
    findings: list[Finding]
    """All findings, placed in the old text."""
    remaining: list[Finding]
    """Those without a fix, placed in the new text."""


def migrate(text: str) -> Migration:
    """Applies every fix, and checks that the result parses and needs no further one.

    Raises:
        FileError: The text is not Python, or the result fails a check.
    """
    try:
        return _migrate(text)
    except RecursionError as error:
        raise FileError("cannot parse: the code is nested too deeply") from error


def _migrate(text: str) -> Migration:
    module = Module(text)
    findings = _find(module)
    fixable = [finding for finding in findings if finding.fix]
    if not fixable:
        return Migration(text, findings, findings)

    edits = runtime_import.add(module, first_use=fixable[0].line)
    edits += [edit for finding in fixable for edit in finding.fix]
    result = apply_edits(text, edits)
    if not text.endswith(("\n", "\r")):  # Removing the last line would expose a line end.
        result = result.removesuffix("\n").removesuffix("\r")
    return Migration(result, findings, _second_pass(result))


def _find(module: Module) -> list[Finding]:
    findings = [finding for rule in RULES for finding in rule.check(module)]
    return sorted(findings, key=lambda finding: (finding.line, finding.column))


def _second_pass(result: str) -> list[Finding]:
    try:
        remaining = _find(Module(result))
    except FileError as error:
        raise FileError(f"a bug in tfnpu-migrate: its rewrite is broken ({error})") from error
    if any(finding.fix for finding in remaining):
        raise FileError("a bug in tfnpu-migrate: a second pass would change its rewrite")
    return remaining
