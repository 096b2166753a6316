"""Runs scripts that pin a GPU, after --place-devices, on a CPU and on the stand-in adapters."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.migrate.execution import ROOT, run_codemod

DATA = ROOT / "tests" / "data"

# The placement lasts for the process, so each script gets one.
DRIVER = """
import json, runpy, sys
from tfnpu._src.devices import ascend

ascend.DEVICE_FOLDER = "dev"
losses = runpy.run_path(sys.argv[1], run_name="__main__")["losses"]
calls = getattr(sys.modules.get("ascend_host"), "calls", [])
print(json.dumps([float(losses[0]), float(losses[-1]), calls]))
"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("placed") / "scripts"
    shutil.copytree(DATA / "pinned", folder)
    result = run_codemod("--place-devices", folder)
    assert result.returncode == 0, result.stdout + result.stderr
    return folder


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize("name", ["session", "fit", "estimator", "eager", "eager_fit"])
def test_trains(name, device, scripts, tmp_path):
    from tfnpu._src import compat

    is_eager = name.startswith("eager")
    if is_eager == compat.TENSORFLOW_1:
        pytest.skip("the script is for the other major version of TensorFlow")
    environment = {**os.environ, "TFNPU_DEVICE": "", "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("ASCEND_DEVICE_ID", None)
    (tmp_path / "dev").mkdir()
    if device == "npu":
        environment["PYTHONPATH"] = str(DATA / "stand_ins")
        for node in ("davinci_manager", "davinci0"):
            (tmp_path / "dev" / node).touch()

    command = [sys.executable, "-c", DRIVER, str(scripts / f"{name}.py")]
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    first_loss, last_loss, calls = json.loads(result.stdout.splitlines()[-1])
    assert last_loss < first_loss
    if device == "cpu":
        assert calls == []
    else:
        assert calls[-1] == ("default 0" if is_eager else "session on 0")
