"""What `scripts/test` runs: pytest on the chosen stacks, or the linters."""

from __future__ import annotations

import argparse
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Sequence

from .environments import DEFAULT, ROOT, STACKS, Environment, Stack
from .interpreters import SetupError

_STACKS_AT_ONCE = 2  # Each TensorFlow keeps several cores busy by itself.
# Ruff finds only *.py by itself.
_CODE = (".", "scripts/benchmark", "scripts/demo", "scripts/nmt", "scripts/test")
_LINTERS = (
    ("ruff", "check", *_CODE),
    ("ruff", "format", "--check", *_CODE),
    ("mypy", "tfnpu", "migrate", "scripts"),
    ("lint-imports", "--no-cache"),
)


def main(argv: Sequence[str]) -> int:
    parser = _parser()
    options, pytest_arguments = parser.parse_known_args(argv)
    if options.lint and pytest_arguments:
        parser.error("--lint takes no other arguments")
    names = STACKS if options.all else dict.fromkeys(options.stack or [DEFAULT.name])
    try:
        return _lint() if options.lint else _test([STACKS[n] for n in names], pytest_arguments)
    except SetupError as error:
        print(f"{parser.prog}: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/test",
        description="Run the tests, making the environments in .venvs/ as needed.",
        epilog="Other arguments go to pytest, which runs in the root of the checkout. "
        "With --thorough it also runs the slow cases that it leaves out by default.",
        allow_abbrev=False,
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--all", action="store_true", help="test on all four stacks")
    mode.add_argument("--stack", action="append", choices=STACKS, help="test on this stack")
    mode.add_argument(
        "--lint", action="store_true", help="run ruff, mypy and import-linter instead"
    )
    return parser


def _lint() -> int:
    environment = Environment(DEFAULT)
    environment.prepare()
    commands = [[str(environment.program(name)), *arguments] for name, *arguments in _LINTERS]
    codes = [subprocess.call(command, cwd=ROOT) for command in commands]
    return int(any(codes))


def _test(stacks: Sequence[Stack], arguments: Sequence[str]) -> int:
    if len(stacks) == 1:
        return _pytest(stacks[0], arguments, capture=False).returncode

    # The shortest run goes last, where it keeps the others waiting least.
    stacks = sorted(stacks, key=lambda stack: stack.name == "tf_keras")
    failed, summary = False, []
    with ThreadPoolExecutor(_STACKS_AT_ONCE) as pool:
        runs = pool.map(lambda stack: _pytest(stack, arguments, capture=True), stacks)
        for stack, run in zip(stacks, runs):
            print(f"\n### {stack.name}\n{run.stdout}", end="", flush=True)
            closing_line = run.stdout.strip().rpartition("\n")[2].strip("= ")
            verdict = f"FAILED (exit {run.returncode})" if run.returncode else "ok"
            summary.append(f"{stack.name:<9} {verdict}: {closing_line}")
            failed |= run.returncode != 0
    print("", *summary, sep="\n")
    return int(failed)


def _pytest(
    stack: Stack, arguments: Sequence[str], capture: bool
) -> subprocess.CompletedProcess[str]:
    environment = Environment(stack)
    environment.prepare()
    Environment(DEFAULT).prepare()  # For the codemod, which does not run on Python 3.7.
    codemod = Environment(DEFAULT).program("tfnpu-migrate")
    # A cache for each stack, so that --last-failed means that stack's failures.
    cache = f"cache_dir=.pytest_cache/{stack.name}"
    return subprocess.run(
        [environment.python, "-m", "pytest", "-o", cache, *arguments],
        cwd=ROOT,
        env={**environment.variables(), "TFNPU_MIGRATE": str(codemod)},
        stdout=subprocess.PIPE if capture else None,
        stderr=subprocess.STDOUT if capture else None,
        text=True,
        errors="replace",
    )
