"""What the neutral types compute, in NumPy and straight from the equations."""

import numpy as np

from tfnpu._src.weights.model import Direction, GRUWeights, LSTMDirection, LSTMWeights, RNNWeights

ACTIVATIONS = {
    "sigmoid": lambda x, *_: 1 / (1 + np.exp(-x)),
    "tanh": lambda x, *_: np.tanh(x),
    "relu": lambda x, *_: np.maximum(x, 0),
    "hardsigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "leakyrelu": lambda x, alpha, _: np.where(x > 0, x, alpha * x),
    "softsign": lambda x, *_: x / (1 + np.abs(x)),
}


def random_gru(depth=3, units=5, layers=1, directions=1, seed=0, **options):
    rng = np.random.RandomState(seed)

    def direction(depth):
        shapes = [(depth, 3 * units), (units, 3 * units), (3 * units,), (3 * units,)]
        return Direction(*(rng.uniform(-0.6, 0.6, shape).astype(np.float32) for shape in shapes))

    depths = [depth] + [directions * units] * (layers - 1)
    return GRUWeights(
        tuple(tuple(direction(depth) for _ in range(directions)) for depth in depths), **options
    )


def random_lstm(
    depth=3, units=5, layers=1, directions=1, seed=0, peepholes=False, projection=None, **options
):
    rng, width = np.random.RandomState(seed), projection or units

    def draw(*shape):
        return rng.uniform(-0.6, 0.6, shape).astype(np.float32)

    def direction(depth):
        return LSTMDirection(
            *(draw(*rows, 4 * units) for rows in [(depth,), (width,), (), ()]),
            draw(3, units) if peepholes else None,
            draw(units, width) if projection else None,
        )

    depths = [depth] + [directions * width] * (layers - 1)
    return LSTMWeights(
        tuple(tuple(direction(depth) for _ in range(directions)) for depth in depths), **options
    )


def random_rnn(depth=3, units=5, layers=1, directions=1, seed=0, **options):
    gru = random_gru(depth, units, layers, directions, seed)
    first_gates = tuple(
        tuple(Direction(*(array[..., :units].copy() for array in each)) for each in layer)
        for layer in gru.layers
    )
    return RNNWeights(first_gates, **options)


RANDOM = {"gru": random_gru, "lstm": random_lstm, "rnn": random_rnn}


def run(rnn, x, h0=None, lengths=None):
    """Outputs `[T, batch, directions * width]` and a list of last states, by layer and direction.

    `x` is `[T, batch, depth]`, and `h0` holds the initial states in the order of the last ones.
    An LSTM's state is the pair (h, c).
    """
    x, states = np.asarray(x, np.float64), []
    lengths = np.full(x.shape[1], len(x)) if lengths is None else np.asarray(lengths)
    step = {"gru": _gru_step, "lstm": _lstm_step, "rnn": _rnn_step}[rnn.kind]
    paired = rnn.kind == "lstm"
    for layer in rnn.layers:
        halves = []
        for index, weights in enumerate(layer):
            sizes = [len(weights.state_kernel), weights.units][: 1 + paired]
            state = [np.zeros((x.shape[1], size)) for size in sizes]
            if h0 is not None:
                state = h0[len(states)] if paired else [h0[len(states)]]
            outputs = np.zeros((*x.shape[:2], sizes[0]))
            for time in range(len(x))[:: -1 if index or rnn.backwards else 1]:
                running = (time < lengths)[:, None]
                new = step(rnn, weights, x[time], *state)
                state = [np.where(running, *pair) for pair in zip(new, state)]
                outputs[time] = state[0] * running
            halves.append(outputs)
            states.append(tuple(state) if paired else state[0])
        x = np.concatenate(halves, axis=-1)
    return x, states


def _clip(value, bound):
    return value if bound is None else np.clip(value, -bound, bound)


def _activate(activation, value, clip=None):
    name, alpha, beta = activation
    return ACTIVATIONS[name](_clip(value, clip), alpha, beta)


def _sums(weights, x, h):
    return (
        x @ weights.input_kernel
        + weights.input_bias
        + h @ weights.state_kernel
        + weights.state_bias
    )


def _rnn_step(rnn, weights, x, h):
    return [_activate(rnn.activations[0], _sums(weights, x, h), rnn.clip)]


def _lstm_step(lstm, weights, x, h, c):
    gate, candidate, output = lstm.activations
    i, f, new, o = np.split(_sums(weights, x, h), 4, axis=1)
    peep_i, peep_f, peep_o = np.zeros(3) if weights.peepholes is None else weights.peepholes
    i, f = _activate(gate, i + peep_i * c, lstm.clip), _activate(gate, f + peep_f * c, lstm.clip)
    c = _clip(f * c + i * _activate(candidate, new, lstm.clip), lstm.cell_clip)
    h = _activate(gate, o + peep_o * c, lstm.clip) * _activate(output, c)
    if weights.projection is not None:
        h = _clip(h @ weights.projection, lstm.projection_clip)
    return h, c


def _gru_step(gru, weights, x, h):
    def activate(which, value):
        return _activate(gru.activations[which], value, gru.clip)

    xz, xr, xh = np.split(x @ weights.input_kernel + weights.input_bias, 3, axis=1)
    (rz, rr, rh), (bz, br, bh) = (
        np.split(weights.state_kernel, 3, 1),
        np.split(weights.state_bias, 3),
    )
    z, r = activate(0, xz + h @ rz + bz), activate(0, xr + h @ rr + br)
    recalled = r * (h @ rh + bh) if gru.reset_after else (r * h) @ rh + bh
    return [z * h + (1 - z) * activate(1, xh + recalled)]
