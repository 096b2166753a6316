"""The two sets of rules. Each reads a text, and returns its findings and the edits to apply."""

from collections.abc import Sequence

from ..analysis import summary
from ..base import known_names, new_homes
from ..base.api_names import is_below
from ..base.findings import Edit, Finding
from ..base.options import Options
from ..base.project_facts import ProjectFacts, Role
from ..rules import tf2_registry
from ..sources import tokens
from ..sources.noqa import Noqa
from ..upgrade import project, signs
from ..upgrade.plan import Plan
from ..upgrade.symbols import Symbols

Result = tuple[list[Finding], list[Edit]]


def main(text: str, options: Options, cell_starts: Sequence[int], facts: ProjectFacts) -> Result:
    """The rules for loops, cells and devices."""
    in_use, dead_lines = text, set[int]()
    if facts.relatives and facts.relatives.dead_copies:
        in_use, dead_lines = summary.without_functions(text, facts.relatives.dead_copies)
    if not tokens.code_mentions_our_names(in_use, options, facts):
        tokens.parse(text)  # This still checks the result of an earlier phase.
        return [], []

    # Imported late: loading libcst takes longer than scanning a whole project for names.
    from ..analysis.module import Module
    from ..fixes import needed_imports
    from ..placement import screening
    from ..rules import registry

    if not (facts.relatives or known_names.mentions_an_rnn(text.encode(errors="replace"), options)):
        tokens.check_syntax(text)
        if screening.is_settled(text, tokens.parse(text), bool(cell_starts), facts):
            return [], []

    module, noqa = Module(text, options, cell_starts, facts), Noqa(text)
    findings: list[Finding] = []
    for rule in registry.RULES:
        if options.selects(rule.CODE):
            found = [f for f in rule.check(module) if not noqa.silences(f.code, f.line)]
            module.planned += [e for f in found if applies(f, options) for e in f.fix]
            findings += [f for f in found if f.fix or f.line not in dead_lines]
    findings.sort(key=lambda finding: (finding.line, finding.column))
    applied = [finding for finding in findings if applies(finding, options)]
    return findings, needed_imports.update(module, applied) if applied else []


def tf2(text: str, options: Options, _cell_starts: Sequence[int], facts: ProjectFacts) -> Result:
    """The rules of `--tf2`. They share one plan, which already obeys the selection and `noqa`."""
    if not (facts.role and facts.role.has_work):
        return [], []
    plan = Plan(text, options, facts)
    findings = [finding for rule in tf2_registry.RULES for finding in rule.check(plan)]
    return findings, [edit for finding in plan.fixes for edit in finding.fix]


def applies(finding: Finding, options: Options) -> bool:
    return bool(finding.fix) and (options.unsafe_fixes or not finding.unsafe)


def role_alone(text: str) -> Role:
    return project.role_alone(signs.read(Symbols(tokens.parse(text))))


def name_from_contrib(text: str) -> str | None:
    """The first name from `tf.contrib` that the code needs, if there is one."""
    if "contrib" not in text:
        return None
    symbols = Symbols(tokens.parse(text))
    paths = [use.path for use in symbols.uses if not use.place.is_guarded]
    paths += [binding.path or "" for binding in symbols.bindings if not binding.place.is_guarded]
    found = (path for path in paths if is_below(new_homes.without_v1(path), new_homes.CONTRIB))
    return next(map(signs.short, found), None)
