"""A fold never removes, adds or moves an op across a context that may affect ops."""

import pytest

from tests.migrate.checks import LOOP, TF, UNROLLED
from tests.migrate.rewriting import assert_becomes, block, function, rewritten

UNSTACK, CALL, STACK = UNROLLED.splitlines(keepends=True)
LISTED_INPUTS = "out, state = LOOP(IN(steps))\n"
LISTED_OUTPUTS = "out = OUT(out)\n"

HELPERS = """\
from tensorflow import control_dependencies as after, device as name_scope
from project import variable_scope
wait_for = tf.control_dependencies
@contextlib.contextmanager
def carrying(update):
    with tf.control_dependencies([update]):
        yield
"""
CONTEXTS = [
    "tf.control_dependencies([y])",
    "tf.compat.v1.control_dependencies([y])",
    "after([y])",
    "wait_for([y])",
    "tf.get_default_graph().control_dependencies([y])",
    "y.graph.control_dependencies([y])",
    "tf.device('/cpu:0')",
    "tf.colocate_with(y)",
    "tf.GradientTape() as tape",
    "carrying(y)",
    "y",
    "name_scope('/cpu:0')",
    "variable_scope('s')",
    "tf.name_scope('s'), tf.device('/cpu:0')",
]
HARMLESS = [
    "tf.name_scope('s')",
    "tf.variable_scope('s') as scope",
    "tf.compat.v1.variable_scope('s'), tf.keras.backend.name_scope('t')",
    "tf.contrib.slim.arg_scope([y])",
]
USES = [
    "return tf.stack(out)\n",
    "return out[-1]\n",
    "return tf.transpose(tf.stack(out), [1, 0, 2])\n",
    "return tf.reshape(tf.concat(out, 0), [-1, 4])\n",
    "return tf.concat([tf.expand_dims(o, 0) for o in out], 0)\n",
]


def assert_body_becomes(before, after, helpers=HELPERS):
    assert rewritten(TF + helpers + function(before)).endswith(function(after))


@pytest.mark.parametrize("context", [*CONTEXTS, "y.graph.gradient_override_map({'Pack': 'Mine'})"])
def test_a_stack_inside_a_context_stays(context):
    use = block(f"with {context}", USES[0])
    assert_body_becomes(UNSTACK + CALL + use, LOOP + LISTED_OUTPUTS + use)


@pytest.mark.parametrize("context", CONTEXTS)
def test_a_call_inside_a_context_keeps_both_lists(context):
    assert_body_becomes(
        UNSTACK + block(f"with {context}", CALL) + USES[0],
        UNSTACK + block(f"with {context}", LISTED_INPUTS, LISTED_OUTPUTS) + USES[0],
    )


@pytest.mark.parametrize("context", CONTEXTS)
def test_code_inside_one_context_folds(context):
    assert_body_becomes(block(f"with {context}", UNROLLED), block(f"with {context}", LOOP))


@pytest.mark.parametrize("use", USES)
def test_no_use_of_the_outputs_folds_across_a_context(use):
    use = block("with tf.control_dependencies([y])", use)
    assert_becomes(UNSTACK + CALL + use, LOOP + LISTED_OUTPUTS + use)


@pytest.mark.parametrize("context", HARMLESS)
def test_scopes_do_not_stop_a_fold(context):
    header = f"with {context}"
    assert_becomes(UNSTACK + block(header, CALL) + STACK, block(header, LOOP))
    assert_becomes(UNSTACK + CALL + block(header, USES[0]), LOOP + block(header, "return out"))


def test_two_blocks_that_read_alike_are_different_contexts():
    header = "with tf.control_dependencies([y.assign_add(1)])"
    assert_becomes(
        block(header, UNSTACK, CALL) + block(header, USES[0]),
        block(header, LOOP, LISTED_OUTPUTS) + block(header, USES[0]),
    )


def test_a_with_item_is_under_only_the_items_before_it():
    assert_becomes(UNSTACK + CALL + "with f(tf.stack(out)), y: pass", LOOP + "with f(out), y: pass")
    use = "with y, f(tf.stack(out)): pass"
    assert_becomes(UNSTACK + CALL + use, LOOP + LISTED_OUTPUTS + use)


def test_a_transpose_of_the_inputs_stays_outside_the_calls_context():
    transpose = "x = tf.transpose(x, [1, 0, 2])\n"
    assert_becomes(
        transpose + block("with y", UNSTACK, CALL, "return state"),
        transpose + block("with y", LOOP, "return state"),
    )


def test_a_transpose_of_the_outputs_stays_inside_its_context():
    transpose = block("with y", "return tf.transpose(out, [1, 0, 2])")
    assert_becomes(
        "out, _ = RNN(tf.unstack(x, axis=1))\n" + STACK + transpose,
        "out, _ = LOOP(IN(tf.unstack(x, axis=1)))\n" + transpose,
    )


SWITCHING_HELPERS = """\
def enter(context):
    context.__enter__()
def pin():
    enter(tf.device('/cpu:0'))
"""


@pytest.mark.parametrize(
    "switch",
    [
        "tf.device('/cpu:0').__enter__()\n",
        "y.__exit__(None, None, None)\n",
        "y.enter_context(tf.device('/cpu:0'))\n",
        "pin()\n",
        "yield\n",
    ],
)
def test_a_context_may_change_without_a_with_statement(switch):
    assert_body_becomes(
        UNSTACK + switch + CALL + switch + USES[0],
        UNSTACK + switch + LISTED_INPUTS + LISTED_OUTPUTS + switch + USES[0],
        SWITCHING_HELPERS,
    )
    assert_body_becomes(switch + UNROLLED + switch, switch + LOOP + switch, SWITCHING_HELPERS)


def test_closing_an_exit_stack_ends_its_contexts():
    enter, use = "y.enter_context(tf.device('/cpu:0'))\n", "y.close()\n" + USES[0]
    assert_becomes(enter + UNSTACK + CALL + use, enter + LOOP + LISTED_OUTPUTS + use)


def test_a_context_may_change_late_in_a_loop():
    use = block("for each in y", "f(tf.stack(out))\n", "each.__enter__()\n")
    assert_becomes(UNSTACK + CALL + use, LOOP + LISTED_OUTPUTS + use)


@pytest.mark.parametrize("header", ["with contextlib.ExitStack() as stack", "with stack"])
def test_a_context_may_change_through_its_variable(header):
    use = "project.pin(stack)\n" + USES[0]
    assert_becomes(block(header, UNSTACK, CALL, use), block(header, LOOP, LISTED_OUTPUTS, use))


@pytest.mark.parametrize(
    "helper",
    [
        "def join(v):\n    with tf.device('/cpu:0'):\n        return tf.stack(v)\n",
        "@on_cpu\ndef join(v):\n    return tf.stack(v)\n",
    ],
)
def test_a_helper_that_hides_a_context_keeps_its_list(helper):
    use = "return join(out)"
    assert_body_becomes(UNSTACK + CALL + use, LOOP + LISTED_OUTPUTS + use, helper)
