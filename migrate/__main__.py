"""The entry point. It is installed beside old TensorFlows too, so it must load on Python 3.7."""

from __future__ import annotations

import platform
import sys

_OLDEST_PYTHON = (3, 10)

_HOW_TO_INSTALL = """\
tfnpu-migrate needs Python 3.10 or newer, and this is Python {version}.
It only edits text, so give it an environment of its own, without TensorFlow:

    python3.11 -m venv ~/tfnpu-migrate
    ~/tfnpu-migrate/bin/pip install --no-deps <path of the tfnpu checkout>
    ~/tfnpu-migrate/bin/pip install 'libcst>=1.8'
    ~/tfnpu-migrate/bin/tfnpu-migrate --diff <your code>

The migrated code runs here, on the TensorFlow you already have."""


def main() -> int:
    if sys.version_info < _OLDEST_PYTHON:
        print(_HOW_TO_INSTALL.format(version=platform.python_version()), file=sys.stderr)
        return 2

    from .cli import run

    return run(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
