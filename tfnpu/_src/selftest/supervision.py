"""Keeps a worker process going, since a driver can abort or hang where Python cannot catch it."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from .cases import FAILED, Account, Case, Outcome

_LOG_LINES = 8
_SECONDS_TO_EXIT = 20


class _Lost(Exception):
    """The worker has ended, or has been ended for giving no answer."""


class Supervisor:
    """Runs cases in one worker, and in a new one after a case has failed.

    Args:
        folder: Where the worker runs, and leaves its log and whatever a driver writes.
        patience: The seconds that the worker's start, or one case, may take.
    """

    def __init__(self, prefer: str | None, strict: bool, folder: str, patience: float) -> None:
        self._request, self._folder, self._patience = (prefer, strict), folder, patience
        self._log = Path(folder, "worker.log")
        self._account: Account | None = None
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> Account:
        """Start a worker, and return its account of the versions and the device."""
        self._connection, theirs = multiprocessing.Pipe()
        # The same modules as here, although the worker is in another folder.
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        with theirs, self._log.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker", str(theirs.fileno())],
                cwd=self._folder,
                env={**os.environ, "PYTHONPATH": path},
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            answer = self._ask(self._request)
        except _Lost as loss:
            raise RuntimeError(f"The device did not start: {loss}") from None
        if isinstance(answer, RuntimeError):
            raise answer
        if self._account not in (None, answer):  # It has fallen back to another device.
            raise RuntimeError(f"The device did not start again after a failure:\n{answer.text}")
        self._account = answer
        return answer

    def run(self, case: Case) -> Outcome:
        if self._process is None:
            self.start()
        try:
            outcome = self._ask(case)
        except _Lost as loss:
            return Outcome(FAILED, reason=str(loss))
        if outcome.verdict == FAILED:
            self.stop()  # The error may have left the device unusable.
        return outcome

    def stop(self) -> None:
        """Let the worker exit by itself if it will, so that an adapter releases its card."""
        if self._process is not None:
            with contextlib.suppress(OSError):
                self._connection.send(None)
            self._end(_SECONDS_TO_EXIT)

    def _ask(self, question: Any) -> Any:
        known = self._log.stat().st_size
        try:
            self._connection.send(question)
            if self._connection.poll(self._patience):
                return self._connection.recv()
            self._end(0)
            cause = f"no answer in {self._patience:g} s; a larger --timeout gives it more time"
        except (EOFError, OSError):
            code = self._end(_SECONDS_TO_EXIT)
            how = f"by {signal.Signals(-code).name}" if code < 0 else f"with exit code {code}"
            cause = f"the process ended {how}"
        said = self._log.read_bytes()[known:].decode(errors="replace").splitlines()
        raise _Lost("\n".join([cause, *said[-_LOG_LINES:]]))

    def _end(self, seconds: float) -> int:
        assert self._process is not None
        process, self._process = self._process, None
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(seconds)
        finally:
            process.kill()
            self._connection.close()
        return process.wait()
