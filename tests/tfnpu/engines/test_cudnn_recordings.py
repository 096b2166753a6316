"""Outputs, states and all gradients against results that cuDNN itself computed."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tfnpu import npu_bidirectional_dynamic_rnn, npu_dynamic_rnn

from .. import harness

RECORDINGS = Path(__file__).parents[2] / "data" / "cudnn"


def in_cell_layout(recording, suffix, gradient=False):
    """PyTorch's four arrays, or their gradients, as the cell's six."""
    names = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
    w, r, bw, br = (recording["grad_" * gradient + name + suffix].T for name in names)
    gates = 2 * len(r)
    # The cell holds the sum of two gate biases, and a sum has the gradient of either part.
    gate_bias = bw[:gates] if gradient else bw[:gates] + br[:gates]
    gate_kernel = np.concatenate([w[:, :gates], r[:, :gates]])
    return [gate_kernel, gate_bias, w[:, gates:], r[:, gates:], bw[gates:], br[gates:]]


@pytest.mark.usefixtures("cudnn_kernels")
@pytest.mark.parametrize("engine", harness.ENGINES)
@pytest.mark.parametrize("name", ["single", "ragged", "stacked_bidirectional"])
def test_matches_cudnn(name, engine):
    recording = np.load(RECORDINGS / f"{name}.npz")
    suffixes = [key[len("weight_ih") :] for key in recording if key.startswith("weight_ih")]

    def make_model():
        weights = [in_cell_layout(recording, suffix) for suffix in suffixes]
        cells = [harness.built(harness.cell_with(six), depth=len(six[2])) for six in weights]

        def forward(x, h0):
            options = {"sequence_length": recording["lengths"], "engine": engine}
            if len(cells) == 1:
                x, state = npu_dynamic_rnn(cells[0], x, h0[0], **options)
                return x, state[None]
            states = []
            for i in range(0, len(cells), 2):
                x, *pair = npu_bidirectional_dynamic_rnn(
                    *cells[i : i + 2], x, h0[i], h0[i + 1], scope=f"layer{i}", **options
                )
                states += pair
            return x, tf.stack(states)

        def loss(results):
            y, hn = results
            return tf.reduce_sum(y * recording["dy"]) + tf.reduce_sum(hn * recording["dhn"])

        return lambda x, h0: harness.gradients_of(
            lambda: forward(x, h0), loss, [x, h0], lambda: [w for c in cells for w in c.weights]
        )

    arrays = [recording[key].astype(np.float32) for key in ("x", "h0")]
    expected = [recording[key] for key in ("y", "hn", "grad_x", "grad_h0")]
    expected += [in_cell_layout(recording, suffix, gradient=True) for suffix in suffixes]
    actual = harness.evaluate(harness.USUAL_MODE, make_model, arrays)
    harness.assert_close(actual, expected)
    errors = zip(tf.nest.flatten(actual), tf.nest.flatten(expected))
    assert max(np.abs(ours - theirs).max() for ours, theirs in errors) < 2e-5
