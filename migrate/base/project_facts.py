"""What the rest of its project means for one file. It is found out before the rules run."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Role:
    """What `--tf2` is to do with a file, given the files that run with it. By default, nothing.

    Attributes:
        picks_keras_2: Whether it sets TF_USE_LEGACY_KERAS.
        moves_names: Whether it is TensorFlow 1 code, or runs with such code.
        imports_v1: Whether its `tensorflow` is known to mean TensorFlow 1.
        disables_v2: Whether it calls `disable_v2_behavior`.
        keras_stays_for: The name, if any, for which the `keras` package cannot become `tf.keras`.
        slim_stays_for: The name, if any, for which contrib's layers cannot become tf_slim's.
        is_tf2: Whether it is TensorFlow 2 code, or runs with such code.
        conflict: Why it is left alone in a project that mixes the two, if that needs attention.
    """

    picks_keras_2: bool = False
    moves_names: bool = False
    imports_v1: bool = False
    disables_v2: bool = False
    keras_stays_for: str = ""
    slim_stays_for: str = ""
    is_tf2: bool = False
    conflict: str = ""

    @property
    def has_work(self) -> bool:
        return self.picks_keras_2 or bool(self.conflict)


class Global(NamedTuple):
    """A top-level name that a file of the project defines."""

    file: str
    name: str


Links = Mapping[str, tuple[Global | str, ...]]
"""What each dotted name that a file gets from the project stands for. A string is the path of
something from outside, which the project only re-exports."""


@dataclass(frozen=True)
class Excerpt:
    """Some top-level statements of another file.

    Attributes:
        name: What messages call the file.
        lines: For each line of `text`, its number in the file.
    """

    path: str
    name: str
    text: str
    lines: tuple[int, ...]
    links: Links


@dataclass(frozen=True)
class Relatives:
    """The code of other files that bears on the loops of the file at `path`.

    Attributes:
        unreadable: The names of the files that may bear on them too, but do not parse.
        dead_copies: The file's own copies of TensorFlow's loops that are not in use.
    """

    path: str
    links: Links
    excerpts: tuple[Excerpt, ...]
    unreadable: tuple[str, ...]
    dead_copies: frozenset[str]


@dataclass(frozen=True)
class ProjectFacts:
    """By default nothing is known, and the file is judged alone.

    Attributes:
        taken_by_importers: The names that other files of the run may take from this one, or None
            if none of them imports it.
        role: The file's part in a move to TensorFlow 2.
        relatives: What the file's loops have to do with other files, if it has any.
    """

    taken_by_importers: frozenset[str] | None = None
    role: Role | None = None
    relatives: Relatives | None = None

    @property
    def is_imported(self) -> bool:
        return self.taken_by_importers is not None


ALONE = ProjectFacts()
