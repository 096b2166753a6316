"""The checks on the output, shown to work with rules that are wrong on purpose."""

from types import SimpleNamespace

import pytest

from tests.migrate.checks import LOOP, TF, UNROLLED
from tfnpu_migrate.base import limits
from tfnpu_migrate.base.errors import FileError
from tfnpu_migrate.base.findings import Edit, Finding, apply_edits
from tfnpu_migrate.pipeline import core
from tfnpu_migrate.rules import registry


@pytest.mark.parametrize(("appended", "cause"), [("(\n", "is broken"), ("pass\n", "second pass")])
def test_a_faulty_fix_is_refused(monkeypatch, appended, cause):
    def check(module):
        end = len(module.tree.text)
        yield Finding(1, 1, "NPU999", "faulty", (Edit(end, end, appended),))

    monkeypatch.setattr(registry, "RULES", [SimpleNamespace(CODE="NPU999", check=check)])
    with pytest.raises(FileError, match=cause):
        core.migrate("static_rnn\n")


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlap"):
        apply_edits("abcdef", [Edit(0, 3), Edit(2, 4)])


def chain(length):
    return "a = " + " + ".join(["1"] * length) + "\n"


def alternatives(length):
    return chain(length).replace("+", "or")


def branches(length):
    return "if a: pass\n" + "elif a: pass\n" * length


@pytest.mark.parametrize("nested", [chain, branches, alternatives])
def test_nesting_works_up_to_the_limit_and_is_refused_past_it(nested):
    assert core.migrate(TF + UNROLLED + nested(limits.MAX_DEPTH - 10)).edits
    for depth in (limits.MAX_DEPTH + 1, 100 * limits.MAX_DEPTH):
        with pytest.raises(FileError, match="nested too deeply: the limit is 500"):
            core.migrate(TF + UNROLLED + nested(depth))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_missing_last_newline_stays_missing(newline):
    migration = core.migrate((TF + UNROLLED).rstrip().replace("\n", newline))
    assert migration.text.endswith(newline + LOOP.rstrip())
