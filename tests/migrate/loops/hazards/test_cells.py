import pytest

from tests.migrate.loops.hazards.verdicts import assert_stays, assumptions

COUNTER = """\
class Counter(RNNCell):
    def call(self, x, h):
        self.n += 1  # here
"""
SPY = "def spy(*args):\n    LOG.append(args)  # here\n"
RUN = "\nstatic_rnn(cell, steps)\n"


@pytest.mark.parametrize(
    "code",
    [
        "cell = GRUCell(4) if flag else Counter()" + RUN,
        "cell = MultiRNNCell([DropoutWrapper(Counter()) for _ in range(2)])" + RUN,
        "cells = []\nalias = cells\nalias.append(Counter())\ncell = MultiRNNCell(cells)" + RUN,
        "def add(to): to.append(Counter())\nc = []\nadd(c)\ncell = MultiRNNCell(c)" + RUN,
        "cell = {'a': GRUCell, 'b': Counter}[kind](4)" + RUN,
        "cell = {'a': GRUCell, 'b': Counter}.get(kind)(4)" + RUN,
        "cell = dict(a=GRUCell, b=Counter)[kind](4)" + RUN,
        "cell = functools.partial(Counter, 4)()" + RUN,
        "cell = globals()[kind](4)" + RUN,
        "cell = project.stack(Counter, layers=2)" + RUN,
        "cell = project.Zoneout(Counter())" + RUN,
        "def make(): return 1, Counter()\n_, cell = make()" + RUN,
        "def make():\n    yield Counter()\ncell = MultiRNNCell(list(make()))" + RUN,
        "class Heir(Counter): pass\ncell = Heir()" + RUN,
        "class Heir(Counter):\n    def call(s, x, h): return super().call(x, h)\ncell = Heir()"
        + RUN,
        "class W(RNNCell):\n    def __init__(self, c): self.c = c\n"
        "    def call(self, x, h): return self.c(x, h)\ncell = W(Counter())" + RUN,
        "class W(DropoutWrapper): pass\ncell = W(Counter())" + RUN,
        "class M:\n    def a(self): self.cell = Counter()\n"
        "    def b(self): static_rnn(self.cell, steps)\n",
        "def run(c): static_rnn(c, steps)\nrun(GRUCell(4))\nrun(c=Counter())\n",
        "def run(c): static_rnn(c, steps)\nrun(GRUCell(4))\nlist(map(run, [Counter()]))\n",
        "def run(c): static_rnn(c, steps)\n",
        "def run(kind=GRUCell): static_rnn(kind(4), steps)\n",
        "def run(config): static_rnn(DropoutWrapper(config.cell), steps)\n",
    ],
)
def test_cell_is_traced(code):
    assert_stays(COUNTER + code, "writes to `self.n`")


@pytest.mark.parametrize(
    "code",
    [
        SPY + "cell = GRUCell(4, spy)",
        SPY + "cell = GRUCell(4, activation=lambda x: spy(x))",
        SPY + "cell = GRUCell(4, activation=functools.partial(spy, 1))",
        SPY + "cell = GRUCell(4, **{'activation': spy})",
        SPY + "cell = ResidualWrapper(GRUCell(4), residual_fn=spy)",
        SPY + "cell = GRUCell(4)\ncell.call = spy",
        SPY + "class Mine(RNNCell):\n    call = spy\ncell = Mine()",
        SPY + "class Mine(GRUCell):\n    def __init__(s): super().__init__(4, spy)\ncell = Mine()",
        "class Spy:\n    def see(self, x): self.x = x  # here\ncell = GRUCell(4, Spy().see)",
        "class Spy:\n    def __call__(self, x): self.x = x  # here\ncell = GRUCell(4, Spy())",
        "def make():\n    n = 0\n    def f(x):\n        nonlocal n  # here\n    return f\n"
        "cell = GRUCell(4, make())",
        "cell = GRUCell(4, activation=tf.layers.batch_normalization)  # here",
    ],
)
def test_function_given_to_a_cell(code):
    assert_stays(code + RUN)


@pytest.mark.parametrize(
    "code",
    [
        "cell = DropoutWrapper(c, 0.5, seed=1)  # here",
        "cell = DropoutWrapper(c, 0.5, 1, 1, False, None, None, 1)  # here",
        "cell = DropoutWrapper(c, **options)  # here",
        "o = {}\no['seed'] = 1\ncell = DropoutWrapper(c, **o)  # here",
        "cell = functools.partial(DropoutWrapper, seed=1)(c)  # here",
        "def drop(c, s=None): return DropoutWrapper(c, seed=s)  # here\ncell = drop(c, 1)",
        "def drop(w, c): return w(c, seed=1)  # here\ncell = drop(DropoutWrapper, c)",
        "class W(DropoutWrapper): pass\ncell = W(c, seed=1)  # here",
        "class W(DropoutWrapper):\n    def __init__(s, c): super().__init__(c, seed=1)  # here\n"
        "cell = W(c)",
        "cell = tf.contrib.rnn.LayerNormBasicLSTMCell(4, dropout_prob_seed=1)  # here",
        "cell = project.make_cell(dropout=0.5, seed=1)  # here",
        "cell = GRUCell(4, functools.partial(tf.nn.dropout, rate=0.5, seed=1))  # here",
    ],
)
def test_seeded_dropout(code):
    assert_stays(code + RUN, "seed")


@pytest.mark.parametrize(
    "code",
    [
        COUNTER + "other = Counter()\ncell = MultiRNNCell([GRUCell(4)] * 2)",
        COUNTER + "cell = Counter()\ncell = GRUCell(4)",
        SPY + "cell = GRUCell(4, kernel_initializer=spy)",
        "cell = GRUCell(4, activation=lambda x: tf.maximum(x, 0.1 * x))",
        "cell = GRUCell(int(np.random.randint(9)), activation=tf.nn.relu)",
        "cell = DropoutWrapper(GRUCell(4), 0.5, seed=None)",
        "o = {'input_keep_prob': 0.5}\ncell = DropoutWrapper(GRUCell(4), **o)",
        "x = tf.nn.dropout(x, 0.5, seed=1)\ncell = GRUCell(4)",
        "class Mine(GRUCell):\n    def call(s, x, h): return super().call(x, h)\ncell = Mine(4)",
    ],
)
def test_harmless_cell(code):
    assert assumptions(code + RUN) == []


@pytest.mark.parametrize(
    ("code", "name"),
    [
        (COUNTER + "cell = project.Cell(4)" + RUN, "project.Cell"),
        ("cell = GRUCell(4, activation=project.swish)" + RUN, "project.swish"),
        ("from project import lstm\ndef run(c): static_rnn(c, steps)\nrun(lstm)\n", "lstm"),
        ("def run(given): static_rnn(DropoutWrapper(given), steps)\n", "given"),
        ("class M(project.M):\n    def f(self): static_rnn(self.cell, steps)\n", "self.cell"),
        ("class M(project.M):\n    def f(self): static_rnn(self.make(), steps)\n", "self.make"),
    ],
)
def test_cell_out_of_sight_is_assumed(code, name):
    [note] = assumptions(code)
    assert f"assumed that `{name}`" in note


def test_long_chain_of_helpers_needs_no_recursion():
    chain = "".join(f"def f{i}(x): return f{i + 1}(x)\n" for i in range(1200))
    assert_stays(chain + "def f1200(x): print(x)  # here\ncell = GRUCell(4, f0)" + RUN)
