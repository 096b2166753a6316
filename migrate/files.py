"""Finds, reads and replaces files."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from .errors import FileError

OnError = Callable[[Path, str], None]


def find(paths: Iterable[Path], on_error: OnError) -> Iterator[Path]:
    """Yields the files named and the Python files under the folders named, each once."""
    seen = set()
    for path in paths:
        for file in _walk(path, on_error) if os.path.isdir(path) else [path]:
            target = os.path.realpath(file)
            if target not in seen:
                seen.add(target)
                yield file


def read(path: Path) -> bytes:
    try:
        # Opening a named pipe would wait for ever.
        if not stat.S_ISREG(path.stat().st_mode):
            raise FileError("cannot read: not a regular file")
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read: {error.strerror}") from error


def replace(path: Path, data: bytes) -> None:
    """Replaces the content atomically, keeping the permissions and any symlink to the file."""
    try:
        target = path.resolve()
        status = target.stat()
        # Renaming needs no permission on the file itself, and root passes every access test.
        if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise FileError("cannot write: the file is read-only")
        _swap_in(target, data, status)
    except OSError as error:
        raise FileError(f"cannot write: {error.strerror}") from error


def _walk(root: Path, on_error: OnError) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        on_error(Path(error.filename), f"cannot read: {error.strerror}")

    for folder, subfolders, names in os.walk(root, onerror=unreadable):
        subfolders[:] = sorted(name for name in subfolders if _is_users_code(Path(folder, name)))
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(".py"))


def _is_users_code(folder: Path) -> bool:
    return not (
        folder.name.startswith(".")
        or folder.name == "site-packages"
        or os.path.exists(folder / "pyvenv.cfg")
    )


def _swap_in(target: Path, data: bytes, status: os.stat_result) -> None:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".tfnpu-migrate-")
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with contextlib.suppress(PermissionError):  # Only root may give a file away.
                os.chown(draft, status.st_uid, status.st_gid)
        draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
