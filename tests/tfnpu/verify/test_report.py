import pytest

from tests.markers import independent_of_keras
from tfnpu._src.verify import report
from tfnpu._src.verify.findings import Finding, Site

pytestmark = independent_of_keras

ONE, OTHER = Site("train.py", 1, "Cell"), Site("train.py", 2, "Cell")
AGREED = Finding(ONE, agreed=True)


@pytest.mark.parametrize(
    ("findings", "script_failed", "verdicts", "code"),
    [
        ([AGREED], False, ["agrees"], 0),
        ([AGREED], True, ["agrees"], 2),
        ([AGREED, Finding(OTHER)], False, ["agrees", "unchecked"], 0),
        ([AGREED, Finding(ONE, unchecked="too long")], False, ["unchecked"], 2),
        ([AGREED, Finding(ONE, difference="a counter")], False, ["differs"], 1),
        ([AGREED, Finding(OTHER, difference="a counter")], True, ["agrees", "differs"], 1),
        ([Finding(ONE, engine="loop")], False, ["unchecked"], 2),
        ([], False, [], 2),
    ],
)
def test_verdicts_and_exit_code(findings, script_failed, verdicts, code):
    reports = report.by_site(findings)
    assert [site.verdict for site in reports] == verdicts
    assert report.exit_code(reports, script_failed) == code
