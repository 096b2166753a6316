import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from scripts.environments import ROOT
from tfnpu._src.engines.native import library

pytestmark = pytest.mark.skipif(
    sys.version_info < (3, 10) or not os.environ.get("TF_USE_LEGACY_KERAS"),
    reason="the demo runs the codemod and TensorFlow 1's cells",
)

# Few steps, because building static_rnn's graph takes most of the demo's time.
SHORT_DEMO = """
import runpy
from scripts.encoder_demo import corpus
corpus.STEPS = 4
runpy.run_module("scripts.encoder_demo", run_name="__main__")
"""


def test_the_migrated_model_takes_fast_engines_and_agrees(tmp_path, monkeypatch):
    monkeypatch.delenv("TFNPU_ENGINE", raising=False)
    monkeypatch.setenv("TFNPU_DEVICE", "cpu")
    text = tmp_path / "text"
    text.write_text("one two three\ntwo\n")
    command = [sys.executable, "-c", SHORT_DEMO, text]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "device: cpu:0" in output
    assert "+        outputs, self.final_state = npu_rnn.npu_dynamic_rnn(" in output
    assert "engine xla: " in output or "engine fused: " in output
    assert ("engine native: " in output) == isinstance(library.LOADED, library.Kernel)
    assert "The versions agree" in output
    assert "speed-up" in output


@pytest.mark.parametrize(("loss", "weight"), [(1.1, 2.0), (1.0, 1.9), (1.0, float("nan"))])
def test_a_wrong_loss_or_weight_is_a_disagreement(loss, weight):
    from scripts.encoder_demo.comparison import TOLERANCE
    from scripts.encoder_demo.training import largest_difference

    def trained(loss, weight):
        weights = {"bias": np.zeros(2), "kernel": np.array([[0.0, weight]])}
        return SimpleNamespace(losses=[3.0, loss], weights=lambda: weights)

    assert not largest_difference(trained(1.0, 2.0), trained(loss, weight)) <= TOLERANCE
