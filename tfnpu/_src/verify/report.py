"""Turns findings into a verdict for each site, and those into text and an exit code."""

from __future__ import annotations

import dataclasses
from typing import Callable, Iterable, Iterator

from . import target, verdicts
from .findings import NUMBERS_DIFFER, TRACING_ENGINES, Finding, Site

_GROUPS = ("outputs", "states", "gradients")
_Place = Callable[[str, int], str]


@dataclasses.dataclass(frozen=True)
class SiteReport:
    site: Site
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        if self.said("difference"):
            return "differs"
        return "agrees" if self.runs_agreed and not self.said("unchecked") else "unchecked"

    @property
    def runs_agreed(self) -> int:
        return sum(finding.agreed for finding in self.findings)

    def said(self, field: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (getattr(f, field) for f in self.findings))))

    def lines(self, script_failed: bool = False, place: _Place = target.place) -> Iterator[str]:
        return verdicts.block(place(*self.site[:2]), self.verdict, self._rows(script_failed))

    def _rows(self, script_failed: bool) -> Iterator[tuple[str, str]]:
        engines = self.said("engine")
        if engines:
            yield "cell", self.site.cell
            yield "engine", ", ".join(engines)
        runs = [finding.largest for finding in self.findings if finding.largest]
        if runs:
            gaps = {group: [run[group] for run in runs if group in run] for group in _GROUPS}
            largest = ", ".join(f"{group} {max(gap):.2g}" for group, gap in gaps.items() if gap)
            yield "largest", f"{largest} (differences over {verdicts.count(len(runs), 'step')})"
        if self.verdict == "differs":
            yield from self._causes(engines)
        elif self.verdict == "unchecked":
            later = "If that comes later, raise --steps"
            advice = "Mend the script's error first" if script_failed else later
            never = f"it was {'built, but never ran' if engines else 'never reached'}. {advice}"
            yield from (("reason", reason) for reason in self.said("unchecked") or [never])
        elif "loop" in engines and all(run.eager for run in self.findings if run.agreed):
            yield "note", "it ran only eagerly; in a graph, a cell's Python runs twice in all"
        if self.verdict != "differs":
            harm = "That matters only if other code reads it"
            yield from (("note", f"{state}. {harm}") for state in self.said("python_state"))
        yield from (("note", note) for note in self.said("note"))

    def _causes(self, engines: list[str]) -> Iterator[tuple[str, str]]:
        causes = [cause for cause in self.said("difference") if cause != NUMBERS_DIFFER]
        causes += self.said("python_state")
        if causes or "loop" in engines:
            guess = "probably Python in the cell's step, such as a counter, which a loop runs twice"
            yield from (("cause", cause) for cause in causes or [f"{NUMBERS_DIFFER}: {guess}"])
            yield "way out", 'pass engine="unroll" to this call'
        elif set(engines) & set(TRACING_ENGINES):
            guess = (
                "probably Python in the cell's step, such as a counter, which this engine runs "
                "twice. If not, the model amplifies rounding, or this is a fault in tfnpu"
            )
            yield "cause", f"{NUMBERS_DIFFER}: {guess}"
            yield "way out", 'pass engine="unroll" to this call, and verify again'
        else:
            guess = "either the model amplifies rounding, or this is a fault in tfnpu"
            other = "loop" if engines == ["unroll"] else "unroll"
            yield "cause", f"{NUMBERS_DIFFER}: {guess}"
            yield "way out", f'pass engine="{other}" to this call, and verify again'


def by_site(findings: Iterable[Finding]) -> list[SiteReport]:
    grouped: dict[Site, list[Finding]] = {}
    for finding in findings:
        grouped.setdefault(finding.site, []).append(finding)
    reached = {site[:2] for site in grouped if site.cell}
    sites = [site for site in sorted(grouped) if site.cell or site[:2] not in reached]
    return [SiteReport(site, grouped[site]) for site in sites]


def exit_code(reports: list[SiteReport], script_failed: bool) -> int:
    return verdicts.exit_code([report.verdict for report in reports], script_failed)


def text(reports: list[SiteReport], script_status: int, place: _Place) -> str:
    lines = [line for report in reports for line in report.lines(script_status != 0, place)]
    lines.append(verdicts.tally([report.verdict for report in reports], "call site"))
    if script_status:
        lines.append(f"The script {verdicts.failure(script_status)}.")
    elif not reports:
        lines.append("Nothing was compared: the script did not call tfnpu's npu_dynamic_rnn.")
    elif exit_code(reports, False) == 2:
        lines.append("Nothing was compared in full.")
    return "\n".join(lines)
