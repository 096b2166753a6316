"""Which lists are folded away and which are kept; this is also the test of the flow analysis."""

import pytest

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED, assert_rewrites
from tests.migrate.rewriting import assert_becomes, block, function, rewritten
from tfnpu_migrate.base.findings import apply_edits
from tfnpu_migrate.pipeline.core import migrate

UNSTACK, CALL, STACK = UNROLLED.splitlines(keepends=True)
LOOP_OVER_STEPS = LOOP.replace("=x", "=steps")
BATCH_MAJOR = "LOOP(inputs=x, time_major=False)"


FOLDS = {
    "inline unstack": (CALL.replace("steps", "tf.unstack(x)") + STACK, LOOP),
    "one name throughout, in a loop": (
        block("for cell in cells", UNROLLED.replace("steps", "x").replace("out", "x")) + "use(x)\n",
        block("for cell in cells", LOOP.replace("out", "x")) + "use(x)\n",
    ),
    "names reused by a second call": (UNROLLED * 2, LOOP * 2),
    "names reused in another function": (
        UNROLLED + "def f(steps, out): return steps + out\n",
        LOOP + "def f(steps, out): return steps + out\n",
    ),
    "both branches, used afterwards": (
        block("if flag", UNROLLED) + block("else", UNROLLED) + "use(out)\n",
        block("if flag", LOOP) + block("else", LOOP) + "use(out)\n",
    ),
    "stacked twice under other names": (
        UNSTACK + CALL + "y = f(tf.stack(out), tf.stack(out))\n",
        LOOP + "y = f(out, out)\n",
    ),
    "source rebound": (
        UNSTACK + "x = tf.tanh(x)\n" + CALL + STACK,
        "steps = x\nx = tf.tanh(x)\n" + LOOP_OVER_STEPS,
    ),
    "source rebound by a function": (
        "def f():\n    nonlocal x\n    x = 0\n" + UNROLLED,
        "def f():\n    nonlocal x\n    x = 0\nsteps = x\n" + LOOP_OVER_STEPS,
    ),
    "source with effects stays in its place": (
        UNROLLED.replace("(x)", "(dense(x))"),
        "steps = dense(x)\n" + LOOP_OVER_STEPS,
    ),
    "attribute that a statement could set": (
        "self.x = tf.tanh(x)\nsteps = tf.unstack(self.x)\nself.advance()\n" + CALL + STACK,
        "self.x = tf.tanh(x)\nsteps = self.x\nself.advance()\n" + LOOP_OVER_STEPS,
    ),
    "attribute that an argument could set": (
        "self.x = tf.tanh(x)\n"
        + UNROLLED.replace("(x)", "(self.x)").replace("cell", "self.cell()"),
        "self.x = tf.tanh(x)\nsteps = self.x\n" + LOOP_OVER_STEPS.replace("cell", "self.cell()"),
    ),
    "one call feeding the next": (
        UNSTACK + CALL + CALL.replace("steps", "tf.unstack(tf.stack(out))") + STACK,
        LOOP + LOOP.replace("=x", "=out"),
    ),
    "axis 1": (
        "out, _ = RNN(tf.unstack(x, axis=1))\nreturn tf.stack(out, 1), out[-1], out[0]",
        f"out, _ = {BATCH_MAJOR}\nreturn out, out[:, -1], out[:, 0]",
    ),
    "axis 1 in, a list out": (
        "out, _ = RNN(tf.unstack(x, axis=1))\nreturn out",
        f"out, _ = {BATCH_MAJOR}\nout = tf.unstack(out, axis=1)\nreturn out",
    ),
    "axis 1 in, axis 0 out": (
        "out, _ = RNN(tf.unstack(x, axis=1))\nreturn tf.stack(out)",
        "out, _ = LOOP(IN(tf.unstack(x, axis=1)))\nreturn out",
    ),
    "transposes on lines of their own": (
        "x = tf.transpose(x, [1, 0, 2])\nx = tf.unstack(x)\nout, _ = RNN(x)\n"
        "out = tf.stack(out)\nout = tf.transpose(out, [1, 0, 2])\nreturn out",
        f"out, _ = {BATCH_MAJOR}\nreturn out",
    ),
    "a transpose that the outputs need": (
        "out, _ = RNN(tf.unstack(tf.transpose(x, [1, 0, 2])))\nreturn tf.stack(out)",
        "out, _ = LOOP(inputs=tf.transpose(x, [1, 0, 2]))\nreturn out",
    ),
    "a transpose of other axes": (
        "out, _ = RNN(tf.unstack(tf.transpose(x, [1, 0, 3, 2])))\nreturn out[-1]",
        "out, _ = LOOP(inputs=tf.transpose(x, [1, 0, 3, 2]))\nreturn out[-1]",
    ),
    "a permutation that is changed": (
        "p = [1, 0, 2]\np.reverse()\nreturn RNN(tf.unstack(tf.transpose(x, p)))[1]",
        "p = [1, 0, 2]\np.reverse()\nreturn LOOP(inputs=tf.transpose(x, p))[1]",
    ),
    "a transpose between two calls goes once": (
        "a, _ = RNN(tf.unstack(x, axis=1))\n"
        "return RNN(tf.unstack(tf.transpose(tf.stack(a), [1, 0, 2])))[1]",
        f"a, _ = {BATCH_MAJOR}\nreturn LOOP(inputs=a)[1]",
    ),
    "a count that nothing needs": (
        "out, _ = RNN(tf.unstack(x, n, 1))\nreturn out[-1]",
        f"out, _ = {BATCH_MAJOR}\nreturn out[:, -1]",
    ),
    "a count that gives the result its shape": (
        "out, _ = RNN(tf.unstack(x, n))\nreturn tf.stack(out)",
        "out, _ = LOOP(IN(tf.unstack(x, n)))\nreturn out",
    ),
    "a count that the placeholder has": (
        "x = tf.placeholder(t, [7, None, 3])\nout, _ = RNN(tf.unstack(x, 7))\nreturn tf.stack(out)",
        "x = tf.placeholder(t, [7, None, 3])\nout, _ = LOOP(inputs=x)\nreturn out",
    ),
    "split and squeezed": (
        "steps = [tf.squeeze(p, [1]) for p in tf.split(x, n, 1)]\nreturn RNN(steps)[1]",
        f"return {BATCH_MAJOR}[1]",
    ),
    "expanded and concatenated": (
        "out, _ = RNN(tf.unstack(x, axis=1))\n"
        "return tf.concat([tf.expand_dims(o, 1) for o in out], 1), "
        "tf.concat([o[:, None] for o in out], axis=1)",
        f"out, _ = {BATCH_MAJOR}\nreturn out, out",
    ),
    "concatenated for a reshape": (
        "out, _ = RNN(tf.unstack(x, axis=1))\nreturn tf.reshape(tf.concat(out, 1), [-1, 4])",
        f"out, _ = {BATCH_MAJOR}\nreturn tf.reshape(out, [-1, 4])",
    ),
}

