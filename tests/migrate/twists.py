"""What a random program may do besides, that could tell a loop from the unrolled form.

A twist whose call must stay has a harmless twin where there is one, and the twin must move.
"""

import re
import textwrap

from .random_programs import BINDINGS, INPUTS, USES, Twist


def _cell(step):
    """A class `Cell` whose step is this code. `mix` is a dense layer over its arguments."""
    return f"""
def mix(*parts):
    joined = tf.concat(parts, 1)
    return tf.tanh(tf.matmul(joined, tf.get_variable("w", [joined.shape[1], U])))


class Cell(tf.nn.rnn_cell.RNNCell):
    state_size = output_size = U

    def __call__(self, inputs, state):
{textwrap.indent(step, " " * 8)}

"""


def _uses(pattern):
    return [use for use in USES if re.search(pattern, use) and "static_rnn" not in use]


_ANY = Twist(uses=_uses(r"\bout\b"))
_STAYS = _ANY._replace(moves=False)
_FOLDING = _ANY._replace(
    inputs=[("", "tf.unstack(xt)")],
    bindings=BINDINGS[1:3],
    uses=_uses(r"y = (tf.stack\(out\)|out\[-1\])$"),
)
_ONE_WAY = _ANY._replace(both_ways=0, lengths=["None"])
_OWN_CELL = _ONE_WAY._replace(
    cells=["Cell()"], definitions=_cell("h = mix(inputs, state)\nreturn h, h")
)
_PAIR = _OWN_CELL._replace(after_use="states = [each[0] for each in states]")
_SLIM = _OWN_CELL._replace(
    definitions="from tensorflow.contrib import slim\n"
    + _cell("h = slim.fully_connected(tf.concat([inputs, state], 1), U, scope='fc')\nreturn h, h"),
    after_use="extra.append(tf.constant(1.0) * len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)))",
)
_GETTER = """
def wrapped(getter, *args, **kwargs):
    variable = getter(*args, **kwargs)
    {}
    return variable * 2

"""
_UNDER_GETTER = _OWN_CELL._replace(
    around_call="tf.variable_scope('got', custom_getter=wrapped)",
    after_use="extra += tf.get_collection('losses')\n"
    "extra = [tf.add_n([tf.reduce_sum(each) for each in extra])]",
)
_FIRST_OUTPUT = _ONE_WAY._replace(moves=False, uses=["y, states = out[0], []"])

