"""Which of TensorFlow's releases have a public name. The lists are in `api_names.txt`.

This module and `new_homes` also load on Python 3.7, where tests check them against old releases.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from pathlib import Path


@functools.lru_cache(maxsize=1)
def sections() -> dict[str, frozenset[str]]:
    """The full paths in each section of the file."""
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    parts = (part.partition("]") for part in text.split("\n[")[1:])
    return {title: frozenset(_paths(words)) for title, _, words in parts}


def prefixes(path: str) -> Iterator[str]:
    """Yields `a.b.c`, `a.b` and `a`."""
    while path:
        yield path
        path = path.rpartition(".")[0]


def is_below(path: str, *packages: str) -> bool:
    """Whether the path is one of the packages, or a name in one."""
    return path in packages or path.startswith(_with_dots(packages))


@functools.lru_cache(maxsize=1024)
def _with_dots(packages: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{package}." for package in packages)


def listed(path: str, section: str) -> str | None:
    """The longest start of the path that the section lists."""
    names = sections()[section]
    return next((prefix for prefix in prefixes(path) if prefix in names), None)


def is_in_every_keras(path: str) -> bool:
    """Whether `tf.keras` has the name on all three releases. A class's members count with it."""
    found = listed(path, "keras")
    return path == "tensorflow.keras" or path == found or bool(found and found not in _modules())


@functools.lru_cache(maxsize=1)
def _modules() -> frozenset[str]:
    return frozenset(name.rpartition(".")[0] for name in sections()["keras"])


def _paths(words: str) -> Iterator[str]:
    module = ""
    for word in words.split():
        if word.endswith("."):
            module = word
        else:
            yield f"tensorflow.{module}{word}"
