"""Writes small `static_rnn` programs from the forms that public code uses."""

import itertools
import random
import textwrap
from typing import NamedTuple, Sequence

# Each gives (imports, prefix of the two functions).
IMPORTS = [
    ("import tensorflow as tf", "tf.nn."),
    ("import tensorflow as tf", "tf.contrib.rnn."),
    ("import tensorflow as tf", "tf.compat.v1.nn."),
    ("import tensorflow.compat.v1 as tf", "tf.nn."),
    ("import tensorflow as tf\nfrom tensorflow.contrib import rnn", "rnn."),
    ("import tensorflow as tf\nfrom tensorflow.python.ops import rnn as ops", "ops."),
    ("import tensorflow as tf\nnetworks = tf.nn\nnpu_rnn = 'taken'", "networks."),
    (
        "import tensorflow as tf\n"
        "from tensorflow.contrib.rnn import static_bidirectional_rnn, static_rnn",
        "",
    ),
]

# Each gives (statements, the expression for the steps), from x [B, T, I] and xt [T, B, I].
INPUTS = [
    ("", "tf.unstack(xt)"),
    ("", "tf.unstack(x, axis=1)"),
    ("", "tf.unstack(x, axis=-2)"),
    ("", "tf.unstack(x, T, 1)"),
    ("", "tf.unstack(tf.transpose(x, [1, 0, 2]))"),
    ("", "tf.unstack(tf.transpose(xt, perm=[1, 0, 2]), axis=1)"),
    ("", "tf.unstack(tf.transpose(x, [0, 2, 1]), axis=2)"),
    ("", "tf.unstack(tf.concat([xt, -xt], 0))[1:T + 1]"),
    ("", "[x[:, t] for t in range(T)]"),
    ("", "[x[:, t, :] for t in reversed(range(T))]"),
    ("", "[tf.squeeze(piece, [1]) for piece in tf.split(x, T, 1)]"),
    ("", "[tf.squeeze(piece, axis=0) for piece in tf.split(xt, T)]"),
    ("", "[tf.tanh(step) for step in tf.unstack(xt)]"),
    ("", "(xt[0], xt[2], xt[1])"),
    ("x = tf.unstack(x, T, 1)", "x"),
    ("x = tf.transpose(x, [1, 0, 2])\nx = tf.unstack(x, num=T)", "x"),
    ("x = tf.transpose(x, [1, 0, 2])\nx = tf.reshape(x, [-1, I])\nx = tf.split(x, T, 0)", "x"),
    ("steps = tf.split(tf.reshape(x, [B, -1]), T, 1)", "steps"),
    ("steps = tf.unstack(xt, axis=0)\nxt = xt * 2\nextra.append(xt)", "steps"),
    ("steps = tf.unstack(x, axis=1)\nextra.append(steps[1] * len(steps))", "steps"),
    ("steps = tf.unstack(xt)\nsteps.reverse()", "steps"),
    ("steps = tf.unstack(xt)\nif B > 1:\n    steps = tf.unstack(-x, axis=1)", "steps"),
    ("steps = tf.unstack([xt[1], xt[0], xt[2]])", "steps"),
    ("steps = tf.unstack(tf.placeholder_with_default(x, [B, None, I]), T, 1)", "steps"),
    ("steps = tf.unstack(tf.placeholder_with_default(xt, [T, None, I]))", "steps"),
    ("steps = cut(xt, axis=0)", "steps"),
]

# Each sets `y` from `out`.
USES = [
    "y = out[-1]",
    "y = out[0] - out[-2]",
    "y = tf.stack(out)",
    "out = tf.stack(out, axis=0)\ny = out",
    "y = tf.stack(out, 1)",
    "y = tf.stack(out, axis=-1)",
    "y = tf.stack(out, axis=-2) + out[-1][:, None]",
    "y = tf.transpose(tf.stack(out), [1, 0, 2])",
    "out = tf.stack(out)\nout = tf.transpose(out, perm=[1, 0, 2])\ny = out[:, 1]",
    "y = tf.transpose(tf.stack(out, 1), [2, 0, 1])",
    "y = tf.concat(out, 0)",
    "y = tf.concat(out, axis=1)",
    "y = tf.reshape(tf.concat(out, 1), [-1, 1])",
    "y = tf.concat([tf.expand_dims(step, 1) for step in out], 1)",
    "y = tf.add_n(out) / len(out)",
    "y = tf.stack([out[-1]] + out)",
    "out.append(-out[0])\ny = tf.stack(out)",
    "y = tf.concat(out[1:], 1)",
    "first, second, third = out\ny = first * third - second",
    "y = 0\nfor t, step in enumerate(out):\n    y += t * step",
    "def last():\n    return out[-1]\ny = last()",
    "y = glue(out, axis=0)",
    "y = tf.constant(1.0)",
    "again, _ = {rnn}static_rnn(cells.BasicRNNCell(2), out, dtype=tf.float32, scope='top')\n"
    "y = tf.stack(again, 1)",
]

