"""Runs the original and the script, and prints how they compare."""

from __future__ import annotations

import dataclasses
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from .. import launch, verdicts
from ..target import Target
from .comparison import Comparison, Run
from .journal import Journal
from .trace import Trace
from .workspace import Workspace

_HASH_FUNCTION = "import sys; assert sys.version_info >= (3, 7); print(sys.hash_info.algorithm)"
_NO_PROOF = "Nothing that the model computes was compared in full."
_WITH_ITSELF = (
    "Both runs had the same, migrated code. Give a revision or a folder that has every file as it "
    "was before the migration."
)


@dataclasses.dataclass(frozen=True)
class _Version:
    """What to run, by which Python, and in which state of the project."""

    target: Target
    python: str = sys.executable
    commit: str | None = None
    folder: str | None = None


def verify_against(target: Target, original: str, python: str | None, steps: int) -> int:
    """Print the report, and return the exit code."""
    python, hashes_alike = _other_python(python) if python is not None else (sys.executable, True)
    with tempfile.TemporaryDirectory(prefix="tfnpu-verify-") as folder:
        scratch = Path(folder).resolve()
        program = target.prepare(os.getcwd(), scratch)
        workspace = Workspace(scratch, program.file if target.is_module else target.name)
        old = _original(original, target, python, workspace)
        shared: dict[str, Any] = {"steps": steps, "shuffles": python == sys.executable}
        first = _run("the original", old, workspace, scratch, shared)
        if first.exit.interrupted or (first.exit.status and not first.steps):
            print(f"\nNothing was compared: the original {first.ending()}.")
            if python == sys.executable and not first.exit.interrupted:
                print("If it needs another TensorFlow, pass --against-python.")
            return 2
        shared["original"] = str(first.trace.folder)
        comparison = Comparison(
            first, _run("the script", _Version(target), workspace, scratch, shared)
        )
        if comparison.numbers_differ() and not comparison.script.exit.interrupted:
            # Two Pythons that order a set differently are like one Python with two seeds.
            seed = "0" if hashes_alike else "1"
            again = _run("the original again", old, workspace, scratch, shared, seed)
            comparison = Comparison(first, comparison.script, again)
        if old.commit and python == sys.executable and workspace.is_at_commit():
            print(f"\nNo file differs from {original}. Is it a revision from before the migration?")
        return _report(comparison)


def _report(comparison: Comparison) -> int:
    checks = comparison.checks()
    found = [check.verdict for check in checks]
    lines = [line for c in checks for line in verdicts.block(c.subject, c.verdict, c.rows)]
    lines += map(verdicts.printable, comparison.notes())
    lines.append(verdicts.tally(found, "check"))
    is_proof = any(check.is_proof for check in checks) and not comparison.is_with_itself()
    if not is_proof and verdicts.DIFFERS not in found:
        lines.append(_WITH_ITSELF if comparison.is_with_itself() else _NO_PROOF)
    print("", *lines, sep="\n")
    return verdicts.exit_code(found, comparison.failed() or not is_proof)


def _other_python(name: str) -> tuple[str, bool]:
    """Its path, and whether it hashes strings as this Python does."""
    python = shutil.which(name)
    asked = python and subprocess.run([python, "-c", _HASH_FUNCTION], capture_output=True)
    if not python or not asked or asked.returncode:
        raise ValueError(
            f"--against-python {name!r} is not a Python from 3.7 on. Give the path of the "
            "interpreter, such as old-env/bin/python."
        )
    return os.path.abspath(python), asked.stdout.strip() == sys.hash_info.algorithm.encode()


def _original(name: str, target: Target, python: str, workspace: Workspace) -> _Version:
    commit = workspace.commit(name)
    if commit and os.path.exists(name):
        raise ValueError(
            f"{name!r} is both a path and a git revision. Write ./{name} or {commit[:12]}."
        )
    if commit:
        return _Version(target, python, commit=commit)
    if os.path.isdir(name):
        here = Path.cwd()
        is_below = here == workspace.root or workspace.root in here.parents
        if not is_below or not (
            target.is_module or Path(name, os.path.relpath(target.name)).is_file()
        ):
            raise ValueError(
                f"{name!r} must be an older copy of the working directory, with {target.name!r} in "
                "it. Start in the project's folder, or give the original's file."
            )
        return _Version(target, python, folder=name)
    if not os.path.isfile(name):
        raise ValueError(
            f"--against {name!r} is neither a path nor a git revision of {workspace.root}. Give "
            "the script as it was before the migration, or a revision such as HEAD."
        )
    if python == sys.executable and not target.is_module and os.path.samefile(name, target.name):
        raise ValueError(
            f"{name!r} is the script itself. Give a copy from before the migration, or a git "
            "revision such as HEAD."
        )
    return _Version(Target(name, target.arguments), python)


def _run(
    title: str,
    version: _Version,
    workspace: Workspace,
    scratch: Path,
    settings: dict[str, Any],
    hash_seed: str = "0",
) -> Run:
    folder = scratch / title.replace(" ", "-")
    folder.mkdir()
    target = version.target
    if not target.is_module:
        target = dataclasses.replace(target, name=os.path.relpath(target.name))
    # No bytecode is written through the links, and no plot waits for its window to be closed.
    variables = {"PYTHONHASHSEED": hash_seed, "PYTHONDONTWRITEBYTECODE": "1", "MPLBACKEND": "Agg"}
    paths = {"folder": folder, "scratch": scratch, "tree": workspace.tree, "root": workspace.root}
    settings = {**settings, **{name: str(path) for name, path in paths.items()}}
    with workspace.copied(version.commit, version.folder):
        try:
            program = target.prepare(workspace.inside(os.getcwd()), folder)
        except ValueError as error:
            where = f"At the revision {version.commit[:12]}: " if version.commit else ""
            raise ValueError(f"{where}{error}") from None
        print(f"tfnpu: running {title}", file=sys.stderr, flush=True)
        try:
            ended = launch.run(program, variables, version.python, settings)
            # Made here, because it reads the sources, and the copy is about to go.
            return Run(Trace(folder), ended, program, workspace, version.python)
        finally:
            for failure in Journal(folder).undo():
                print(f"tfnpu: warning: {failure}", file=sys.stderr)
