import pytest

from tests.migrate.loops.hazards.verdicts import assert_stays, assumptions, block


def program(step, members="", setup="pass", outside=""):
    return (
        "LOG = []\n"
        + block(outside, 0)
        + "class Mine(RNNCell):\n    def __init__(self, log):\n        self.log, self.n = log, 4\n"
        + block(setup, 2)
        + block(members, 1)
        + "    def call(self, x, h):\n"
        + block(step, 2)
        + "        return h, h\nstatic_rnn(Mine([]), steps)\n"
    )


@pytest.mark.parametrize(
    "step",
    [
        "self.n += 1  # here",
        "a, self.last = x, h  # here",
        "self.log[0] = h  # here",
        "del self.log[0]  # here",
        "for self.n in range(2): pass  # here",
        "global count  # here",
        "LOG.append(h)  # here",
        "n = self.log.pop()  # here",
        "log = self.log\nlog.append(h)  # here",
        "log = self.log\nlog += [h]  # here",
        "for log in [LOG]:\n    log.append(h)  # here",
        "setattr(self, 'last', h)  # here",
        "self.__dict__.update(last=h)  # here",
        "_ = list(map(LOG.append, [h]))  # here",
        "_ = [LOG.append(part) for part in h]  # here",
        "h = h * next(self.log)  # here",
        "h = h * self.log.draw()  # here",
        "h = h * random.random()  # here",
        "h = h + np.random.randn(4)  # here",
        "_ = np.add(self.log, 1, out=self.log)  # here",
        "print(h)  # here",
        "_ = logging.info(h)  # here",
        "project.record(h)  # here",
        "h = h * tf.Variable(1.0)  # here",
        "h = tf.keras.layers.Dense(4)(h)  # here",
        "h = project.Dense(4)(h)  # here",
        "tf.add_to_collection('states', h)  # here",
        "tf.summary.histogram('h', h)  # here",
        "h = tf.assign_add(self.log, h)  # here",
        "h = self.log.assign_add(h)  # here",
        "h = tf.layers.batch_normalization(h, training=True)  # here",
        "h = self.add_weight('w', [4])  # here",
        "self.add_loss(h)  # here",
        "h = tf.nn.dropout(h, 0.5, seed=3)  # here",
        "h = tf.nn.dropout(h, 0.5, None, 3)  # here",
        "h = h + tf.random.normal([4], seed=3)  # here",
        "def inner():\n    self.n = 2  # here\nh = tf.cond(x, inner, inner)",
    ],
)
def test_effect_in_the_step(step):
    assert_stays(program(step))


@pytest.mark.parametrize(
    "parts",
    [
        {"step": "h = self.tick()", "members": "def tick(self):\n    self.n += 1  # here"},
        {"step": "h *= self.t", "members": "@property\ndef t(self):\n    self.n += 1  # here"},
        {"step": "pass", "members": "@property\ndef state_size(self):\n    print(1)  # here"},
        {"step": "h = a(h)", "outside": "def a(h): return b(h)\ndef b(h): LOG.append(h)  # here"},
        {"step": "h = a(h)", "outside": "def a(h, seen=[]):\n    seen += [h]  # here"},
        {"step": "h = a(self.log)", "outside": "def a(log):\n    log += [1]  # here"},
        {"step": "h = a(h)", "outside": "@project.counted  # here\ndef a(h): return h"},
        {"step": "h = tf.map_fn(a, h)", "outside": "def a(h): print(h)  # here"},
        {"step": "_ = self.note(h)", "setup": "self.note = log.append  # here"},
        {"step": "h *= self.draw()", "setup": "self.draw = np.random.RandomState(0).rand  # here"},
        {"step": "h *= self.t()", "setup": "self.t = functools.partial(next, log)  # here"},
        {"step": "h = self.bn(h)", "setup": "self.bn = tf.layers.BatchNormalization()  # here"},
        {"step": "h = self.d(h)", "setup": "self.d = tf.layers.Dropout(0.5, seed=1)  # here"},
        {"step": "a, b = self.t  # here", "setup": "self.t = iter(log)"},
        {"step": "_ = self.note(h)", "setup": "self.note = getattr(log, 'append')  # here"},
        {"step": "h *= self.t", "members": "t = property(lambda self: LOG.pop())  # here"},
        {"step": "h *= gauss(0, 1)  # here", "outside": "from random import *"},
        {"step": "with tf.variable_scope(None, 'a'):  # here\n    project.f(h, tf.AUTO_REUSE)"},
        {"step": "for t in self.t: break  # here", "setup": "self.t = itertools.count()"},
        {
            "step": "h *= self.clock[0]",
            "setup": "self.clock = Clock()",
            "outside": "class Clock:\n    def __getitem__(self, i):\n        self.t += 1  # here",
        },
    ],
)
def test_effect_in_what_the_step_runs(parts):
    assert_stays(program(**parts))


