"""The checks on the output, shown to work with rules that are wrong on purpose."""

from types import SimpleNamespace

import pytest

from tests.migrate.checks import TF
from tfnpu_migrate import core
from tfnpu_migrate.errors import FileError
from tfnpu_migrate.findings import Edit, Finding, apply_edits


@pytest.mark.parametrize(("appended", "cause"), [("(\n", "is broken"), ("pass\n", "second pass")])
def test_a_faulty_fix_is_refused(monkeypatch, appended, cause):
    def check(module):
        end = len(module.tree.text)
        yield Finding(1, 1, "NPU999", "faulty", (Edit(end, end, appended),))

    monkeypatch.setattr(core, "RULES", [SimpleNamespace(check=check)])
    with pytest.raises(FileError, match=cause):
        core.migrate(TF)


def test_overlapping_edits_are_refused():
    with pytest.raises(ValueError, match="overlap"):
        apply_edits("abcdef", [Edit(0, 3), Edit(2, 4)])


def test_deep_nesting_is_a_plain_error():
    with pytest.raises(FileError, match="nested too deeply"):
        core.migrate("a = " + " + ".join(["1"] * 1500))
