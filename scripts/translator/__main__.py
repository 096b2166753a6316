"""`python -m scripts.translator`, which is what `scripts/nmt` runs in its own environment."""

from __future__ import annotations

import os
import signal
import sys
from typing import Sequence

from .errors import UsageError


def main(argv: Sequence[str]) -> int:
    try:
        from .options import parse

        options = parse(argv)
        from . import commands

        commands.run(options)
    except ModuleNotFoundError as error:
        return _fail(f'{error}. In the checkout, run: pip install ".[nmt]"')
    except BrokenPipeError:
        # The reader has left, as `head` does. Spare Python's last flush the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UsageError, OSError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"scripts/nmt: error: {message}", file=sys.stderr)
    return 2


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that temporary files are removed.
    sys.exit(main(sys.argv[1:]))
