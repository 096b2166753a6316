import subprocess
import sys


def test_runs_or_says_how_to_install_it_on_a_current_python(tmp_path):
    command = [sys.executable, "-m", "tfnpu_migrate", "."]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    if sys.version_info >= (3, 10):
        assert (result.returncode, result.stderr) == (0, "0 files rewritten, 0 unchanged.\n")
    else:
        assert result.returncode == 2
        assert "needs Python 3.10" in result.stderr
        assert "pip install --no-deps" in result.stderr
