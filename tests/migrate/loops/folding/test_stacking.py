import pytest

from tests.migrate.checks import LOOP, TF, UNROLLED, assert_rewrites
from tests.migrate.rewriting import rewritten


def with_unstack(call):
    return UNROLLED.replace("tf.unstack(x)", call)


@pytest.mark.parametrize(
    "call", ["tf.unstack(x, axis=0)", "tf.unstack(x, None, 0)", "tf.unstack(axis=0, value=x)"]
)
def test_axis_zero(call):
    assert_rewrites(with_unstack(call), LOOP)


@pytest.mark.parametrize(
    ("helper", "call"),
    [
        ("def cut(v): return tf.unstack(v)\n", "cut(x)"),
        ("def cut(v, axis=0):\n  'Doc.'\n  return tf.unstack(v, axis=axis)\n", "cut(x)"),
        ("def cut(axis, v):\n  return tf.unstack(v, axis=axis)\n", "cut(0, x)"),
        ("def cut(v, *, axis=1):\n  return tf.unstack(v, axis=axis)\n", "cut(x, axis=0)"),
    ],
)
def test_plain_wrappers(helper, call):
    assert_rewrites(helper + with_unstack(call), helper + LOOP)


@pytest.mark.parametrize(
    ("helper", "call"),
    [
        ("def cut(v): return tf.unstack(v)[:32]\n", "cut(x)"),
        ("def cut(v): return tf.unstack(v[:32])\n", "cut(x)"),
        ("def cut(v): return tf.unstack(x)\n", "cut(y)"),
        ("def cut(v=x): return tf.unstack(v)\n", "cut()"),
        ("def cut(v, axis=1): return tf.unstack(v, axis=axis)\n", "cut(x)"),
        ("def cut(v, axis=0): return tf.unstack(v, axis=1)\n", "cut(x, axis=0)"),
        ("def cut(v, unused): return tf.unstack(v)\n", "cut(x, effect())"),
        ("def cut(v):\n  v = v[:32]\n  return tf.unstack(v)\n", "cut(x)"),
        ("@logged\ndef cut(v): return tf.unstack(v)\n", "cut(x)"),
        ("def cut(v): return tf.unstack(v)\ncut = other\n", "cut(x)"),
    ],
)
def test_helpers_that_only_look_plain(helper, call):
    result = rewritten(TF + helper + with_unstack(call))
    assert f"steps = {call}\n" in result
    assert "stack_steps(steps)" in result
