"""The benchmark's end of a `session_worker`, which runs in another stack's environment."""

from __future__ import annotations

import contextlib
import json
import subprocess
import tempfile
from typing import Any

from ..environments import ROOT, STACKS, Environment
from .cases import BenchmarkError
from .instruction_sets import without_xla_cap


class StackProcess:
    """Sending and receiving are apart, so that several stacks can work at once."""

    def __init__(self, stack: str) -> None:
        self._stack, self._request = stack, ""

    def __enter__(self) -> StackProcess:
        environment = Environment(STACKS[self._stack])
        variables = environment.variables()
        self._messages = tempfile.TemporaryFile("w+", errors="replace")  # A pipe could fill up.
        self._process: Any = subprocess.Popen(
            [environment.python, "-m", f"{__package__}.session_worker", self._stack],
            cwd=ROOT,
            env=without_xla_cap(variables) if self._stack == "tf115" else variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._messages,
            text=True,
        )
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()  # It has nothing to save, and may be deep in building a graph.
        self._process.communicate()
        self._messages.close()

    def send(self, job: str, **arguments: Any) -> None:
        self._request = json.dumps([job, arguments])
        with contextlib.suppress(BrokenPipeError):  # `receive` then says why the worker ended.
            print(self._request, file=self._process.stdin, flush=True)

    def receive(self) -> Any:
        line = self._process.stdout.readline()
        if line:
            return json.loads(line)
        code = self._process.wait()
        self._messages.seek(0)
        raise BenchmarkError(
            f"{self._request} failed on {self._stack} (exit {code}):\n{self._messages.read()}"
        )
