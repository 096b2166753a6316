"""Lets a reader report one RNN that it cannot read, without losing the file's others."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, TypeVar, Union

from .model import Weights, WeightsError


class Unreadable(NamedTuple):
    """Stands in a reader's results. Its reason is raised only if the caller asks for this one.

    With no name, it stands for all of its kind in the file.
    """

    kind: str
    name: str
    reason: str


Found = Union[Weights, Unreadable]
_Read = TypeVar("_Read")


def attempt(
    kind: str, name: str, read: Callable[..., _Read], *arguments: Any
) -> _Read | Unreadable:
    """`read(*arguments)`, or why that failed."""
    try:
        return read(*arguments)
    except WeightsError as error:
        return Unreadable(kind, name, str(error))
    except Exception as error:  # Each library fails in its own way on a damaged file.
        reason = f"Cannot read {name or kind!r}. The file may be cut off or damaged: {error!r}"
        return Unreadable(kind, name, reason)


def readable(found: Found) -> Weights:
    if isinstance(found, Unreadable):
        raise WeightsError(found.reason)
    return found
