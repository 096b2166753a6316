"""The two results of a hazard check: a hazard, or an assumption."""

from dataclasses import dataclass

import libcst as cst


@dataclass(frozen=True)
class Hazard:
    """A reason not to rewrite the call. `what` completes the sentence "line 12 ..."."""

    node: cst.CSTNode
    what: str


@dataclass(frozen=True)
class Assumption:
    """Something that must be true for the rewrite to be correct, and that the user is told."""

    what: str


def excerpt(code: str) -> str:
    """The code in backquotes, shortened to one line for a message."""
    line = " ".join(code.split())
    return f"`{line}`" if len(line) <= 60 else f"`{line[:57]}...`"
