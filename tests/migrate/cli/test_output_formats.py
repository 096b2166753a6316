import json

import pytest

from tests.migrate.project import BEFORE, DECLINED, write
from tfnpu_migrate.cli.command import run
from tfnpu_migrate.cli.output_formats import GitHub, Text
from tfnpu_migrate.pipeline.outcome import Entry

NAME = "a\n::b,%\x1b[0m\udcff é.py"
ENTRY = Entry(None, 3, 5, "NPU001", "declined", "`f(\r\n50%)`", ("so",))


def test_text_keeps_to_one_line():
    place = r"a\n::b,%\x1b[0m\udcff é.py:3:5: NPU001"
    assert list(Text().finding(NAME, ENTRY)) == [rf"{place} `f(\r\n50%)`", f"{place} note: so"]


def test_github_escapes_properties_and_messages():
    place = r"file=a%0A%3A%3Ab%2C%25\x1b[0m\udcff é.py,line=3,col=5,title=NPU001"
    assert list(GitHub().finding(NAME, ENTRY)) == [
        f"::error {place}::`f(%0D%0A50%25)`",
        f"::notice {place}::note: so",
    ]


@pytest.mark.parametrize(
    ("flags", "stream", "status"), [([], "out", "fixed"), (["--diff"], "err", "fixable")]
)
def test_json_is_one_document_alone_on_its_stream(flags, stream, status, in_empty_folder, capsys):
    name = 'a\n"b.py'
    write(name, BEFORE + DECLINED.encode())
    assert run([*flags, "--output-format", "json", name, "missing.py"]) == 2
    document = json.loads(getattr(capsys.readouterr(), stream))
    assert [(f["path"], f["status"]) for f in document["findings"]] == [
        (name, status),
        (name, "declined"),
    ]
    assert [error["path"] for error in document["errors"]] == ["missing.py"]
    assert document["changed"] == [name]
