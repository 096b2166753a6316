"""Write an RNN in any format, so that either all of its files appear or none does."""

from __future__ import annotations

import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from . import choosing
from .model import Weights, WeightsError
from .options import Options

_CHECKPOINT_PART = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def write(
    gru: Weights,
    path: str | os.PathLike[str],
    *,
    format: str | None = None,
    force: bool = False,
    **options: Any,
) -> list[str]:
    """Write `gru`, which may be of any kind, and return notes on what the new file does not record.

    Args:
        path: A file, or a TensorFlow checkpoint's prefix, in a folder that exists.
        format: The format's name, where the ending of `path` does not tell it.
        force: Whether to replace an existing file. The one that `gru` was read from never is.
        **options: Choices that the format leaves open, such as `scope` or `forget_bias`.

    Raises:
        WeightsError: If the format cannot hold these weights, or writing fails. Nothing is written.
    """
    target, stated = Path(path), Options(**options)
    if os.fspath(path).endswith(("/", os.sep)):  # Path drops the slash.
        raise WeightsError(f"{os.fspath(path)!r} is a folder. Name a file to write.")
    try:
        _check_destination(target, gru, force)
        module = choosing.for_target(target, format)
        if not target.parent.is_dir():
            raise WeightsError(f"There is no folder {str(target.parent)!r}. Make it first.")
        # Write beside the target, because a rename is atomic only within one file system.
        with tempfile.TemporaryDirectory(prefix=".tfnpu-", dir=target.parent) as folder:
            drafts = Path(folder).absolute()
            notes = module.write(gru, drafts / target.name, stated)
            # Readers find a checkpoint by its index, so the index is moved into place last.
            files = sorted(drafts.iterdir(), key=lambda file: file.suffix == ".index")
            for file in files:
                _check_destination(target.with_name(file.name), gru, force)
            _publish(files, target.parent)
    except WeightsError:
        raise
    except OSError as error:
        raise WeightsError(f"Cannot write {str(target)!r}: {error.strerror or error}.") from error
    except Exception as error:  # Each library has errors of its own, even for a full disk.
        raise WeightsError(f"Cannot write {str(target)!r}: {error!r}") from error
    return list(notes)


def _check_destination(file: Path, weights: Weights, force: bool) -> None:
    if not os.path.lexists(file):
        return
    if file.is_dir() or (file.exists() and not file.is_file()):
        raise WeightsError(f"{str(file)!r} is a folder or a device. Name a file to write.")
    if any(_belongs_to(file, source) for source in weights.sources):
        raise WeightsError(
            f"{str(file)!r} is part of the source, which may hold more than these weights and is "
            "never replaced. Choose another target."
        )
    if not force:
        raise WeightsError(f"{str(file)!r} exists. Replace it with --force (in Python, force=).")


def _belongs_to(file: Path, source: str) -> bool:
    """Whether `file` is the source, perhaps through a link, or may be part of its checkpoint."""
    pairs = [(str(file), source)]
    if _CHECKPOINT_PART.search(file.name):
        index, source_index = (_CHECKPOINT_PART.sub("", name) + ".index" for name in pairs[0])
        folder = str(file.parent)
        pairs += [(index, source_index), (folder, source), (f"{folder}/checkpoint", source)]
    return any(all(map(os.path.exists, pair)) and os.path.samefile(*pair) for pair in pairs)


def _publish(drafts: list[Path], folder: Path) -> None:
    for draft in drafts:
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if (folder / draft.name).exists():
            shutil.copymode(folder / draft.name, draft)
    moves = [(draft, folder / draft.name) for draft in drafts]
    if len(drafts) == 1:
        os.replace(*moves[0])
        return
    # Move the old files away first, so that a reader never finds an old index with new data. They
    # get a folder of their own, which is not deleted if an error stops us from restoring them.
    retired = Path(tempfile.mkdtemp(prefix=".tfnpu-", dir=folder))
    old = [file for _, file in reversed(moves) if os.path.lexists(file)]
    done = []
    try:
        for start, end in [(file, retired / file.name) for file in old] + moves:
            os.replace(start, end)
            done.append((start, end))
    except BaseException:
        for start, end in reversed(done):
            os.replace(end, start)
        retired.rmdir()
        raise
    shutil.rmtree(retired)
