"""What a `GRUWeights` computes, in NumPy and straight from the equations."""

import numpy as np

from tfnpu._src.weights.model import Direction, GRUWeights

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


def run(gru, x, h0=None, lengths=None):
    """Outputs `[T, batch, directions * units]` and a list of last states, by layer and direction.

    `x` is `[T, batch, depth]`, and `h0` holds the initial states in the order of the last ones.
    """
    x, states = np.asarray(x, np.float64), []
    lengths = np.full(x.shape[1], len(x)) if lengths is None else np.asarray(lengths)
    for layer in gru.layers:
        halves = []
        for index, weights in enumerate(layer):
            state = np.zeros((x.shape[1], weights.units)) if h0 is None else h0[len(states)]
            outputs = np.zeros((*x.shape[:2], weights.units))
            for time in range(len(x))[:: -1 if index or gru.backwards else 1]:
                running = (time < lengths)[:, None]
                state = np.where(running, _step(gru, weights, x[time], state), state)
                outputs[time] = state * running
            halves.append(outputs)
            states.append(state)
        x = np.concatenate(halves, axis=-1)
    return x, states


def _step(gru, weights, x, h):
    def activate(which, value):
        name, alpha, beta = gru.activations[which]
        bounded = value if gru.clip is None else np.clip(value, -gru.clip, gru.clip)
        return ACTIVATIONS[name](bounded, alpha, beta)

    xz, xr, xh = np.split(x @ weights.input_kernel + weights.input_bias, 3, axis=1)
    (rz, rr, rh), (bz, br, bh) = (
        np.split(weights.state_kernel, 3, 1),
        np.split(weights.state_bias, 3),
    )
    z, r = activate(0, xz + h @ rz + bz), activate(0, xr + h @ rr + br)
    recalled = r * (h @ rh + bh) if gru.reset_after else (r * h) @ rh + bh
    return z * h + (1 - z) * activate(1, xh + recalled)
