"""Short forms for tests of the rules of --place-devices."""

from textwrap import dedent

from tfnpu_migrate.core import migrate
from tfnpu_migrate.options import PLACEMENT_CODES, Options

STAR = "from npu_bridge.npu_init import *\n"
TFNPU = "import tfnpu\n"
PLACED = TFNPU + "tfnpu.place_sessions()\n"


def place(text, *codes, taken=None):
    select = frozenset(codes or {*PLACEMENT_CODES, "NPU001"})
    return migrate(dedent(text), Options(select=select, taken_by_importers=taken))


def placed(text, *codes, taken=None):
    migration = place(text, *codes, taken=taken)
    assert migration.remaining == []
    return migration.text


def reason(text, *codes, taken=None):
    migration = place(text, *codes, taken=taken)
    assert migration.text == dedent(text)
    [finding] = migration.remaining
    return finding.message