# Each binds `out` and `states` from the call.
BINDINGS = [
    "out, {names} = {call}\nstates = [{names}]",
    "out, {names} = {call}\nstates = [{names}]",
    "(out, {names}) = {call}  # a comment\nstates = [{names}]",
    "out, *states = {call}",
    "result = {call}\nout, states = result[0], result[1:]",
    "out = {call}[0]\nstates = []",
    "run = lambda: {call}\nout, *states = run()",
    "with tf.variable_scope('outer'):\n    out, {names} = {call}\nstates = [{names}]",
    "if B: out, {names} = {call}\nstates = [{names}]",
]

CELLS = ["cells.BasicRNNCell(U)", "cells.BasicRNNCell(U)", "cells.GRUCell(U)"]

PROGRAM = """\
import numpy as np
{imports}

T, B, I, U = 3, 2, 4, 5
cells = tf.nn.rnn_cell
feed = {{}}
{definitions}

def run(session, fetches):
    return session.run(fetches, feed)


def cut(value, axis=0):
    return tf.unstack(value, axis=axis)


def glue(values, axis=0):
    return tf.stack(values, axis=axis)


def build():
    x, start = tf.get_variable("x", [B, T, I]), tf.get_variable("start", [B, U])
    xt = tf.get_variable("xt", [T, B, I])
    extra = [tf.reduce_sum(v * v) for v in (x, xt, start)]
{body}
    return [y, *states, *extra]
"""


class Twist(NamedTuple):
    """Something more that a program does, and the forms that it can be mixed with.

    The texts are code for their places in the program. A sequence holds choices.
    """

    moves: bool = True
    definitions: str = ""
    before_inputs: str = ""
    inputs: Sequence = INPUTS
    before_call: Sequence = ("",)
    around_call: str = ""
    cells: Sequence = CELLS
    starts: Sequence = ("None", "start")
    lengths: Sequence = ("None", "None", "[2, 3]", "np.array([0, 2])")
    both_ways: float = 0.25
    bindings: Sequence = BINDINGS
    around_use: str = ""
    uses: Sequence = USES
    after_use: str = ""


def programs(count, seed, twist=None):
    """Yields source texts. Each form is dealt once before any is dealt again."""
    rng, twist = random.Random(seed), twist or Twist()

    def deal(forms):
        return itertools.chain.from_iterable(iter(lambda: rng.sample(forms, len(forms)), None))

    hands = zip(*map(deal, (IMPORTS, twist.inputs, twist.uses, twist.bindings, twist.before_call)))
    for (imports, rnn), (setup, steps), use, binding, between in itertools.islice(hands, count):
        both_ways = rng.random() < twist.both_ways
        call = rnn + _call(rng, steps, both_ways, twist)
        bound = binding.format(call=call, names="ahead, behind" if both_ways else "state")
        parts = [
            twist.before_inputs,
            setup,
            between,
            _under(twist.around_call, bound),
            _under(twist.around_use, use.format(rnn=rnn)),
            twist.after_use,
        ]
        body = textwrap.indent("\n".join(filter(None, parts)), "    ")
        yield PROGRAM.format(imports=imports, definitions=twist.definitions, body=body)


def _under(context, code):
    return f"with {context}:\n{textwrap.indent(code, '    ')}" if context else code


def _call(rng, steps, both_ways, twist):
    suffixes = ["_fw", "_bw"] if both_ways else [""]
    start = rng.choice(twist.starts)
    arguments = [
        *((f"cell{suffix}", rng.choice(twist.cells)) for suffix in suffixes),
        ("inputs", steps),
        *((f"initial_state{suffix}", start) for suffix in suffixes),
        ("dtype", "tf.float32"),
        ("sequence_length", rng.choice(twist.lengths)),
        ("scope", rng.choice(["None", "'reader'"])),
    ]
    positional = rng.choice([0, len(suffixes) + 1, len(suffixes) + 1, len(arguments)])
    keywords = [f"{name}={value}" for name, value in arguments[positional:] if value != "None"]
    rng.shuffle(keywords)
    written = [value for _, value in arguments[:positional]] + keywords
    function = "static_bidirectional_rnn" if both_ways else "static_rnn"
    separator = rng.choice([", ", ",\n        "])
    return f"{function}({separator.join(written)})"
