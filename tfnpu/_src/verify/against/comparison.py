"""Turns the traces of the original and the script into checks, each with a verdict."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import re
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from .. import differences, verdicts
from ..launch import Exit
from ..target import Program
from ..verdicts import AGREES, DIFFERS, UNCHECKED, count
from . import variable_checks
from .trace import Event, Trace
from .workspace import Workspace

_MOST_ROWS = 8
_UNREPEATABLE = (
    "the original itself gives other numbers when it runs again. Look for threads that feed data, "
    "the time, the order of a set, or sampling in a cell"
)
_IMPORTS_TFNPU = re.compile(rb"^[ \t]*(from|import) tfnpu\b", re.MULTILINE)
_ALREADY_MIGRATED = "the original ran this same file, which is migrated, so its rewrite is untested"


class Run:
    def __init__(
        self, trace: Trace, exit: Exit, program: Program, workspace: Workspace, python: str
    ) -> None:
        self.trace, self.exit, self.program, self._workspace = trace, exit, program, workspace
        self.steps = trace.events("step")
        self.was_stopped = bool(trace.events("stopped"))
        self.python = python
        self.sources: dict[str, bytes] = {}
        for file in (program.file, *(event.file for event in trace.events("module"))):
            with contextlib.suppress(OSError):
                self.sources[file] = Path(program.directory, file).read_bytes()

    def place(self, event: Event) -> str:
        return self.program.place(self._workspace.outside(event.file), event.line)

    def ending(self) -> str:
        if self.exit.interrupted:
            return "was interrupted"
        errors = [f" at {self.place(e)}: {e.name.rstrip('.')}" for e in self.trace.events("error")]
        return f"failed{errors[0]}" if errors else verdicts.failure(self.exit.status)


@dataclasses.dataclass
class Check:
    """`is_proof` is true if numbers that the model computed were compared, and agree."""

    subject: str
    verdict: str
    rows: list[tuple[str, str]]
    is_proof: bool = False


@dataclasses.dataclass(frozen=True)
class _Outcome:
    """How one step compares."""

    verdict: str
    text: str = ""
    largest: float = 0.0
    has_numbers: bool = False


class Comparison:
    """`again` is a second run of the original. What differs from that one too is unchecked."""

    def __init__(self, original: Run, script: Run, again: Run | None = None) -> None:
        self.original, self.script, self._again = original, script, again
        self._outcomes = list(map(_compare_step, original.steps, script.steps))
        self._training = variable_checks.training(original.trace, script.trace)
        self._starts = list(variable_checks.different_starts(original.trace, script.trace))
        self._same_steps = len(original.steps) == len(script.steps)

    def numbers_differ(self) -> bool:
        trained_apart = self._same_steps and self._training.differing
        steps_differ = any(outcome.verdict == DIFFERS for outcome in self._outcomes)
        return bool(steps_differ or trained_apart or self._starts)

    def failed(self) -> bool:
        return bool(self.original.exit.status or self.script.exit.status) and not self._both_cut()

    def is_with_itself(self) -> bool:
        """As when the revision lacks the migrated module, or an old script imports today's."""
        old, new = self.original, self.script
        is_same = old.python == new.python and {*old.sources.values()} == {*new.sources.values()}
        return is_same and bool(self._migrated_in_both())

    def _migrated_in_both(self) -> list[str]:
        old, new = set(self.original.sources.values()), self.script.sources
        return [file for file in new if new[file] in old and _IMPORTS_TFNPU.search(new[file])]

    def checks(self) -> list[Check]:
        return [*self._variables(), *self._steps(), *self._trained(), *self._end(), *self._limits()]

    def notes(self) -> list[str]:
        notes = self.script.program.notes()
        for run, title in ((self.original, "The original"), (self.script, "The script")):
            notes += [f"{title} {run.ending()}."] if run.exit.status else []
        if self._both_cut():
            notes.append(
                "Both failed alike after a fit that was cut short, which may be the cause."
            )
        return notes

    def _both_cut(self) -> bool:
        """Code after `fit` often expects all the epochs, or a trained model."""
        runs = (self.original, self.script)
        errors = [[e.name.partition(":")[0] for e in run.trace.events("error")] for run in runs]
        is_alike = bool(errors[0]) and errors[0] == errors[1] and self._same_steps
        return is_alike and all(run.trace.events("cut") for run in runs)

    def _variables(self) -> Iterator[Check]:
        old, new = self.original.trace, self.script.trace
        rows = list(variable_checks.different_names(old, new))
        # A run that failed has not made all its variables.
        rows = [
            row
            for row in rows
            if row[0] != "missing" or not self.script.exit.status or self._same_steps
        ]
        rows = [row for row in rows if row[0] != "new" or not self.original.exit.status]
        starts = self._starts
        if starts and self._again:
            varying = variable_checks.different_starts(old, self._again.trace)
            names = tuple(text.partition(" starts as ")[0] + " starts" for _, text in varying)
            starts = [row for row in starts if not row[1].startswith(names)]
            if names:
                yield Check("initial values", UNCHECKED, [("reason", _UNREPEATABLE)])
        number = len(variable_checks.shapes(new))
        if rows or starts:
            yield Check("variables", DIFFERS, _few([*rows, *starts]))
        elif number:
            yield Check(
                "variables", AGREES, [("same", f"names and shapes of {count(number, 'variable')}")]
            )

    def _steps(self) -> Iterator[Check]:
        """One check for each line of the script, up to the first step that differs."""
        lines: dict[tuple[str, str], list[tuple[Event, _Outcome]]] = {}
        ending = None
        for number, outcome in enumerate(self._outcomes):
            old, new = self.original.steps[number], self.script.steps[number]
            earlier = lines.setdefault((self.script.place(new), new.name), [])
            if outcome.verdict != DIFFERS:
                earlier.append((new, outcome))
                continue
            at = f"{new.name}, step {len(earlier) + 1} of this line"
            rows = [("first", f"{at}: {outcome.text}"), ("original", self.original.place(old))]
            ending = Check(self.script.place(new), DIFFERS, rows)
            if not self._repeats(number):
                ending = Check(ending.subject, UNCHECKED, [("reason", f"{at}: {_UNREPEATABLE}")])
            later = len(self._outcomes) - number - 1
            if later:
                ending.rows.append(("note", f"the {count(later, 'step')} after it went unchecked"))
            earlier.clear()
            break
        for (place, name), steps in lines.items():
            reasons = dict.fromkeys(o.text for _, o in steps if o.verdict == UNCHECKED)
            if reasons:
                yield Check(place, UNCHECKED, [("reason", reason) for reason in reasons])
            elif any(outcome.has_numbers for _, outcome in steps):
                largest = max(outcome.largest for _, outcome in steps)
                text = f"{largest:.2g} (difference over {count(len(steps), 'step')} of {name})"
                is_proof = any(event.is_model and o.has_numbers for event, o in steps)
                is_proof = is_proof and not ending and self._reached_the_model()
                yield Check(place, AGREES, [("largest", text)], is_proof)
        if ending:
            yield ending

    def _reached_the_model(self) -> bool:
        """False if the runs were stopped with no weights yet, as while they prepared their data."""
        has_weights = any(event.is_model for event in self.original.trace.events("after"))
        return has_weights or not self.original.was_stopped

    def _repeats(self, number: int) -> bool:
        again = self._again.steps if self._again else []
        if number >= len(again):
            return True
        return _compare_step(self.original.steps[number], again[number]).verdict != DIFFERS

    def _trained(self) -> Iterator[Check]:
        found, subject = self._training, "variables after training"
        check = functools.partial(Check, subject)
        varying = {}
        if found.differing and self._again:
            varying = variable_checks.training(self.original.trace, self._again.trace).differing
        differing = [("moved", text) for n, text in found.differing.items() if n not in varying]
        if not self._same_steps:
            yield check(UNCHECKED, [("reason", "the two runs made different numbers of steps")])
        elif found.differing and (varying or not differing):
            yield check(UNCHECKED, [("reason", _UNREPEATABLE)])
        elif differing:
            yield check(DIFFERS, _few(differing))
        elif found.not_finite:
            yield check(
                UNCHECKED, [("reason", f"{found.not_finite[0]} is NaN or infinite in both")]
            )
        elif found.moved:
            text = f"{found.largest:.2g} (difference in {count(found.moved, 'trained variable')})"
            yield check(AGREES, [("largest", text)], is_proof=True)
        elif self.original.trace.events("after"):
            yield check(UNCHECKED, [("reason", "no step changed a trainable variable")])

    def _end(self) -> Iterator[Check]:
        old, new = self.original, self.script
        if new.exit.interrupted:
            return
        extra = [*new.steps[len(old.steps) :], *new.trace.events("stopped")]
        missing = old.steps[len(new.steps) :]
        errors = new.trace.events("error")
        if new.exit.status > 0 and (missing or not old.exit.status):
            subject = new.place(errors[0]) if errors else "the script"
            yield Check(
                subject, DIFFERS, [("cause", "the script fails where the original does not")]
            )
        elif new.exit.status or old.exit.status:
            return
        elif missing or (old.was_stopped and not new.was_stopped):
            step = (missing or old.trace.events("stopped"))[0]
            cause = f"it ends before the original's step at {old.place(step)}"
            yield Check("the script", DIFFERS, [("cause", cause)])
        elif extra and not old.was_stopped:
            yield Check(new.place(extra[0]), DIFFERS, [("cause", "the original has ended by then")])

    def _limits(self) -> Iterator[Check]:
        for file in self._migrated_in_both():
            subject = self.script.place(Event("module", "", file, 1))
            yield Check(subject, UNCHECKED, [("reason", _ALREADY_MIGRATED)])
        said = set()
        for run in (self.script, self.original):
            for event in (*run.trace.events("unchecked"), *run.trace.events("stopped")):
                if event.name not in said:
                    said.add(event.name)
                    subject = run.place(event) + ("" if run is self.script else " (original)")
                    subject = f"after {subject}" if event.kind == "stopped" else subject
                    yield Check(subject, UNCHECKED, [("reason", event.name)])


