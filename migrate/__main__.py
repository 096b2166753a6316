"""The entry point. It is installed beside old TensorFlows too, so it must load on Python 3.7."""

from __future__ import annotations

import os
import sys

_OLDEST_PYTHON = (3, 10)

_HOW_TO_INSTALL = """\
tfnpu-migrate needs Python 3.10 or newer, and this is Python {version}.
It only edits text, so give it an environment of its own, without TensorFlow:

    python3.11 -m venv ~/tfnpu-migrate
    ~/tfnpu-migrate/bin/pip install --no-deps <path of the tfnpu checkout>
    ~/tfnpu-migrate/bin/pip install 'libcst>=1.8,<1.11' 'pathspec>=0.12' tqdm
    ~/tfnpu-migrate/bin/tfnpu-migrate --diff <your code>

The migrated code runs here, on the TensorFlow you already have."""


def main() -> int:
    if sys.version_info < _OLDEST_PYTHON:
        print(_HOW_TO_INSTALL.format(version=sys.version.split()[0]), file=sys.stderr)
        return 2

    from .cli.command import run

    try:
        return run(sys.argv[1:])
    except KeyboardInterrupt:
        print("Interrupted. Each file is either as it was or fully rewritten.", file=sys.stderr)
        return 130
    except OSError as error:
        # A broken pipe is no error: the reader has stopped early, as `| head` does.
        if not isinstance(error, BrokenPipeError):
            print(f"tfnpu-migrate: error: {error}", file=sys.stderr)
        # Python flushes stdout on exit, which would fail again and print a second error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 2


if __name__ == "__main__":
    sys.exit(main())
