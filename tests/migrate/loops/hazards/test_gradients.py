import pytest

from tests.migrate.loops.hazards.verdicts import assert_stays, assumptions

MODEL = """\
x = tf.placeholder(tf.float32)
steps = tf.unstack(x)
out, state = static_rnn(GRUCell(4), steps)
loss = tf.reduce_sum(out[-1])
"""


@pytest.mark.parametrize(
    "code",
    [
        "tf.gradients(loss, out)  # here",
        "tf.gradients(xs=[out[0]] + tf.trainable_variables(), ys=loss)  # here",
        "[tf.gradients(loss, h) for _, h in enumerate(reversed(out))]  # here",
        "tape.gradient(loss, {'h': out[2:]})  # here",
        "adam.compute_gradients(loss, var_list=out)  # here",
        "adam.minimize(loss, None, out)  # here",
        "from tensorflow import gradients as d\nd(loss, out)  # here",
        "functools.partial(tf.gradients, loss)(out)  # here",
        "def use(d): d(loss, out)  # here\nuse(tf.gradients)",
        "def d(y, weights): return tf.gradients(y, weights)  # here\ndef e(h): d(loss, h)\ne(out)",
        "model.hidden = out\ndef probe(m): tf.gradients(m.loss, m.hidden)  # here",
        "kept = []\nfor h in out: kept.append(h)\ntf.gradients(loss, kept)  # here",
        "tf.add_to_collection('h', out[0])\ntf.gradients(loss, tf.get_collection('h'))  # here",
        "tf.gradients(loss, tf.nest.flatten(project.pick(out)))  # here",
        "def same(a): return list(a)\nsame(w)\ntf.gradients(loss, same(out))  # here",
        "def kept(a):\n    K.append(a)\n    return K\nK = []\nkept(out)\n"
        "tf.gradients(loss, kept(w))  # here",
        "project.saliency(loss, out)  # here",
    ],
)
def test_gradient_to_output_steps(code):
    assert_stays(MODEL + code + "\n", "single output steps")


@pytest.mark.parametrize("sources", ["steps", "steps[0]", "list(steps)"])
def test_gradient_to_input_steps(sources):
    assert_stays(MODEL + f"tf.gradients(loss, {sources})  # here\n", "single input steps")


@pytest.mark.parametrize(
    "code",
    [
        "tf.hessians(loss, w)  # here",
        "tf.gradients(tf.gradients(loss, x), x)  # here",
        "g, = tf.gradients(loss, x)\nloss += tf.norm(g) ** 2\nadam.minimize(loss)  # here",
        "g = adam.compute_gradients(loss)\nadam.minimize(sum(a * a for a, _ in g))  # here",
        "def slope(y): return tf.gradients(y, x)[0]\nadam.minimize(-slope(loss))  # here",
        "m.penalty = tf.gradients(loss, x)[0]\ndef train(m): adam.minimize(m.penalty)  # here",
        "g = inner.gradient(loss, x)\nouter.gradient(project.norm(g), w)  # here",
        "g = tf.gradients(loss, w)\nadam.minimize(lambda: tf.norm(g))  # here",
        "tf.add_to_collection('losses', tf.gradients(loss, x)[0])\n"
        "adam.minimize(tf.add_n(tf.get_collection('losses')))  # here",
    ],
)
def test_gradient_of_a_gradient(code):
    assert_stays(MODEL + code + "\n", "gradient of a gradient")


@pytest.mark.parametrize(
    "code",
    [
        "p = tf.trainable_variables()\ng, _ = tf.clip_by_global_norm(tf.gradients(loss, p), 5)\n"
        "adam.apply_gradients(zip(g, p))",
        "w = tf.get_variable('w')\ntf.gradients(loss, [w])\nadam.minimize(loss, step)",
        "towers = [adam.compute_gradients(loss) for _ in range(2)]\nsgd.minimize(loss)",
        "saliency = tf.gradients(loss, x)\nadam.minimize(loss)",
        "g = tf.stop_gradient(tf.gradients(loss, x)[0])\nadam.minimize(project.loss(x + g))",
        "def f(): return out, tf.trainable_variables()\nh, p = f()\ntf.gradients(loss, p)",
        "tape.gradient(loss, project.Model(out).trainable_weights)",
        "def same(a): return list(a)\nsame(out)\ntf.gradients(loss, same(w))",
        "np.gradient(np.gradient(curve), out)",
    ],
)
def test_ordinary_training(code):
    assert assumptions(MODEL + code + "\n") == []


def test_gradient_to_a_tensor_whose_name_then_holds_its_steps():
    code = "def f(x):\n    x = tf.unstack(x)\n    return static_rnn(GRUCell(4), x)\n"
    assert assumptions(code + "x = tf.ones([2])\ntf.gradients(f(x), x)\n") == []


def test_sources_from_out_of_sight_are_assumed():
    [note] = assumptions(MODEL + "def train(params): tf.gradients(loss, params)\n")
    assert "`params`" in note
