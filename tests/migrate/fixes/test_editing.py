"""Everything outside the rewrite survives, and so do the comments inside it."""

from textwrap import indent

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_rewrites
from tests.migrate.rewriting import assert_becomes
from tfnpu_migrate.pipeline.core import migrate


def test_comments_on_removed_statements():
    assert_rewrites(
        """\
        if flag:
          # above
          steps = tf.unstack(  # inside
              x, axis=0)  # after
          out, state = tf.nn.static_rnn(cell, steps)
          out = tf.stack(out)  # last
        """,
        """\
        if flag:
          # above
          # inside
          # after
          out, state = npu_rnn.npu_dynamic_rnn(cell, inputs=x)
          # last
        """,
    )


def test_an_unwrapped_operand_keeps_its_comments_and_still_parses():
    assert_rewrites(
        """\
        steps = tf.unstack(  # time first
            x  # signal
            + noise)  # after
        out, state = tf.nn.static_rnn(cell, steps)
        out = tf.stack(out)
        """,
        """\
        # time first
        steps = (x  # signal
            + noise)  # after
        out, state = npu_rnn.npu_dynamic_rnn(cell, inputs=steps)
        """,
    )


def test_a_new_argument_follows_the_layout_of_the_others():
    assert_becomes(
        """\
        _, state = tf.nn.static_rnn(
            cell,
            tf.unstack(x, axis=1),  # words
        )
        """,
        """\
        _, state = npu_rnn.npu_dynamic_rnn(
            cell,
            inputs=x,  # words
            time_major=False,
        )
        """,
    )


def test_aligned_arguments_stay_aligned():
    assert_becomes(
        """\
        _, state = RNN(x,
                                    dtype=t)
        """,
        """\
        _, state = LOOP(IN(x),
                                           dtype=t)
        """,
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ends_in_newline", [True, False])
def test_line_ends(newline, ends_in_newline):
    def laid_out(text):
        return (text if ends_in_newline else text.rstrip()).replace("\n", newline)

    assert migrate(laid_out(TF + UNROLLED)).text == laid_out(TF + OURS + LOOP)


@pytest.mark.parametrize(
    "neighbour",
    [
        "try:\n    pass\nexcept A :\n    pass\n",
        "try:\n    pass\nexcept A \\\n  :\n    pass\n",
        "\f\na = 1\n\fb = 2\n",
        "a = '猫\U0001f408\u2028\x85'  # \x1c é\n",
        "a = 1\r\nb = '''\r\n'''\n",
        "a = (\n\n  1 ,  # one\n\t)  \n   \n",
    ],
)
def test_odd_layout_around_the_rewrite(neighbour):
    def module(code):
        return neighbour + "def f():\n" + indent(code, "\t") + neighbour

    assert_rewrites(module(UNROLLED), module(LOOP))
