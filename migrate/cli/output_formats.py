"""The formats of `--output-format`. Names and messages are escaped, so they cannot break a line."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Protocol

from ..pipeline.outcome import Entry

_UNSAFE = " (unsafe: --unsafe-fixes applies it)"


class OutputFormat(Protocol):
    """Each method yields the lines to print now."""

    def finding(self, path: str, entry: Entry) -> Iterator[str]: ...
    def error(self, path: str, cause: str) -> Iterator[str]: ...
    def end(self, changed: list[str], unchanged: int) -> Iterator[str]: ...


def printable(text: str) -> str:
    """Escapes newlines, terminal control codes and other unprintable characters."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class Text:
    def finding(self, path: str, entry: Entry) -> Iterator[str]:
        cell = f"cell {entry.cell}:" if entry.cell else ""
        for _, message in _messages(entry):
            yield printable(f"{path}:{cell}{entry.line}:{entry.column}: {entry.code} {message}")

    def error(self, path: str, cause: str) -> Iterator[str]:
        yield printable(f"{path}: error: {cause}")

    def end(self, changed: list[str], unchanged: int) -> Iterator[str]:
        yield from ()


class GitHub:
    """Workflow commands, which GitHub Actions shows as annotations."""

    def finding(self, path: str, entry: Entry) -> Iterator[str]:
        for level, message in _messages(entry):
            if entry.cell:  # GitHub counts the lines of the notebook's JSON, so name no line.
                message = f"cell {entry.cell}, line {entry.line}: {message}"
                yield _command(level, message, file=path, title=entry.code)
            else:
                place = {"line": str(entry.line), "col": str(entry.column)}
                yield _command(level, message, file=path, **place, title=entry.code)

    def error(self, path: str, cause: str) -> Iterator[str]:
        yield _command("error", cause, file=path)

    def end(self, changed: list[str], unchanged: int) -> Iterator[str]:
        yield from ()


class Json:
    """Collects everything, and prints one JSON document at the end of the run."""

    def __init__(self) -> None:
        self._findings: list[dict[str, object]] = []
        self._errors: list[dict[str, str]] = []

    def finding(self, path: str, entry: Entry) -> Iterator[str]:
        self._findings.append({"path": path, **dataclasses.asdict(entry)})
        yield from ()

    def error(self, path: str, cause: str) -> Iterator[str]:
        self._errors.append({"path": path, "message": cause})
        yield from ()

    def end(self, changed: list[str], unchanged: int) -> Iterator[str]:
        document = {"findings": self._findings, "errors": self._errors}
        yield json.dumps({**document, "changed": changed, "unchanged": unchanged}, indent=2)


FORMATS: dict[str, type[OutputFormat]] = {"text": Text, "json": Json, "github": GitHub}


def _messages(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yields each message with its level. A fix that was applied yields only its notes."""
    if entry.status != "fixed":
        yield "error", entry.message + (_UNSAFE if entry.status == "unsafe" else "")
    for note in entry.notes:
        yield "notice", f"note: {note}"


def _command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(
        f"{key}={_escaped(value).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{level} {listed}::{_escaped(message)}"


def _escaped(text: str) -> str:
    return printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
