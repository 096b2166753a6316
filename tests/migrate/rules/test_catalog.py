from pathlib import Path

from tfnpu_migrate.cli.command import run
from tfnpu_migrate.rules import catalog

PAGES = Path(__file__).parents[3] / "docs" / "rules"


def test_the_pages_equal_the_docstrings():
    written = {page.name: page.read_text(encoding="utf-8") for page in PAGES.iterdir()}
    assert written == catalog.pages(), "run: python -m tfnpu_migrate.rules.catalog docs/rules"


def test_explain_prints_the_page(capsys):
    assert run(["--explain", "npu900"]) == 0
    assert capsys.readouterr().out == (PAGES / "NPU900.md").read_text(encoding="utf-8")


def test_every_rule_is_listed(capsys):
    assert run(["--list-rules"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == sorted(page.stem for page in PAGES.glob("NPU*"))