def _compare_step(old: Event, new: Event) -> _Outcome:
    if old.name != new.name:
        return _Outcome(DIFFERS, f"the original's next step is {old.name}")
    expected, actual = old.arrays(), new.arrays()
    for label in (*expected, *actual):
        if label not in expected or label not in actual:
            return _Outcome(
                DIFFERS, f"only the {'script' if label in actual else 'original'} has {label}"
            )
    epsilon = differences.EPSILONS[old.dtype]
    largest, finite = 0.0, True
    for label, theirs in expected.items():
        ours = actual[label]
        if ours.shape != theirs.shape:
            shapes = f"{list(ours.shape)}, but {list(theirs.shape)} in the original"
            return _Outcome(DIFFERS, f"{label} has the shape {shapes}")
        group = "gradients" if label.startswith("gradient") else "results"
        found = differences.measure({group: {0: ours}}, {group: {0: theirs}}, epsilon)
        if not found.within_rounding and not _is_noise(found.largest[group], epsilon):
            return _Outcome(DIFFERS, f"{label} {_worst_entry(ours, theirs)}")
        largest, finite = max(largest, found.largest[group]), finite and found.finite
    if not finite:
        return _Outcome(UNCHECKED, "both give NaN or infinity")
    return _Outcome(AGREES, "", largest, any(array.size for array in expected.values()))


