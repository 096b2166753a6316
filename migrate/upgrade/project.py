"""Decides each file's role from its own signs and those of the files that run with it.

TensorFlow's switches act on a whole process. A file shares one with everything that it imports,
with its importers, and with whatever those import.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import PurePath

from ..base.project_facts import Role
from .signs import Sign, Signs

_Seen = dict[Sign, str]
"""Each sign, with the file that shows it."""
_Links = Mapping[str, Iterable[str]]

_TIES = (Sign.NEEDS_ITS_KERAS, Sign.NEEDS_ITS_SLIM)


def role_alone(signs: Signs) -> Role:
    return roles({"": signs}, {}, {})[""]


def roles(
    files: Mapping[str, Signs], imports: _Links, taken: Mapping[str, frozenset[str]]
) -> dict[str, Role]:
    """The role of every file.

    Args:
        files: The signs in each.
        imports: The files that each imports.
        taken: The names that other files take from each.
    """
    return _Project(files, imports, taken).roles()


class _Project:
    def __init__(
        self, files: Mapping[str, Signs], imports: _Links, taken: Mapping[str, frozenset[str]]
    ) -> None:
        self._files, self._imports = files, imports
        self._importers: dict[str, list[str]] = defaultdict(list)
        for importer, imported in imports.items():
            for path in imported:
                self._importers[path].append(importer)
        self._names = {path: dict(signs.found) for path, signs in files.items()}
        for path, names in taken.items():
            offered = files[path].if_taken
            self._names[path].update(offered[name] for name in sorted(names & offered.keys()))

        self._own = {path: dict.fromkeys(self._names[path], path) for path in files}
        for own in self._own.values():
            if Sign.TF2 in own:
                own.pop(Sign.TF1, None)  # The recipe would break its TensorFlow 2 part.
        self._mark_eager_scripts()
        self._spread()
        self._near = self._follow_folders()
        self._spread()

    def roles(self) -> dict[str, Role]:
        return {path: self._role(path) for path in self._files}

    def _mark_eager_scripts(self) -> None:
        """Eager code is TensorFlow 2's if nothing that it imports turns eager execution on."""
        imported = _flood(self._own, self._importers)
        for path, own in self._own.items():
            is_eager = Sign.TAPE in own and own.keys().isdisjoint((Sign.TF1, Sign.COMPAT, Sign.TF2))
            if is_eager and Sign.ENABLES not in imported[path] and path not in self._importers:
                own[Sign.TF2], self._names[path][Sign.TF2] = path, self._names[path][Sign.TAPE]

    def _spread(self) -> None:
        """Lets files follow those that they run with, until there is none left to follow."""
        is_growing = True
        while is_growing:
            self._seen = _flood(_flood(self._own, self._importers), self._imports)
            is_growing = False
            for path, own in self._own.items():
                seen = self._seen[path]
                for sign in (self._version(path), *_TIES):
                    if sign in seen and sign not in own and self._files[path].loads_tensorflow:
                        own[sign], is_growing = seen[sign], True

    def _version(self, path: str) -> Sign | None:
        """TF1 or COMPAT if the file is to be rewritten."""
        own, seen = self._own[path], self._seen[path]
        if Sign.TF1 in own:
            return Sign.TF1
        if Sign.TF2 in seen:
            return None
        if Sign.TF1 in seen:
            return Sign.TF1
        is_compat = Sign.COMPAT in seen and not _is_eager(seen)
        return Sign.COMPAT if is_compat and not self._could_change(path) else None

    def _could_change(self, path: str) -> bool:
        """Whether its numbers depend on a version that it does not state by using the switches."""
        names = self._names[path]
        is_ported = Sign.DISABLES_V2 in names or Sign.DISABLES_EAGER in names
        return Sign.TWO_MEANINGS in names and not is_ported

    def _follow_folders(self) -> dict[str, _Seen]:
        """Lets the files with no clear sign follow the nearest folder that has one.

        Returns:
            The files that cannot follow, each with the kinds of code in that folder.
        """
        folders: dict[PurePath, _Seen] = defaultdict(dict)
        unclear = []
        for path, seen in self._seen.items():
            if not self._files[path].loads_tensorflow:
                continue
            kind = self._version(path) or (Sign.TF2 if _is_tf2(seen) else None)
            for folder in _folders(path) if kind else ():
                folders[folder].setdefault(kind or Sign.TF2, path)
            if kind in (None, Sign.COMPAT):
                unclear.append(path)

        undecided = {}
        for path in unclear:
            near = next((folders[folder] for folder in _folders(path) if folder in folders), {})
            # A folder is only a hint, so it must not decide what a program computes.
            is_safe = Sign.TWO_MEANINGS not in self._seen[path]
            if Sign.TF1 in near and Sign.TF2 not in near and is_safe:
                self._own[path][Sign.TF1] = near[Sign.TF1]
            else:
                undecided[path] = near
        return undecided

    def _role(self, path: str) -> Role:
        signs, seen, version = self._files[path], self._seen[path], self._version(path)
        if not version:
            conflict = self._conflict(path) if signs.loads_tensorflow else ""
            return Role(is_tf2=_is_tf2(seen), conflict=conflict)
        if not signs.loads_tensorflow:
            return Role(picks_keras_2=signs.is_script or path not in self._importers)
        is_ported = version is Sign.COMPAT and Sign.DISABLES_EAGER in seen
        # A later `disable_v2_behavior()` would undo what another file has turned on.
        would_undo = Sign.ENABLES in seen and Sign.ENABLES not in signs.found
        return Role(
            picks_keras_2=True,
            moves_names=True,
            imports_v1=version is Sign.TF1,
            disables_v2=not (is_ported or would_undo),
            keras_stays_for=self._cite(Sign.NEEDS_ITS_KERAS, seen),
            slim_stays_for=self._cite(Sign.NEEDS_ITS_SLIM, seen),
        )

    def _conflict(self, path: str) -> str:
        seen, names, near = self._seen[path], self._names[path], self._near.get(path, {})
        if Sign.TF1 in names and Sign.TF2 in names:
            return (
                f"it has both TensorFlow 1 code ({names[Sign.TF1]}) and TensorFlow 2 code "
                f"({names[Sign.TF2]}); replace one of them, and run again"
            )
        old = seen.get(Sign.TF1, seen.get(Sign.DISABLES_V2))
        if old is not None and Sign.TF2 in seen and old != seen[Sign.TF2]:
            return (
                f"it runs in one process with both TensorFlow 1 code ({old}) and TensorFlow 2 code "
                f"({self._cite(Sign.TF2, seen)}); port one of them, or keep them apart"
            )
        is_near_old_code = Sign.COMPAT in seen or Sign.TF1 in near or Sign.COMPAT in near
        if self._could_change(path) and is_near_old_code and not _is_tf2(seen):
            return (
                f"{names[Sign.TWO_MEANINGS]} gives other numbers on TensorFlow 1 and 2, and it is "
                "not clear which the file was written for; see --explain NPU204"
            )
        if Sign.TF1 in near and Sign.TF2 in near:
            return (
                f"it may be TensorFlow 1 code, like {near[Sign.TF1]}, or TensorFlow 2 code, like "
                f"{near[Sign.TF2]}; if the first, pass it again with only the TensorFlow 1 files"
            )
        return ""

    def _cite(self, sign: Sign, seen: _Seen) -> str:
        if sign not in seen:
            return ""
        name, path = self._names[seen[sign]][sign], seen[sign]
        return f"{name} in {path}" if path else name


def _is_tf2(seen: _Seen) -> bool:
    return Sign.TF2 in seen or _is_eager(seen)


def _is_eager(seen: _Seen) -> bool:
    """Whether the process counts on TensorFlow 2's eager execution."""
    switches = (Sign.DISABLES_V2, Sign.DISABLES_EAGER, Sign.ENABLES)
    return Sign.EAGER in seen and seen.keys().isdisjoint(switches)


def _flood(start: Mapping[str, _Seen], links: _Links) -> dict[str, _Seen]:
    """Passes each file's signs along the links, as far as they lead."""
    seen = {path: dict(signs) for path, signs in start.items()}
    pending = [path for path in seen if seen[path]]
    for path in pending:
        for other in links.get(path, ()):
            if not seen[path].keys() <= seen[other].keys():
                seen[other] = seen[path] | seen[other]
                pending.append(other)
    return seen


def _folders(path: str) -> Iterator[PurePath]:
    return iter(PurePath(os.path.abspath(path)).parents)
