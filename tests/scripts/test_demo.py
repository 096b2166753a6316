import subprocess
import sys
from types import SimpleNamespace

import pytest
import tensorflow as tf

from scripts.environments import ROOT
from tests.markers import independent_of_keras

pytestmark = [
    pytest.mark.skipif(sys.version_info < (3, 10), reason="the demo runs the codemod"),
    independent_of_keras,
]


def test_the_migrated_encoder_takes_a_fast_engine_and_agrees(tmp_path, monkeypatch):
    monkeypatch.delenv("TFNPU_ENGINE", raising=False)
    monkeypatch.setenv("TFNPU_DEVICE", "cpu")
    text = tmp_path / "text"
    text.write_text("one two three\ntwo\n")
    command = [sys.executable, "-m", "scripts.encoder_demo", text]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "device: cpu:0" in output
    assert "+        outputs, _ = npu_rnn.npu_dynamic_rnn(" in output
    assert "engine xla: " in output or "engine fused: " in output
    assert "The two versions agree" in output


@pytest.mark.parametrize(("loss", "weight"), [(1.1, 2.0), (1.0, 1.9), (1.0, float("nan"))])
def test_a_wrong_loss_or_weight_is_a_disagreement(loss, weight):
    from scripts.encoder_demo.comparison import TOLERANCE
    from scripts.encoder_demo.training import largest_difference

    def trained(loss, weight):
        encoder = SimpleNamespace(weights=[tf.constant([[0.0, weight]])])
        return SimpleNamespace(losses=[3.0, loss], encoder=encoder)

    assert not largest_difference(trained(1.0, 2.0), trained(loss, weight)) <= TOLERANCE