KEPT_INPUTS = {
    "a parameter": block("def f(steps)", CALL, STACK),
    "from an outer scope": UNSTACK + block("def f()", CALL, STACK),
    "set in one branch": block("if flag", UNSTACK) + CALL + STACK,
    "made under a control dependency": block("with after", UNSTACK) + CALL + STACK,
    "extended": UNSTACK + "steps += [end]\n" + CALL + STACK,
    "rebound by the last turn": UNSTACK + block("while more()", CALL, STACK, "steps = other\n"),
    "rebound by an import": UNSTACK + "from m import steps\n" + CALL + STACK,
    "rebound by a def": UNSTACK + "def steps(): pass\n" + CALL + STACK,
    "rebound by a for": UNSTACK + block("for steps in a", CALL, STACK),
    "under two names": "kept = " + UNROLLED,
    "mutated": UNSTACK + "steps.reverse()\n" + CALL + STACK,
    "used later": UNROLLED + "n = len(steps)\n",
    "in an f-string": UNROLLED + "print(f'{steps}')\n",
    "deleted": UNROLLED + "del steps\n",
    "captured": "first = lambda: steps[0]\n" + UNROLLED,
    "in a comprehension": UNROLLED + "[steps[t] for t in ts]\n",
    "used on the next turn": block("while more()", "f(steps)\n", UNROLLED),
    "global": block("def f()", "global steps\n", UNROLLED),
    "a class attribute": block("class Model", UNROLLED),
    "in locals()": UNROLLED + "return locals()\n",
    "unstacked from an array that changes": UNSTACK + "x[0] = 0\n" + CALL,
    "unstacked from a list": "x = [a, b]\n" + UNROLLED,
    "unstacked from an argument that is a list": block("def f(x)", UNROLLED) + "f([a, b])\n",
    "unstacked from outputs": "x, _ = RNN(y)\n" + UNROLLED,
    "unstacked on a negative axis": UNROLLED.replace("(x)", "(x, axis=-2)"),
    "unstacked with a name": UNROLLED.replace("(x)", "(x, name='steps')"),
    "counted by a call": UNSTACK.replace("(x)", "(x, count())") + CALL,
}

