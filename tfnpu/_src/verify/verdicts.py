"""What the reports of both modes share: the verdicts' layout, their tally and the exit code."""

from __future__ import annotations

from typing import Iterable, Iterator, Sequence

AGREES, DIFFERS, UNCHECKED = "agrees", "differs", "unchecked"


def exit_code(verdicts: Sequence[str], is_incomplete: bool) -> int:
    if DIFFERS in verdicts:
        return 1
    return 0 if AGREES in verdicts and not is_incomplete else 2


def block(subject: str, verdict: str, rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    yield f"{printable(subject)}: {verdict}"
    for label, text in rows:
        yield f"  {label + ':':<10}{printable(text)}"


def tally(verdicts: Sequence[str], noun: str) -> str:
    agree, differ, unchecked = map(verdicts.count, (AGREES, DIFFERS, UNCHECKED))
    return (
        f"{count(len(verdicts), noun)}: {agree} agree{'s' * (agree == 1)}, "
        f"{differ} differ{'s' * (differ == 1)}, {unchecked} unchecked."
    )


def failure(status: int) -> str:
    return f"failed {'with exit code' if status > 0 else 'on signal'} {abs(status)}"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def first_line(error: BaseException) -> str:
    """The line that states the cause, without those that Keras and AutoGraph add around it."""
    lines = [line.strip() for line in str(error).splitlines()]
    wrapping = ("in user code", "in converted code", "Exception encountered", "File ")
    causes = [line for line in lines if line.startswith(f"{type(error).__name__}:")]
    plain = [f"{type(error).__name__}: {x}" for x in lines if x and not x.startswith(wrapping)]
    line = (causes or plain or [type(error).__name__])[0]
    return line.replace("\x1b[1m", "").replace("\x1b[0m", "")[:300]
