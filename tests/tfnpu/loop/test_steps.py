import numpy as np
import pytest
import tensorflow as tf

from tfnpu.npu_rnn import stack_steps, unstack_steps

from .. import harness


def test_nested_steps_keep_their_structure_and_order():
    words, gaps = harness.random_arrays((5, 2, 3), (5, 2))

    def model(words, gaps):
        steps = unstack_steps({"word": words, "more": (gaps,)})
        assert isinstance(steps, list)
        return steps, stack_steps(reversed(steps))

    steps, stacked = harness.evaluate(harness.USUAL_MODE, lambda: model, [words, gaps])
    np.testing.assert_array_equal(steps[3]["more"][0], gaps[3])
    np.testing.assert_array_equal(stacked["word"], words[::-1])


def test_a_tensor_or_an_empty_list_is_not_a_list_of_steps():
    with pytest.raises(TypeError, match="one tensor"):
        stack_steps(tf.ones([2, 3, 4]))
    with pytest.raises(ValueError, match="empty"):
        stack_steps([])


def test_unstacking_needs_a_static_number_of_steps():
    with tf.Graph().as_default(), pytest.raises(ValueError, match="known when the graph is built"):
        unstack_steps(harness.v1.placeholder(tf.float32, [None, 2, 3]))


@pytest.mark.parametrize(("shape", "dtype"), [([2, 1], "float32"), ([2, 3], "int32")])
def test_unequal_steps_are_refused_with_the_way_out(shape, dtype):
    with pytest.raises(ValueError, match=r"one shape and dtype.*keep static_rnn"):
        stack_steps([tf.ones([2, 3]), tf.ones(shape, dtype)])
