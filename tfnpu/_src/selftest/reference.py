"""A case's random numbers, and its right results in float64. No TensorFlow takes part."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import numpy as np

from .cases import Case

STEPS, BATCH, DEPTH, UNITS = 20, 16, 32, 64

Arrays = Sequence[Any]
# From the gradients of a step's new state to those of its inputs, its old state and the weights.
_Backward = Callable[[Arrays], "tuple[Any, Arrays, Arrays]"]


class Problem(NamedTuple):
    """A call, and the gradients that arrive at its results.

    Attributes:
        weights: In the order of `CudnnCompatibleGRUCell`, or of Keras's `LSTMCell`.
        upstream: For the outputs, and for as many of the last states as have a gradient.
    """

    inputs: Any
    lengths: Any
    state: Arrays
    weights: Arrays
    upstream: Arrays


def problem_of(case: Case) -> Problem:
    random = np.random.RandomState(0)

    def draw(scale: float, *shapes: tuple[int, ...]) -> list[Any]:
        return [(scale * random.randn(*shape)).astype(np.float32) for shape in shapes]

    if case.cell == "GRU":
        gates = draw(0.15, (DEPTH + UNITS, 2 * UNITS), (2 * UNITS,))
        weights = gates + draw(0.15, (DEPTH, UNITS), (UNITS, UNITS), (UNITS,), (UNITS,))
    else:
        weights = draw(0.15, (DEPTH, 4 * UNITS), (UNITS, 4 * UNITS), (4 * UNITS,))
    states = [(BATCH, UNITS)] * (1 if case.cell == "GRU" else 2)
    lengths = np.array([3, 0, STEPS, 1, *random.randint(1, STEPS, BATCH - 4)], np.int32)
    upstream = draw(1, (STEPS, BATCH, UNITS), *states)
    if case == Case("ascend", "LSTM", has_lengths=True):
        del upstream[-1]  # That engine refuses the gradient of a short row's last c.
    (inputs,), state = draw(1, (STEPS, BATCH, DEPTH)), draw(0.5, *states)
    return Problem(inputs, lengths if case.has_lengths else None, state, weights, upstream)


def solve(problem: Problem) -> tuple[list[Any], list[Any]]:
    """The outputs and last states, and the gradients of the inputs, first states and weights."""
    step = _gru_step if len(problem.state) == 1 else _lstm_step
    weights = [weight.astype(np.float64) for weight in problem.weights]
    state = [part.astype(np.float64) for part in problem.state]
    lengths = np.full(BATCH, STEPS) if problem.lengths is None else problem.lengths
    outputs, history = [], []
    for time, inputs in enumerate(problem.inputs.astype(np.float64)):
        running = (time < lengths)[:, None]
        new_state, backward = step(inputs, state, weights)
        state = [np.where(running, new, old) for new, old in zip(new_state, state)]
        outputs.append(running * new_state[0])
        history.append((running, backward))

    d_outputs, *d_state = [part.astype(np.float64) for part in problem.upstream]
    d_state += [np.zeros_like(part) for part in state[len(d_state) :]]
    d_inputs, d_weights = [], [np.zeros_like(weight) for weight in weights]
    for (running, backward), d_output in zip(history[::-1], d_outputs[::-1]):
        d_new = [d_state[0] + d_output, *d_state[1:]]
        d_input, d_old, d_step = backward([running * part for part in d_new])
        d_state = [np.where(running, old, kept) for old, kept in zip(d_old, d_state)]
        d_weights = [total + part for total, part in zip(d_weights, d_step)]
        d_inputs.append(d_input)
    return [np.stack(outputs), *state], [np.stack(d_inputs[::-1]), *d_state, *d_weights]


def error(actual: Arrays, expected: Arrays) -> float:
    """The largest difference in any tensor, relative to that tensor's largest value."""
    if [np.shape(each) for each in actual] != [np.shape(each) for each in expected]:
        return float("inf")
    return float(np.max([np.abs(a - e).max() / np.abs(e).max() for a, e in zip(actual, expected)]))


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _gru_step(x: Any, state: Arrays, weights: Arrays) -> tuple[Arrays, _Backward]:
    (h,) = state
    gate_kernel, gate_bias, input_kernel, state_kernel, input_bias, state_bias = weights
    both = np.hstack([x, h])
    gates = _sigmoid(both @ gate_kernel + gate_bias)
    reset, update = np.hsplit(gates, 2)
    recalled = h @ state_kernel + state_bias
    candidate = np.tanh(x @ input_kernel + input_bias + reset * recalled)

    def backward(d_state: Arrays) -> tuple[Any, Arrays, Arrays]:
        (d_h,) = d_state
        d_candidate = d_h * (1 - update) * (1 - candidate**2)
        d_recalled = d_candidate * reset
        d_gates = np.hstack([d_candidate * recalled, d_h * (h - candidate)]) * gates * (1 - gates)
        d_x, d_old = np.hsplit(d_gates @ gate_kernel.T, [DEPTH])
        d_weights = [both.T @ d_gates, d_gates.sum(0), x.T @ d_candidate, h.T @ d_recalled]
        return (
            d_x + d_candidate @ input_kernel.T,
            [d_old + d_recalled @ state_kernel.T + d_h * update],
            [*d_weights, d_candidate.sum(0), d_recalled.sum(0)],
        )

    return [(1 - update) * candidate + update * h], backward


def _lstm_step(x: Any, state: Arrays, weights: Arrays) -> tuple[Arrays, _Backward]:
    (h, c), (input_kernel, state_kernel, bias) = state, weights
    i, f, j, o = np.hsplit(x @ input_kernel + h @ state_kernel + bias, 4)
    i, f, j, o = _sigmoid(i), _sigmoid(f), np.tanh(j), _sigmoid(o)
    new_c = f * c + i * j
    squashed = np.tanh(new_c)

    def backward(d_state: Arrays) -> tuple[Any, Arrays, Arrays]:
        d_h, d_c = d_state
        d_c = d_c + d_h * o * (1 - squashed**2)
        d_i, d_f = d_c * j * i * (1 - i), d_c * c * f * (1 - f)
        d_j, d_o = d_c * i * (1 - j**2), d_h * squashed * o * (1 - o)
        d_logits = np.hstack([d_i, d_f, d_j, d_o])
        d_weights = [x.T @ d_logits, h.T @ d_logits, d_logits.sum(0)]
        return d_logits @ input_kernel.T, [d_logits @ state_kernel.T, d_c * f], d_weights

    return [o * squashed, new_c], backward
