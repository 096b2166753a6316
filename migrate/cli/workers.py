"""Examines files, in parallel if there are enough of them. Only the main process writes."""

import contextlib
import gc
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TypeVar

from ..base.errors import FileError
from ..base.options import Options
from ..base.project_facts import ProjectFacts, Relatives
from ..pipeline.outcome import Outcome, examine
from ..pipeline.survey import Survey, relate, survey
from . import files
from .projects import Location

Result = TypeVar("Result")

_FILES_WORTH_A_PROCESS = 4


def attempt(
    path: str, options: Options, facts: ProjectFacts, data: bytes | None = None
) -> Outcome | FileError:
    """Examines the file, or `data` under its name."""
    try:
        with collector_paused():
            content = files.read(path) if data is None else data
            return examine(content, path.lower().endswith(".ipynb"), options, facts)
    except FileError as error:
        return error
    except Exception as error:  # A bug that one file triggers must not end the run.
        return FileError(f"a bug in tfnpu-migrate: {error!r}")


def attempt_survey(path: str, options: Options) -> Survey | FileError:
    try:
        with collector_paused():
            return survey(path, files.read(path), options)
    except FileError as error:
        return error
    except Exception as error:
        return FileError(f"a bug in tfnpu-migrate: {error!r}")


def attempt_relate(
    _top: str, paths: list[str], members: Mapping[str, Location], stdin: bytes | None = None
) -> dict[str, Relatives] | FileError:
    """Finds the relatives of each member among the paths. `stdin` stands for the only member."""
    contents = {}
    for path in (*paths, *(member.path for member in members.values())):
        with contextlib.suppress(FileError):
            contents[path] = files.read(path)
    if stdin is not None:
        contents |= {member.path: stdin for member in members.values()}
    try:
        with collector_paused():
            return relate(contents, {name: (m.path, m.home) for name, m in members.items()})
    except Exception as error:
        return FileError(f"a bug in tfnpu-migrate: {error!r}")


def run_each_once(
    task: Callable[..., Result],
    paths: Mapping[str, tuple[object, ...]],
    originals: Mapping[str, str],
    jobs: int | None,
) -> Iterator[tuple[str, Result | FileError]]:
    """Like `run_all`, but a path in `originals` gets the result of the earlier path named there."""
    results = run_all(task, {p: more for p, more in paths.items() if p not in originals}, jobs)
    wanted, kept = set(originals.values()), dict[str, Result | FileError]()
    with contextlib.closing(results):
        for path in paths:
            result = kept[originals[path]] if path in originals else next(results)[1]
            if path in wanted:
                kept[path] = result
            yield path, result


def run_all(
    task: Callable[..., Result], paths: Mapping[str, tuple[object, ...]], jobs: int | None
) -> Generator[tuple[str, Result | FileError], None, None]:
    """Runs the task on each path with its other arguments. Yields the results in order."""
    jobs = min(jobs or min(_cores(), len(paths) // _FILES_WORTH_A_PROCESS), len(paths))
    if jobs < 2:
        yield from ((path, task(path, *more)) for path, more in paths.items())
        return

    from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor

    pool = ProcessPoolExecutor(jobs, initializer=_start_worker)
    try:
        # Start the largest files first, so that none is left running alone at the end.
        by_size = sorted(paths, key=_size, reverse=True)
        futures = {path: pool.submit(task, path, *paths[path]) for path in by_size}
        for path in paths:
            try:
                yield path, futures.pop(path).result()
            except BrokenProcessPool:
                yield path, FileError("not examined: a worker process died; try --jobs 1")
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection, which would waste time scanning a syntax tree's live objects."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:  # The error is reported when the file is read.
        return 0


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 61)  # Windows limits a pool to 61 processes.


def _start_worker() -> None:
    """Makes the worker end with the main process, however that ends."""
    from multiprocessing import parent_process

    def exit_with_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    gc.freeze()  # A forked worker inherits the whole project's facts, and need not scan them.
    signal.signal(signal.SIGINT, lambda *_: os._exit(1))
    threading.Thread(target=exit_with_parent, daemon=True).start()
