from pathlib import Path

from tfnpu_migrate import catalog
from tfnpu_migrate.cli import run

PAGES = Path(__file__).parents[2] / "docs" / "rules"


def test_the_pages_equal_the_docstrings():
    written = {page.name: page.read_text(encoding="utf-8") for page in PAGES.iterdir()}
    assert written == catalog.pages(), "run: python -m tfnpu_migrate.catalog docs/rules"


def test_explain_prints_the_page(capsys):
    assert run(["--explain", "npu900"]) == 0
    assert capsys.readouterr().out == (PAGES / "NPU900.md").read_text(encoding="utf-8")


def test_every_rule_is_listed(capsys):
    assert run(["--list-rules"]) == 0
    listed = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert listed == sorted(page.stem for page in PAGES.glob("NPU*"))