@pytest.mark.parametrize(
    "parts",
    [
        {"step": "with tf.variable_scope('a'):\n    h += x @ tf.get_variable('w', [4, self.n])"},
        {"step": "tf.get_variable('w', [int(x.shape[1])], initializer=tf.zeros_initializer())"},
        {"step": "parts = []\nfor i in range(2):\n    parts.append(h)\nparts[0] = x"},
        {"step": "c, m = h\nc *= tf.sigmoid(x)\nh = tf.nn.rnn_cell.LSTMStateTuple(c, m)"},
        {"step": "h = tf.layers.dense(h, 4, activation=tf.nn.relu) / math.sqrt(np.prod([2]))"},
        {"step": "h = tf.nn.dropout(h, 0.5, seed=None)\nh.set_shape([None, 4])"},
        {"step": "if x is None:\n    raise project.Problem('no %s' % x)"},
        {"step": "h = self.dense(h)", "setup": "self.dense = tf.keras.layers.Dense(4)"},
        {"step": "_, h = self.inner(x, h)", "setup": "self.inner = GRUCell(4)"},
        {"step": "h = a(h)", "outside": "def a(h):\n    h += 1\n    return a(h) if h else h"},
        {"step": "pass", "members": "def build(self, shape):\n    self.w = self.add_weight('w')"},
    ],
)
def test_step_without_effects(parts):
    assert assumptions(program(**parts)) == []


def test_imported_function_in_the_step_is_assumed():
    [note] = assumptions(program("h = project.linear(h)"))
    assert "`project.linear`" in note


def test_a_variable_may_be_kept_on_the_cell():
    assert assumptions(program("self.w = tf.get_variable('w', [4])")) == []


@pytest.mark.parametrize(
    ("step", "outside"),
    [
        ("self.w = tf.get_variable('w', [4]) * h  # here", ""),
        ("self.w = tf.get_variable('w', [4])  # here", "scope.set_custom_getter(project.noisy)"),
        ("return None, h  # here", ""),
    ],
)
def test_a_steps_tensor_may_not_be_kept_and_an_output_is_needed(step, outside):
    assert_stays(program(step, outside=outside))


@pytest.mark.parametrize(
    "arguments",
    [
        "[layers.fully_connected], normalizer_fn=layers.batch_norm",
        "[layers.fully_connected], outputs_collections='ends'",
        "[layers.dropout], seed=1",
        "[layers.fully_connected], **options",
        "project.defaults()",
    ],
)
def test_an_arg_scope_reaches_only_the_layers_that_take_one(arguments):
    outside = f"from tensorflow.contrib import layers, slim\nslim.arg_scope({arguments})  # here"
    assert_stays(program("h = layers.fully_connected(h, 4, scope='fc')", outside=outside))
    assert assumptions(program("h = tf.layers.dense(h, 4, name='fc')", outside=outside)) == []
