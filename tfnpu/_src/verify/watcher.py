"""Follows the loops of a running script, and stops it once they have been compared enough."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import os
import re
import threading
import warnings
from typing import Any, Callable, Iterator, NamedTuple
from unittest import mock

import tensorflow as tf

from .. import compat, engines
from ..cells.python_state import Snapshot
from ..loop import hook
from . import checks, internals, sandbox, sites
from .copies import Comparison, Copies
from .findings import TRACING_ENGINES, Finding, Site
from .request import Request, describe_cells
from .stopping import EXTRA_RUNS_FACTOR
from .verdicts import first_line

_NAMES_A_LOOP = re.compile(r"\bwhile(_\d+)?/|while.loop")

_XLA_WARNING = (
    "tfnpu verify cannot count the runs of a call that XLA compiles, so it may not stop the "
    "script. Press Ctrl-C for the report."
)


class _Chosen(NamedTuple):
    cell: Any
    engine: str


class Watcher:
    def __init__(
        self,
        script: str,
        steps: int,
        record: Callable[[Finding], None],
        stop: Callable[[], None],
        folder: str = "",
    ) -> None:
        self._script, self._steps, self._record, self._stop = script, steps, record, stop
        self._folder = folder or os.path.dirname(script)
        self._building, self._counting = threading.RLock(), threading.Lock()
        self._site_runs: dict[Site, int] = {}
        self._loop_runs: collections.Counter[Any] = collections.Counter()
        # Holds on to the cells, so that no other object gets their ids.
        self._cells: dict[int, Any] = {}
        self._layer_sites: dict[int, tuple[str, int]] = {}
        self._kept: list[tuple[Site, str, str]] = []
        self._operations = internals.OperationCount()

    @contextlib.contextmanager
    def installed(self) -> Iterator[None]:
        """Watch every call of a loop. Afterwards, TensorFlow and tfnpu are as they were."""
        hooks = mock.patch.multiple(hook, interceptor=self._call, on_kept=self._note_kept_loop)
        with hooks, self._operations.installed():
            yield

    def _call(self, loop: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        """Make the script's call, and attach a comparison that runs whenever the call does."""
        request = Request.of(loop, args, kwargs)
        with self._building:
            site = self._site_of(request.cells)
            before = Snapshot(request.cells)
            made: sandbox.Variables = {}
            copies = Copies(request, before, made)
            try:
                with sandbox.recording_variables(made), _engines_chosen() as chosen:
                    results = loop(*args, **kwargs)
            except Exception as error:
                if _traces_steps_once(chosen):
                    self._explain_failure(site, chosen[-1].engine, copies, error)
                raise
            self._announce(site, chosen)
            traces_steps_once = _traces_steps_once(chosen)
            if traces_steps_once:
                self._note_kept_tensors(site, before)
            with self._unnoticed():
                with _same_engines(chosen):
                    comparison = copies.compare(results, traces_steps_once)
                for difference in comparison.differences:
                    self._record(Finding(site, difference=difference))
                for state in comparison.python_state:
                    self._record(Finding(site, python_state=state))
                for note in comparison.notes:
                    self._record(Finding(site, note=note))
                if compat.inside_xla():  # Compiled code cannot call back into Python.
                    self._record(Finding(site, unchecked=comparison.unchecked))
                    warnings.warn_explicit(_XLA_WARNING, RuntimeWarning, site.file, site.line)
                    return results
                eager = tf.executing_eagerly()
                identity = (site, id(request.cells[0])) if eager else object()
                on_run = functools.partial(self._count, identity, eager)
                return checks.attach(results, comparison, site, on_run)

    def _note_kept_loop(self, cell: Any, results: Any, why: str) -> Any:
        """Count the runs of TensorFlow's own loop, which there is nothing to compare with."""
        with self._building, self._unnoticed():
            site, eager = self._site_of((cell,)), tf.executing_eagerly()
            self._announce(site, [_Chosen(cell, "TensorFlow's dynamic_rnn")])
            if compat.inside_xla():
                self._record(Finding(site, unchecked=why))
                return results
            on_run = functools.partial(self._count, (site, id(cell)) if eager else object(), eager)
            return checks.attach(results, Comparison(unchecked=why), site, on_run)

    def finish(self, error: BaseException | None = None) -> None:
        """List the calls that were never reached, and see if a loop caused the script's `error`."""
        for site in self._unreached():
            self._record(Finding(site))
        for site, holder, tensor in self._kept:
            if error is not None and (tensor in str(error) or _NAMES_A_LOOP.search(str(error))):
                cause = f"the cell keeps a tensor from its steps in {holder}, and the script failed"
                self._record(Finding(site, difference=f"{cause}: {first_line(error)}"))

    @contextlib.contextmanager
    def _unnoticed(self) -> Iterator[None]:
        """Keep new operations from taking the names and seeds that the script's would get."""
        with tf.name_scope("tfnpu_verify"), self._operations.paused():
            yield

    def _site_of(self, cells: tuple[Any, ...]) -> Site:
        place, cell = sites.caller(), cells[0]
        self._cells[id(cell)] = cell
        line = sites.start_of_call(*place)
        if not any(line == lines.start for lines in sites.calls_in(place[0])):
            # A layer such as tfnpu.GRU made the call. Keep the line where it was first called, so
            # that building the model and `fit` count as one site.
            return Site(*self._layer_sites.setdefault(id(cell), place), describe_cells(cells))
        return Site(place[0], line, describe_cells(cells))

    def _announce(self, site: Site, chosen: list[_Chosen]) -> None:
        with self._counting:
            self._site_runs.setdefault(site, 0)
        for _, engine in chosen:
            self._record(Finding(site, engine=engine))

    def _explain_failure(self, site: Site, engine: str, copies: Copies, error: Exception) -> None:
        with self._unnoticed():
            causes = copies.why_only_the_loop_fails()
        if causes is not None:
            self._record(Finding(site, engine, difference=f"the loop failed: {first_line(error)}"))
            for cause in causes:
                self._record(Finding(site, difference=cause))

    def _note_kept_tensors(self, site: Site, before: Snapshot) -> None:
        """Many cells leave a tensor in an attribute. That is harmless until something uses it."""
        for holder, value in before.effects().items():
            if tf.is_tensor(value) and internals.made_in_control_flow(value):
                self._kept.append((site, holder, value.op.name))
                note = f"{holder} holds a tensor from inside the loop, which the script cannot use"
                self._record(Finding(site, note=note))

    def _count(self, loop: Any, eager: bool, finding: Finding) -> None:
        """Record one run. The script is stopped one run late, so that its last step completes."""
        finding = dataclasses.replace(finding, eager=eager)
        with self._counting:
            self._loop_runs[loop] += 1
            self._site_runs[finding.site] += 1
            waited_too_long = self._site_runs[finding.site] > EXTRA_RUNS_FACTOR * self._steps
            if waited_too_long or (self._loop_runs[loop] > self._steps and not self._waiting()):
                if not finding.agreed:
                    self._record(finding)
                self.finish()
                self._stop()
            else:
                self._record(finding)

    def _waiting(self) -> bool:
        return not all(self._site_runs.values()) or bool(self._unreached())

    def _unreached(self) -> list[Site]:
        reached = {site[:2] for site in self._site_runs}
        files = sites.project_files(self._script, self._folder)
        written = [(file, lines.start) for file in files for lines in sites.calls_in(file)]
        return [Site(*place) for place in written if place not in reached]


@contextlib.contextmanager
def _engines_chosen() -> Iterator[list[_Chosen]]:
    chosen, choose = [], engines.choose

    def choose_and_note(call: Any, requested: str) -> engines.Choice:
        choice = choose(call, requested)
        chosen.append(_Chosen(call.cell, choice.engine))
        return choice

    with mock.patch.object(engines, "choose", choose_and_note):
        yield chosen


def _same_engines(chosen: list[_Chosen]) -> contextlib.AbstractContextManager[Any]:
    """A copy's draws are fixed and its writes skipped, so "auto" might give it another engine."""
    choose, by_cell = engines.choose, {id(cell): engine for cell, engine in chosen}

    def choose_again(call: Any, requested: str) -> engines.Choice:
        return choose(call, by_cell.get(id(call.cell), requested))

    return mock.patch.object(engines, "choose", choose_again)


def _traces_steps_once(chosen: list[_Chosen]) -> bool:
    return not tf.executing_eagerly() and any(each.engine in TRACING_ENGINES for each in chosen)
