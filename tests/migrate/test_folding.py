"""Which lists may be folded away; this is also the test of the flow analysis."""

from textwrap import indent

import pytest

from tests.migrate.checks import LOOP, UNROLLED, assert_declines, assert_rewrites

UNSTACK, CALL, STACK = UNROLLED.splitlines(keepends=True)
LOOP_OVER_STEPS = LOOP.replace("=x", "=steps")


def block(header, *lines):
    return f"{header}:\n" + indent("".join(lines), "    ")


REWRITES = {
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
    "call in a with block": (
        UNSTACK + block("with scope", CALL) + "y = tf.stack(out)\n",
        "steps = x\n" + block("with scope", LOOP_OVER_STEPS) + "y = out\n",
    ),
    "source rebound": (
        UNSTACK + "x = gate(x)\n" + CALL + STACK,
        "steps = x\nx = gate(x)\n" + LOOP_OVER_STEPS,
    ),
    "source rebound by a function": (
        "def f():\n    global x\n    x = 0\n" + UNROLLED,
        "def f():\n    global x\n    x = 0\nsteps = x\n" + LOOP_OVER_STEPS,
    ),
    "source with effects stays in its place": (
        UNROLLED.replace("(x)", "(dense(x))"),
        "steps = dense(x)\n" + LOOP_OVER_STEPS,
    ),
    "attribute that a statement could set": (
        "steps = tf.unstack(self.x)\nself.advance()\n" + CALL + STACK,
        "steps = self.x\nself.advance()\n" + LOOP_OVER_STEPS,
    ),
    "attribute that an argument could set": (
        UNROLLED.replace("(x)", "(self.x)").replace("cell", "self.cell()"),
        "steps = self.x\n" + LOOP_OVER_STEPS.replace("cell", "self.cell()"),
    ),
    "one call feeding the next": (
        UNSTACK + CALL + CALL.replace("steps", "tf.unstack(tf.stack(out))") + STACK,
        LOOP + LOOP.replace("=x", "=out"),
    ),
}

INPUTS_UNKNOWN = "not sure to come straight from an unstack"
INPUTS_SHARED = "`steps` may be used elsewhere"
OUTPUTS_UNKNOWN = "not every use of the list `out`"

DECLINES = {
    "inputs are a parameter": (block("def f(steps)", CALL, STACK), INPUTS_UNKNOWN),
    "inputs from an outer scope": (UNSTACK + block("def f()", CALL, STACK), INPUTS_UNKNOWN),
    "inputs set in one branch": (block("if flag", UNSTACK) + CALL + STACK, INPUTS_UNKNOWN),
    "inputs extended": (UNSTACK + "steps += [end]\n" + CALL + STACK, INPUTS_UNKNOWN),
    "inputs rebound by the last turn": (
        UNSTACK + block("while more()", CALL, STACK, "steps = other\n"),
        INPUTS_UNKNOWN,
    ),
    "inputs rebound by an import": (
        UNSTACK + "from m import steps\n" + CALL + STACK,
        INPUTS_UNKNOWN,
    ),
    "inputs rebound by a def": (UNSTACK + "def steps(): pass\n" + CALL + STACK, INPUTS_UNKNOWN),
    "inputs rebound by a for": (UNSTACK + block("for steps in a", CALL, STACK), INPUTS_UNKNOWN),
    "inputs under two names": ("kept = " + UNROLLED, INPUTS_UNKNOWN),
    "inputs mutated": (UNSTACK + "steps.reverse()\n" + CALL + STACK, INPUTS_SHARED),
    "inputs used later": (UNROLLED + "n = len(steps)\n", INPUTS_SHARED),
    "inputs in an f-string": (UNROLLED + "print(f'{steps}')\n", INPUTS_SHARED),
    "inputs deleted": (UNROLLED + "del steps\n", INPUTS_SHARED),
    "inputs captured": ("first = lambda: steps[0]\n" + UNROLLED, INPUTS_SHARED),
    "inputs in a comprehension": (UNROLLED + "[steps[t] for t in ts]\n", INPUTS_SHARED),
    "inputs used on the next turn": (block("while more()", "f(steps)\n", UNROLLED), INPUTS_SHARED),
    "inputs global": (block("def f()", "global steps\n", UNROLLED), INPUTS_UNKNOWN),
    "inputs a class attribute": (block("class Model", UNROLLED), INPUTS_SHARED),
    "inputs in locals()": (block("def f()", UNROLLED, "return locals()\n"), INPUTS_SHARED),
    "source is a list": ("x = [a, b]\n" + UNROLLED, "unstacks a list"),
    "outputs indexed": (UNSTACK + CALL + "last = out[-1]\n" + STACK, "line 4 uses `out` as a list"),
    "outputs listed again": (UNSTACK + CALL + "y = tf.stack([out])\n", "as a list"),
    "outputs extended": (UNSTACK + CALL + "out += [end]\n" + STACK, OUTPUTS_UNKNOWN),
    "outputs unused": (UNSTACK + CALL, "never stacked"),
    "outputs stacked in one branch": (
        UNSTACK + CALL + block("if flag", STACK) + "use(out)\n",
        OUTPUTS_UNKNOWN,
    ),
    "outputs escape by break": (
        block("while more()", UNSTACK, CALL, "if done: break\n", STACK) + "use(out)\n",
        OUTPUTS_UNKNOWN,
    ),
    "outputs escape by an exception": (
        block("try", UNSTACK, CALL, "check()\n", STACK) + block("except Error", "use(out)\n"),
        OUTPUTS_UNKNOWN,
    ),
    "outputs stored on an object": (UNROLLED.replace("out", "self.out"), "not unpacked"),
    "outputs starred": (UNROLLED.replace("out,", "*out,"), "not unpacked"),
    "result returned": (block("def f()", UNSTACK, "return ", CALL[13:]), "not unpacked"),
}


@pytest.mark.parametrize("case", REWRITES)
def test_folds(case):
    assert_rewrites(*REWRITES[case])


@pytest.mark.parametrize("case", DECLINES)
def test_declines(case):
    assert_declines(*DECLINES[case])
