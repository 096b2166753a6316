"""A run's folder. docs/nmt.md describes the format."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator, Mapping

import numpy as np

from . import vocabulary
from .config import Config, read_settings, to_yaml
from .errors import UsageError
from .files import partial_name, replacing

FORMAT = 2  # Format 1 lacks some settings and figures. Their defaults say what it did.
_MARKER = json.dumps({"format": FORMAT}) + "\n"
_SIDES = ("source", "target")


@dataclasses.dataclass
class Progress:
    """All that a checkpoint holds beside the arrays.

    Attributes:
        identity: The settings and the corpus fingerprints that a resumed run must share.
        batches: How many of this epoch's are done. `loss`, `tokens` and `seconds` are their sums,
            or between two epochs those of the earlier.
        history: The figures of each validation. "at_stop" marks one that only a stop caused.
        elapsed: The seconds of all training and validation so far.
        parent: The folder of the run that this one fine-tunes.
    """

    identity: dict[str, Any]
    step: int = 0
    epoch: int = 1
    batches: int = 0
    loss: float = 0.0
    tokens: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)
    elapsed: float = 0.0
    parent: str = ""

    @property
    def scheduled(self) -> list[dict[str, float]]:
        """The validations that a run would also have made if it had never been stopped."""
        return [figures for figures in self.history if not figures.get("at_stop")]


class RunFolder:
    """Reads and writes one run. It counts as started once it has a checkpoint."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / "train.log"
        self.tensorboard = path / "tensorboard"
        self._marker = path / "run.json"
        self._config = path / "config.yaml"
        if self._marker.exists():
            self._check_format()

    @property
    def started(self) -> bool:
        return self._marker.exists() and any(map(self.has_checkpoint, ("last", "best")))

    def owns(self, path: Path) -> bool:
        """Whether the run needs this file."""
        needed = path.name in (self._marker.name, self._config.name, self.log.name)
        needed = needed or path.suffix in (".npz", ".words", ".model")
        return needed and path.parent == self.path.resolve()

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """Make the folder if need be, and keep other trainings out of it."""
        self.path.mkdir(parents=True, exist_ok=True)
        if not self._marker.exists():
            if set(self.path.iterdir()) - {partial_name(self._marker)}:
                raise UsageError(f"{self.path} holds other files. Name a new or empty folder.")
            with replacing(self._marker) as stream:
                stream.write(_MARKER.encode())
        with self._marker.open("r+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise UsageError(
                    f"Another process is training in {self.path}. Stop it, or name another folder."
                ) from error
            yield

    def mark_as_current(self) -> None:
        """Call it before new settings go into an older run."""
        if self._marker.read_text(encoding="utf-8-sig") != _MARKER:
            with self._marker.open("r+") as marker:  # In place, because the file is our lock.
                marker.write(_MARKER)
                marker.truncate()

    def read_config(self) -> Config:
        if not self.started:
            raise UsageError(f"{self.path} holds no trained run. Name a folder that `train` made.")
        return Config(**read_settings(self._config))

    def write_config(self, config: Config) -> None:
        with replacing(self._config) as stream:
            stream.write(to_yaml(config).encode())

    def make_vocabularies(
        self,
        config: Config,
        pairs: Callable[[], Iterable[tuple[str, str]]],
        parent: RunFolder | None,
    ) -> None:
        """Take the parent's or the user's, or else learn them."""
        with tempfile.TemporaryDirectory() as staging:
            for index, side in enumerate(_SIDES):
                own, stem = getattr(config, f"{side}_vocabulary"), Path(staging, side)
                if parent:
                    vocabulary.copy(config.tokens, parent.path / side, stem)
                elif own:
                    vocabulary.adopt(config.tokens, Path(own), stem)
                else:
                    limits = config.vocabulary_size, config.min_count
                    vocabulary.learn(
                        config.tokens, (pair[index] for pair in pairs()), *limits, stem
                    )
            for file in Path(staging).iterdir():
                with replacing(self.path / file.name) as stream:
                    stream.write(file.read_bytes())

    def check_own_vocabularies(self, config: Config) -> None:
        """Refuse a newly named vocabulary, unless it is the run's own in another place."""
        stored = self.read_config()
        for side in _SIDES:
            name = f"{side}_vocabulary"
            own = getattr(config, name)
            is_new = own and own != getattr(stored, name)
            if is_new and not vocabulary.is_same(config.tokens, Path(own), self.path / side):
                raise UsageError(
                    f"Cannot resume {self.path}: {own} is not its {name}. Leave that setting out, "
                    "or train in a new folder."
                )

    def read_vocabularies(self, config: Config) -> list[vocabulary.Vocabulary]:
        return [vocabulary.load(config.tokens, self.path / side) for side in _SIDES]

    def has_checkpoint(self, name: str) -> bool:
        return (self.path / f"{name}.npz").exists()

    @property
    def default_checkpoint(self) -> str:
        return next(filter(self.has_checkpoint, ("average", "best")), "last")

    def remove(self, name: str) -> None:
        if self.has_checkpoint(name):
            (self.path / f"{name}.npz").unlink()

    def keep_recent(self, count: int, weights: Mapping[str, Any], progress: Progress) -> None:
        """After a validation, keep the checkpoints that a mean of `count` needs, and no other."""
        needed = []
        if count > 1:
            self.save(f"step-{progress.step}", weights, progress)
            # One more after a stop, whose own checkpoint a resumed run will not average.
            needed = self._recent(count + ("at_stop" in progress.history[-1]), progress)
        for file in list(self.path.iterdir()):
            if re.fullmatch(r"step-\d+\.npz", file.name) and file.stem not in needed:
                file.unlink()

    def average(self, count: int, weights: Mapping[str, Any], progress: Progress) -> int:
        """Save the mean of up to `count` recent checkpoints as "average", and say of how many."""
        names = self._recent(count, progress)
        sums = {key: np.zeros(weight.shape) for key, weight in weights.items()}
        for name in names:
            with self._open(name) as arrays:
                for key in sums:
                    sums[key] += arrays[key]
        if len(names) > 1:
            means = {key: (total / len(names)).astype(np.float32) for key, total in sums.items()}
            self.save("average", means, progress)
        return len(names)

    def save(self, name: str, variables: Mapping[str, Any], progress: Progress) -> None:
        arrays: dict[str, Any] = {
            key: value if isinstance(value, np.ndarray) else value.numpy()
            for key, value in variables.items()
        }
        with replacing(self.path / f"{name}.npz") as stream:
            np.savez(stream, progress=json.dumps(dataclasses.asdict(progress)), **arrays)

    def read_progress(self, name: str) -> Progress:
        with self._open(name) as arrays:
            return Progress(**json.loads(str(arrays["progress"])))

    def restore(self, name: str, variables: Mapping[str, Any]) -> None:
        with self._open(name) as arrays:
            stored = {key: arrays[key] for key in arrays if key in variables or _is_weight(key)}
        for key in sorted({*stored, *variables}):
            shapes = [
                tuple(side[key].shape) if key in side else "absent" for side in (stored, variables)
            ]
            if shapes[0] != shapes[1]:
                raise UsageError(
                    f"{name}.npz does not fit config.yaml and the vocabularies in {self.path}: "
                    f"{key} is {shapes[0]}, but should be {shapes[1]}. Undo any edit of them."
                )
            variables[key].assign(stored[key])

    def _recent(self, count: int, progress: Progress) -> list[str]:
        """Going by the history, because a killed training may have left other files."""
        closing = [figures for figures in progress.history[-1:] if figures.get("at_stop")]
        names = (f"step-{each.get('step')}" for each in [*progress.scheduled, *closing][-count:])
        return list(filter(self.has_checkpoint, names))

    @contextlib.contextmanager
    def _open(self, name: str) -> Iterator[Mapping[str, np.ndarray]]:
        path = self.path / f"{name}.npz"
        try:
            with np.load(path) as arrays:
                yield arrays
        except (OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise UsageError(
                f"Cannot read the checkpoint {path} ({error}). Restore it from a copy, translate "
                "with another --checkpoint, or train in a new folder."
            ) from error

    def _check_format(self) -> None:
        try:
            found = json.loads(self._marker.read_text(encoding="utf-8-sig"))["format"]
        except (ValueError, KeyError, TypeError) as error:
            raise UsageError(
                f"{self._marker} is damaged or not ours. Name another folder, or restore the file."
            ) from error
        if found not in range(1, FORMAT + 1):
            raise UsageError(
                f"{self.path} has format {found}, and this version reads up to {FORMAT}. "
                "Update tfnpu."
            )


def _is_weight(key: str) -> bool:
    return key != "progress" and not key.startswith("adam/")
