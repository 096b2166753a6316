"""Short forms for tests of the rules of --place-devices."""

from textwrap import dedent

from tfnpu_migrate.base.options import PLACEMENT_CODES, Options
from tfnpu_migrate.base.project_facts import ProjectFacts
from tfnpu_migrate.pipeline.core import migrate

STAR = "from npu_bridge.npu_init import *\n"
TFNPU = "import tfnpu\n"
PLACED = TFNPU + "tfnpu.place_sessions()\n"


def place(text, *codes, taken=None):
    select = frozenset(codes or {*PLACEMENT_CODES, "NPU001"})
    return migrate(dedent(text), Options(select=select), facts=ProjectFacts(taken))


def placed(text, *codes, taken=None):
    migration = place(text, *codes, taken=taken)
    assert migration.remaining == []
    return migration.text


def reason(text, *codes, taken=None):
    migration = place(text, *codes, taken=taken)
    assert migration.text == dedent(text)
    [finding] = migration.remaining
    return finding.message