KEPT_OUTPUTS = {
    "sliced": CALL + "return out[-2:]",
    "indexed by a name": CALL + "return out[t]",
    "indexed by a tuple": CALL + "return out[0,]",
    "assigned to": CALL + "out[-1] = y",
    "added to in place": CALL + "out[-1] += y",
    "listed again": CALL + "y = tf.stack([out])",
    "concatenated": CALL + "return tf.concat(out, 0)",
    "stacked with a name": CALL + "return tf.stack(out, name='memory')",
    "stacked on a negative axis": CALL + "return tf.stack(out, -3)",
    "extended": CALL + "out += [end]\n" + STACK,
    "stacked in one branch": CALL + block("if flag", STACK) + "use(out)",
    "stacked by a block's only line": CALL + block("with tf.name_scope('s')", STACK),
    "escaping by break": block("while more()", CALL, "if done: break\n", STACK) + "use(out)",
    "escaping by an exception": block("try", CALL, "check()\n", STACK)
    + block("except E", "f(out)"),
    "indexed, of an unknown cell": "cell = y\n" + CALL + "return out[-1]",
    "indexed, of a list with an unknown cell": (
        "cells = []\ncells.append(y)\ncell = tf.nn.rnn_cell.MultiRNNCell(cells)\n"
        f"{CALL}return out[-1]"
    ),
}

POSITIONS = {
    "state only": ("_, state = RNN(x)", "_, state = LOOP(IN(x))"),
    "selected": ("return RNN(x)[0]", "return OUT(LOOP(IN(x))[0])"),
    "last selected": ("return RNN(x)[0][-1]", "return LOOP(IN(x))[0][-1]"),
    "returned": ("return RNN(x)", "outputs, state = LOOP(IN(x))\nreturn OUT(outputs), state"),
    "returned beside the same names": (
        "state = y\nreturn RNN(x)",
        "state = y\noutputs, rnn_state = LOOP(IN(x))\nreturn OUT(outputs), rnn_state",
    ),
    "kept whole": ("pair = RNN(x)", "pair = LOOP(IN(x))\npair = OUT(pair[0]), pair[1]"),
    "stored": ("y.out, y.state = RNN(x)", "outputs, y.state = LOOP(IN(x))\ny.out = OUT(outputs)"),
    "state unpacked": (
        "out, (c, h) = RNN(x)  # note\nreturn out",
        "out, (c, h) = LOOP(IN(x))  # note\nout = OUT(out)\nreturn out",
    ),
    "passed on": ("f(RNN(x))", "f((lambda outputs, state: (OUT(outputs), state))(*LOOP(IN(x))))"),
    "nested": ("return RNN(RNN(x)[0])[1]", "return LOOP(IN(OUT(LOOP(IN(x))[0])))[1]"),
    "shared inputs": (
        "steps = tf.unstack(x)\nreturn RNN(steps)[1], RNN(steps)[1]",
        "steps = tf.unstack(x)\nreturn LOOP(IN(steps))[1], LOOP(IN(steps))[1]",
    ),
}


