"""Cells that a loop would change, kept in a file of their own where the codemod cannot see them."""

import itertools

import numpy as np
import tensorflow as tf

calls = 0


class Plain:
    state_size = output_size = 3

    def __init__(self):
        self.kernel = tf.Variable(np.random.RandomState(0).randn(3, 3).astype("float32") / 2)

    def zero_state(self, batch_size, dtype):
        return tf.zeros([batch_size, 3], dtype)

    def __call__(self, inputs, state):
        new = tf.tanh(self.change(inputs + tf.matmul(state, self.kernel)))
        return new, new

    def change(self, values):
        return values


class CountsSteps(Plain):
    def __init__(self):
        super().__init__()
        self.step = 0

    def change(self, values):
        self.step += 1
        return values * (self.step <= 2)


class CountsForNothing(Plain):
    def __init__(self):
        super().__init__()
        self.step, self.sizes = 0, []

    def change(self, values):
        self.step += 1
        self.sizes.append(3)
        return values


class Clockwork(Plain):
    """Has a Python number in its state."""

    state_size = (3, 1)

    def __call__(self, inputs, state):
        held, time = state
        if isinstance(time, int) and time % 2 == 0:
            held = held + tf.matmul(inputs, self.kernel)
        return held, (held, time + 1)


class CountsInAGlobal(Plain):
    def change(self, values):
        global calls
        calls += 1
        return values / calls


class CountsOutOfSight(Plain):
    def __init__(self):
        super().__init__()
        self.steps = itertools.count(1)

    def change(self, values):
        return values + 0.1 * next(self.steps)


class CountsToTwoOutOfSight(CountsOutOfSight):
    def change(self, values):
        return values * (next(self.steps) <= 2)


class CountsInAVariable(Plain):
    def __init__(self):
        super().__init__()
        self.step = tf.Variable(0.0, trainable=False)

    def change(self, values):
        return values + self.step.assign_add(1.0)


class MakesVariables(Plain):
    def change(self, values):
        return values + tf.Variable(tf.ones([3]))


class KeepsTensors(Plain):
    def __init__(self):
        super().__init__()
        self.seen = []

    def change(self, values):
        self.seen.append(values)
        return values


class ReadsKeptTensors(KeepsTensors):
    def change(self, values):
        self.seen.append(values)
        return tf.add_n(self.seen)


class KeepsOneTensor(Plain):
    def change(self, values):
        self.last = values
        return values


class Applies(Plain):
    def __init__(self, function):
        super().__init__()
        self.change = function


class Grows(Plain):
    def __call__(self, inputs, state):
        return inputs, state[None]  # A state that only got wider would be unrolled.