_PLACE_OF_AN_OP = {
    "control_dependency": _FOLDING._replace(
        before_inputs="runs = tf.get_variable('runs', [])",
        around_use="tf.control_dependencies([tf.assign_add(runs, 1.0)])",
    ),
    "array_changed": _FOLDING._replace(
        before_inputs="data = np.sin(np.arange(T * B * I, dtype='f')).reshape(T, B, I)",
        inputs=[("steps = tf.unstack(data)", "steps")],
        before_call=["data *= 2", "data.sort(0)", "np.negative(data, data)", "data[1] = 0"],
    ),
    "fetched_by_name": _FOLDING._replace(
        moves=False,
        uses=["y = tf.stack(out)"],
        after_use="extra.append(tf.get_default_graph().get_tensor_by_name('stack:0'))",
    ),
    "fetched_by_own_name": _ANY._replace(
        after_use="tf.identity(y, name='y')\n"
        "extra.append(tf.get_default_graph().get_tensor_by_name('y:0'))"
    ),
    "graph_walked": _ONE_WAY._replace(moves=False, uses=["y = out[-1].op.inputs[0]"]),
}
_HIDDEN_EFFECTS = {
    "arg_scope_batch_norm": _SLIM._replace(
        moves=False,
        around_call="slim.arg_scope([slim.fully_connected], normalizer_fn=slim.batch_norm)",
    ),
    "arg_scope_activation": _SLIM._replace(
        around_call="slim.arg_scope([slim.fully_connected], activation_fn=tf.tanh)"
    ),
    "getter_adds_a_loss": _UNDER_GETTER._replace(
        moves=False,
        definitions=_OWN_CELL.definitions
        + _GETTER.format("tf.add_to_collection('losses', tf.nn.l2_loss(variable))"),
    ),
    "getter_scales": _UNDER_GETTER._replace(
        definitions=_OWN_CELL.definitions + _GETTER.format("variable = tf.tanh(variable)")
    ),
    "variable_kept_on_self": _OWN_CELL._replace(
        definitions=_cell(
            "self.b = tf.get_variable('b', [U])\nh = mix(inputs, state) + self.b\nreturn h, h"
        )
    ),
}
_GRAPH_TOOLS = {
    "tflite": _ONE_WAY._replace(
        moves=False,
        before_inputs="given = x = tf.placeholder(tf.float32, [B, T, I])\n"
        "feed[given] = np.ones([B, T, I])",
        inputs=[("", "tf.unstack(x, axis=1)")],
        uses=["y = out[-1]"],
        after_use="session = tf.Session()\nsession.run(tf.global_variables_initializer())\n"
        "tf.lite.TFLiteConverter.from_session(session, [given], [y]).convert()",
    ),
    "vectorized_map": _ONE_WAY._replace(
        moves=False,
        after_use="weights = tf.trainable_variables()[-1]\n"
        "pull = lambda scale: tf.gradients(y, weights, y * scale)[0]\n"
        "extra.append(tf.vectorized_map(pull, tf.range(2.0)))",
    ),
    "graph_replace": _ONE_WAY._replace(
        moves=False,
        definitions="from tensorflow.contrib import graph_editor\n",
        before_inputs="given = tf.tanh(x)\nx, xt = given, tf.transpose(given, [1, 0, 2])\n"
        "other = tf.ones([B, T, I])",
        after_use="extra.append(graph_editor.graph_replace(y, {given: other}))",
    ),
}
_WHAT_THE_LOOP_TAKES = {
    "python_counter": _PAIR._replace(
        definitions=_cell(
            "h, t = state\nif t % 2 == 0:\n    h = mix(inputs, h)\nreturn h, (h, t + 1)"
        ),
        starts=["(start, 0)", "(start, np.int32(0))"],
    ),
    "none_in_state": _PAIR._replace(
        definitions=_cell(
            "h, last = state\nh = mix(inputs if last is None else inputs * last, h)\n"
            "return h, (h, inputs)"
        ),
        starts=["(start, None)"],
    ),
    "growing_state": _PAIR._replace(
        definitions=_cell(
            "h = mix(inputs, tf.add_n(list(state)))\nreturn h, (h, *state)",
        ),
        starts=["(start,)"],
    ),
    "float64_array_as_state": _ONE_WAY._replace(starts=["np.full([B, U], 0.3)"]),
    "scalar_output": _OWN_CELL._replace(
        definitions=_cell("h = mix(inputs, state)\nreturn (h, tf.reduce_sum(h)), h"),
        uses=["y = tf.stack([cost for _, cost in out])", "y = out[-1][0] * out[0][1]"],
    ),
    "one_step": _OWN_CELL._replace(
        definitions=_cell("h = tf.layers.dense(tf.concat([inputs, state], 1), U)\nreturn h, h"),
        inputs=[("", "[xt[1]]"), ("", "tf.unstack(x[:, :1], axis=1)")],
        uses=_uses(r"y = (tf.stack\(out(, 1)?\)|out\[-1\])$"),
    ),
    "batch_known_from_state": _ONE_WAY._replace(
        definitions="from tensorflow.contrib.cudnn_rnn import CudnnCompatibleGRUCell\n",
        before_inputs="x = tf.placeholder_with_default(x, [None, T, I])\n"
        "xt = tf.placeholder_with_default(xt, [T, None, I])",
        inputs=INPUTS[:6],
        cells=["CudnnCompatibleGRUCell(U)"],
        starts=["start"],
    ),
    "keras_cell": _ONE_WAY._replace(cells=["tf.keras.layers.GRUCell(U)"], starts=["None"]),
    "keras_cell_with_lengths": _STAYS._replace(
        cells=["tf.keras.layers.GRUCell(U)"], starts=["None"], lengths=["[2, 3]"], both_ways=0
    ),
    "keras_cell_both_ways": _STAYS._replace(
        cells=["tf.keras.layers.GRUCell(U)"], starts=["None"], lengths=["None"], both_ways=1
    ),
}
_INDEPENDENT_STEPS = {
    "first_step_fed_alone": _FIRST_OUTPUT._replace(
        inputs=[("steps = [tf.placeholder(tf.float32, [B, I]) for _ in range(T)]", "steps")],
        after_use="feed[steps[0]] = np.ones([B, I])",
    ),
    "last_state_fed": _ONE_WAY._replace(
        moves=False,
        uses=["y = out[-1] * 2"],
        after_use="feed[states[0] if states else out[-1]] = np.ones([B, U])",
    ),
    "first_state_fed": _ANY._replace(
        before_inputs="start = tf.identity(start)",
        starts=["start"],
        after_use="feed[start] = np.ones([B, U])",
    ),
    "unused_steps_hold_nan": _FIRST_OUTPUT._replace(
        inputs=[("steps = tf.unstack(tf.concat([xt[:1], xt[1:] + np.nan], 0))", "steps")],
        after_use="[slope] = tf.gradients(y, tf.trainable_variables()[-1])\n"
        "extra.append(tf.stop_gradient(slope))",
    ),
}

TWISTS = {
    **_PLACE_OF_AN_OP,
    **_HIDDEN_EFFECTS,
    **_GRAPH_TOOLS,
    **_WHAT_THE_LOOP_TAKES,
    **_INDEPENDENT_STEPS,
}
