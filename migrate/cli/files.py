"""Reads and replaces files."""

import contextlib
import os
import stat
import sys
import tempfile
from pathlib import Path

from ..base import limits
from ..base.errors import FileError


def read(path: str) -> bytes:
    try:
        status = os.stat(path)
        # Opening a named pipe would block for ever.
        if not stat.S_ISREG(status.st_mode):
            raise FileError("cannot read: not a regular file")
        limits.check_file_size(status.st_size)
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError as error:
        raise FileError(f"cannot read: {error.strerror}") from error


def read_stdin() -> bytes:
    if sys.stdin is None:
        raise FileError("cannot read: stdin is closed")
    data = sys.stdin.buffer.read(limits.MAX_FILE_BYTES + 1)
    limits.check_file_size(len(data))
    return data


def replace(path: str, before: bytes, after: bytes) -> None:
    """Replaces the content atomically, keeping the permissions and any symlink to the file."""
    try:
        target = Path(path).resolve()
        status = target.stat()
        # Check the mode bits too: a rename ignores the file's permissions, and `os.access` is
        # always true for root.
        if not (status.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise FileError("cannot write: the file is read-only")
        if read(path) != before:
            raise FileError("cannot write: the file changed during the run; run again")
        _swap_in(target, after, status)
    except OSError as error:
        raise FileError(f"cannot write: {error.strerror}") from error


def _swap_in(target: Path, data: bytes, status: os.stat_result) -> None:
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=".tfnpu-migrate-")
    draft = Path(name)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with contextlib.suppress(PermissionError):  # Only root may change a file's owner.
                os.chown(draft, status.st_uid, status.st_gid)
        draft.chmod(stat.S_IMODE(status.st_mode))
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
