import subprocess
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from tfnpu._src.commands.cli import main


@pytest.fixture
def project(tmp_path, monkeypatch, capfd):
    """An empty working directory, and ways to fill and verify it."""
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)

    def write(name, text):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(textwrap.dedent(text))

    def commit():
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        for words in (["init", "-q"], ["add", "."], ["commit", "-q", "-m", "Before"]):
            subprocess.run([*git, *words], check=True)

    def verify(original, *words):
        code = main(["verify", "--against", original, *words])
        printed = capfd.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    def files():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    return SimpleNamespace(write=write, commit=commit, verify=verify, files=files)
