"""The text of a self-test. Its table is Markdown that also lines up in a terminal."""

from __future__ import annotations

import collections
import textwrap
from typing import Iterable, Iterator

from . import reference
from .cases import COARSE, FAILED, REFUSED, WRONG, Case, Outcome

SHAPE = (
    f"{reference.STEPS} steps, batch {reference.BATCH}, {reference.DEPTH} inputs, "
    f"{reference.UNITS} units, float32"
)
_WIDTHS = {
    "Engine": 12,
    "Cell": 4,
    "Lengths": 7,
    "Result": len(COARSE),
    "Outputs": 7,
    "Gradients": 9,
    "First run": 9,
    "Later runs": 10,
}
_REASON_LINES = 12


def head() -> str:
    return "\n".join([_line(_WIDTHS), _line("-" * width for width in _WIDTHS.values())])


def row(case: Case, outcome: Outcome) -> str:
    engine, figures, measured = case.engine, [""] * 4, outcome.measurement
    if measured is not None:
        engine = engine if measured.engine == engine else f"{engine}: {measured.engine}"
        errors = [f"{error:.0e}" for error in (measured.output_error, measured.gradient_error)]
        figures = [*errors, f"{measured.first_run:.1f} s", f"{1000 * measured.later_run:.2f} ms"]
    lengths = "yes" if case.has_lengths else "no"
    return _line([engine, case.cell, lengths, outcome.verdict, *figures])


def notes(outcomes: dict[Case, Outcome]) -> Iterator[str]:
    """Why cases did not run or failed, with each reason once."""
    groups = collections.defaultdict(list)
    for case, outcome in outcomes.items():
        if outcome.verdict in (REFUSED, FAILED):
            groups[outcome.verdict, case.engine, outcome.reason].append(case)
    for (verdict, engine, reason), cases in groups.items():
        cells = ", ".join(dict.fromkeys(case.cell for case in cases))
        first, *more = reason.splitlines()
        yield f"- {'Not run' if verdict == REFUSED else 'Failed'}: {engine} ({cells}): {first}"
        yield from (textwrap.indent(line, " " * 6) for line in more[:_REASON_LINES])


def conclusion(outcomes: dict[Case, Outcome], device: str) -> tuple[str, int]:
    """The last line, and the exit code."""
    counts = collections.Counter(outcome.verdict for outcome in outcomes.values())
    ran, bad = len(outcomes) - counts[REFUSED], counts[WRONG] + counts[FAILED]
    if not ran:
        return f"No case could run on {device}.", 2
    if bad:
        faults = f"{counts[WRONG]} gave wrong numbers and {counts[FAILED]} failed"
        return f"Of {ran} cases on {device}, {faults}.", 1
    coarse = f", {counts[COARSE]} of them only to half precision" if counts[COARSE] else ""
    return f"All {ran} cases on {device} agree with the float64 reference{coarse}.", 0


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cell.ljust(width) for cell, width in zip(cells, _WIDTHS.values()))} |"