def _is_noise(gap: float, epsilon: float) -> bool:
    """A result that should be zero, such as the gradient of a softmax's shift, is all rounding."""
    return gap <= min(epsilon, differences.EPSILONS["float32"])


def _worst_entry(ours: Any, theirs: Any) -> str:
    if ours.dtype.kind in "fiu" and theirs.dtype.kind in "fiu":
        with np.errstate(all="ignore"):
            gaps = np.nan_to_num(np.abs(ours.astype(float) - theirs))
        gaps = np.where(np.isfinite(ours) != np.isfinite(theirs), np.inf, gaps)
    else:
        gaps = np.asarray(ours.astype(str) != theirs.astype(str))
    index = np.unravel_index(np.argmax(gaps), ours.shape) if ours.ndim else ()
    where = f"at {list(map(int, index))} " * bool(index)
    return f"{where}is {ours[index]!s:.60}, but {theirs[index]!s:.60} in the original"


def _few(rows: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """The first few of each label."""
    by_label: dict[str, list[tuple[str, str]]] = {}
    for row in rows:
        by_label.setdefault(row[0], []).append(row)
    shown = []
    for label, group in by_label.items():
        more = len(group) - _MOST_ROWS
        shown += group[:_MOST_ROWS] + [(label, f"and {more} more")] * (more > 0)
    return shown
