import pytest

from tests.migrate.checks import LOOP, UNROLLED, assert_declines, assert_rewrites

WEIGHT_GRADIENTS = "weights = tf.trainable_variables()\ng = tf.gradients(loss, weights)\n"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("class Mine(tf.nn.rnn_cell.GRUCell): pass\n", "line 5 defines a cell"),
        ("from mine import GRUCell as Base\nclass Mine(Base): pass\n", "defines a cell"),
        ("class Mine:\n    state_size = 4\n", "defines a cell"),
        ("class Mine(Base):\n    def call(self, x, states): pass\n", "defines a cell"),
        ("cell = GRUCell(4, activation=lambda x: log(x))\n", "gives a cell a function"),
        ("def spy(x): pass\ncell = GRUCell(4, spy)\n", "gives a cell a function"),
        ("g = tf.gradients(loss, x)\n", "may take gradients"),
        ("g = tape.gradient(loss, sources=x)\n", "may take gradients"),
        ("g = tf.gradients(l2(tf.trainable_variables()), x)\n", "may take gradients"),
        ("h = tf.hessians(loss, w)\n", "gradient of a gradient"),
        (WEIGHT_GRADIENTS + "adam.minimize(norm(g))\n", "gradient of a gradient"),
        (WEIGHT_GRADIENTS + "adam.compute_gradients(norm(g))\n", "gradient of a gradient"),
        ("cell = DropoutWrapper(cell, 0.5, seed=1)\n", "seed dropout"),
        ("cell = DropoutWrapper(cell, 0.5, 1, 1, False, None, None, 1)\n", "seed dropout"),
        ("cell = DropoutWrapper(cell, **options)\n", "seed dropout"),
        ("cell = GRUCell(4, dropout=0.5, seed=1)\n", "seed dropout"),
    ],
)
def test_hazards(code, reason):
    assert_declines(UNROLLED + code, reason)


@pytest.mark.parametrize(
    "code",
    [
        "class Model(Base):\n    def call(self, x): pass\n",
        "cell = GRUCell(4, activation=tf.nn.relu)\n",
        WEIGHT_GRADIENTS + "adam.apply_gradients(zip(g, weights))\n",
        "adam.minimize(critic)\nadam.minimize(generator)\n",
        "import numpy as np\nslope = np.gradient(curve)\n",
        "cell = DropoutWrapper(cell, 0.5, seed=None)\n",
        "noise = tf.random_normal([3], seed=1)\n",
    ],
)
def test_ordinary_training_code_is_no_hazard(code):
    assert_rewrites(UNROLLED + code, LOOP + code)
