"""Measure or load the results, then report them."""

from __future__ import annotations

import json
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, Sequence

from rich.console import Console
from rich.markdown import Markdown

from . import instruction_sets, machine, plot, report
from .cases import BenchmarkError
from .options import make_parser
from .results import label, merge, write

_TABLE_WIDTH = 170  # A narrower console would cut figures short.


def main(argv: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_args(argv)
    try:
        if options.out:
            options.out.mkdir(parents=True, exist_ok=True)
        results = merge(map(_load, options.render)) if options.render else _measure(options)
        text = report.markdown(results)
        Console(width=_TABLE_WIDTH).print(Markdown(text))
        if options.out:
            _save(results, options.out)
            write(options.out / "results.md", text.encode())
            if results["sections"].get("cells"):
                write(options.out / "speed.png", plot.speed_png(results["sections"]["cells"]))
    except (BenchmarkError, OSError) as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


def _measure(options: Namespace) -> dict[str, Any]:
    machine.set_up_process(options.threads)
    instruction_sets.cap(options.instruction_set)
    from . import loops, sections  # TensorFlow reads the environment on import.

    loops.use_threads(options.threads)
    instruction_sets.check(options.instruction_set)
    description = machine.describe(options.instruction_set)
    results: dict[str, Any] = {"machines": [description], "sections": {}}
    start = time.monotonic()
    for name in dict.fromkeys(options.only):
        for row in sections.RUNNERS[name](options):
            print(f"{time.monotonic() - start:4.0f} s  {name}: {label(row)}", file=sys.stderr)
            results["sections"].setdefault(name, []).append(row)
            if options.out:
                _save(results, options.out)  # An interrupted run keeps what it has measured.
    return results


def _save(results: dict[str, Any], folder: Path) -> None:
    write(folder / "results.json", json.dumps(results, indent=1).encode())


def _load(path: Path) -> dict[str, Any]:
    try:
        results = merge([json.loads(path.read_bytes())])
        report.markdown(results)  # Reads every field.
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise BenchmarkError(f"{path} is not a results.json that --out wrote: {error!r}") from error
    return results


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
