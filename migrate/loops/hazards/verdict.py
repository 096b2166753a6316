"""What a check finds."""

from dataclasses import dataclass

import libcst as cst


@dataclass(frozen=True)
class Hazard:
    """The call has to stay. `what` completes a sentence that starts with the node's line."""

    node: cst.CSTNode
    what: str


@dataclass(frozen=True)
class Assumption:
    """The call may move, if the user knows this to be true."""

    what: str


def excerpt(code: str) -> str:
    """Code as a message quotes it: on one short line."""
    line = " ".join(code.split())
    return f"`{line}`" if len(line) <= 60 else f"`{line[:57]}...`"