@pytest.mark.parametrize("case", FOLDS)
def test_folds(case):
    assert_becomes(*FOLDS[case])


@pytest.mark.parametrize("case", KEPT_INPUTS)
def test_inputs_stay_a_list(case):
    before = function(KEPT_INPUTS[case])
    after = rewritten(TF + before)
    assert "npu_rnn.stack_steps(steps)" in after
    assert after.count("tf.unstack(") == before.count("tf.unstack(")


@pytest.mark.parametrize("source", ["y", "np.ones(y)", "tf.keras.utils.to_categorical(y)"])
@pytest.mark.parametrize(
    "change", ["x *= 2", "alias = x\nalias[0] = 0", "x.sort()", "shuffle(x)", "tf.assign(x, y)"]
)
def test_an_array_that_may_change_is_still_copied_first(source, change):
    assert UNSTACK in rewritten(TF + function(f"x = {source}\n{UNSTACK}{change}\n{CALL}{STACK}"))


def test_a_stack_that_is_fed_stays_apart_from_the_lists_other_uses():
    after = "all = tf.stack(out)\nreturn session.run(out[-1], {all: y})"
    assert "all = tf.stack(out)" in rewritten(TF + function(UNSTACK + CALL + after))


@pytest.mark.parametrize("case", KEPT_OUTPUTS)
def test_outputs_stay_a_list(case):
    after = rewritten(TF + function(KEPT_OUTPUTS[case]))
    restored = [line for line in after.splitlines(True) if "unstack_steps" in line]
    assert [line.strip() for line in restored] == ["out = npu_rnn.unstack_steps(out)"]
    expected = function(KEPT_OUTPUTS[case].replace(CALL, "out, state = LOOP(IN(steps))\n"))
    assert after.replace(restored[0], "") == TF + OURS + expected


@pytest.mark.parametrize("case", POSITIONS)
def test_any_position(case):
    assert_becomes(*POSITIONS[case])


def test_cells_appended_to_a_list_are_known():
    cells = "cells = []\ncells.append(cell)\ncell = tf.nn.rnn_cell.MultiRNNCell(cells)\n"
    assert_becomes(cells + "RNN(x)[0][-1]", cells + "LOOP(IN(x))[0][-1]")


def test_a_modules_list_of_outputs_stays_a_list_for_its_importers():
    assert_rewrites(UNSTACK + CALL, LOOP + "out = npu_rnn.unstack_steps(out)\n")


def test_each_fix_stands_alone():
    text = TF + function(FOLDS["a transpose between two calls goes once"][0])
    first, second = migrate(text).findings
    assert "tf.nn.static_rnn(cell, tf.unstack(a))" in apply_edits(text, first.fix)
    assert "inputs=tf.transpose(tf.stack(a), [1, 0, 2])" in apply_edits(text, second.fix)


@pytest.mark.parametrize(
    ("cells", "kept"),
    [
        ([UNSTACK, CALL + STACK], UNSTACK),
        ([UNSTACK + CALL, STACK], STACK),
        (["steps[0]\n", UNROLLED], UNSTACK),
        (["len(out)\n", UNROLLED], STACK),
    ],
)
def test_a_list_that_another_cell_uses_is_kept(cells, kept):
    text = TF + "".join(cells)
    migration = migrate(text, cell_starts=(0, len(TF), len(TF + cells[0])))
    assert "static_rnn" not in migration.text
    assert kept in migration.text


def test_a_stack_with_a_gradient_stays_apart_from_the_lists_other_uses():
    after = "all = tf.stack(out)\nreturn tf.gradients(out[-1] + all, all)"
    assert_becomes(
        "out, _ = RNN(tf.unstack(x))\n" + after, "out, _ = LOOP(inputs=x)\nout = OUT(out)\n" + after
    )
