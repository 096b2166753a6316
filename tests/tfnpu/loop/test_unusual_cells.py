"""States and outputs that `static_rnn` takes and a plain `tf.while_loop` does not."""

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu import npu_rnn

from .. import harness
from ..harness import v1

pytestmark = independent_of_keras

X, START = harness.random_arrays((4, 2, 3), (2, 3))


class Cell:
    state_size = output_size = 3

    def zero_state(self, batch_size, dtype):
        raise AssertionError("Each call has an initial state.")

    def __init__(self, step):
        self._step = step

    def __call__(self, inputs, state):
        return self._step(inputs, *state)


def clockwork(x, h, t):
    h = tf.tanh(h + x) if t % 2 == 0 else h
    return h, (h, t + 1)


def with_last_input(x, h, last):
    h = tf.tanh(h + (x if last is None else x * last))
    return h, (h, x)


def with_growing_memory(x, h, memory):
    h = tf.tanh(h + x + tf.reduce_mean(memory, 1, keepdims=True))
    return h, (h, tf.concat([memory, h], 1))


def with_cost(x, h, scale):
    h = tf.tanh(x + h * scale)
    return (h, tf.reduce_sum(h)), (h, scale)


@pytest.mark.parametrize("engine", ["auto", "loop"])
@pytest.mark.parametrize(
    ("step", "second"),
    [
        (clockwork, lambda: 0),
        (with_last_input, lambda: None),
        (with_growing_memory, lambda: tf.constant(START)),
        (with_cost, lambda: tf.constant(0.5)),
        (with_cost, lambda: START.astype(np.float64)),
    ],
)
def test_agrees_with_static_rnn(step, second, engine):
    with tf.Graph().as_default(), v1.Session() as session:
        steps, start = tf.unstack(X), (tf.constant(START), second())
        expected, (last, _) = v1.nn.static_rnn(Cell(step), steps, start)
        outputs, (state, _) = npu_rnn.npu_dynamic_rnn(Cell(step), X, start, engine=engine)
        results = [npu_rnn.unstack_steps(outputs), state], [expected, last]
        harness.assert_close(*session.run(results))


def test_none_in_the_state_with_lengths_names_the_way_out():
    with pytest.raises(ValueError, match=r"holds None.*Put zeros"):
        npu_rnn.npu_dynamic_rnn(Cell(with_last_input), X, (START, None), sequence_length=[1, 2])


def test_the_programs_own_ops_keep_their_names():
    with tf.Graph().as_default():
        steps = npu_rnn.stack_steps([v1.placeholder(tf.float32, [None, 3])] * 4)
        lengths = v1.placeholder(tf.int64, [None])
        cell = Cell(with_last_input)
        outputs, _ = npu_rnn.npu_dynamic_rnn(cell, steps, (START, START), sequence_length=lengths)
        y = tf.stack(npu_rnn.unstack_steps(outputs))
        assert [y.name, tf.reshape(y, [-1]).name] == ["stack:0", "Reshape:0"]


def test_a_float32_array_reaches_the_cell_as_a_tensor_whatever_the_inputs_are():
    def step(x, h):
        assert tf.is_tensor(h)
        return x, (h,)

    with tf.Graph().as_default():
        npu_rnn.npu_dynamic_rnn(Cell(step), X.astype(np.float64), (START,))
