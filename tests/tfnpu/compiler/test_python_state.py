"""Eager code runs a cell's Python at every step, so a step that changes its state is no program."""

import argparse
import functools
import itertools
import random
import types
from random import uniform

import numpy as np
import pytest
import tensorflow as tf
from numpy.random import rand

from tests.markers import default_on
from tfnpu import npu_dynamic_rnn
from tfnpu._src import compat

from .. import harness
from .comparing import UNITS, simple
from .traps import STEPS, assert_auto_like_the_loop, cases, choices, rnn, sequence

pytestmark = harness.needs_tf2
calls = 0


def wave(h, time):
    return h * float(np.cos(time))


def counting_on(make_holder):
    def change(cell, h):
        cell.holder.time += 1
        return wave(h, cell.holder.time)

    def make_cell():
        holder = make_holder()
        holder.time = 0
        return rnn(change, holder=holder)()

    return make_cell


class Plain:
    pass


class Slotted:
    __slots__ = ("time",)


def plain_function():
    def function():
        pass

    return function


def counting_in(make_container, key):
    def change(cell, h):
        cell.times[key] += 1
        return wave(h, cell.times[key])

    return lambda: rnn(change, times=make_container())()


def in_a_closure():
    time = 0

    def change(cell, h):
        nonlocal time
        time += 1
        return wave(h, time)

    return rnn(change)()


def in_a_global():
    def change(cell, h):
        global calls
        calls += 1
        return wave(h, calls)

    globals()["calls"] = 0
    return rnn(change)()


def in_a_keyword_default():
    def change(cell, h, *, times=[0]):  # noqa: B006
        times[0] += 1
        return wave(h, times[0])

    return rnn(change)()


def in_a_decorator():
    times = [0]

    @functools.wraps(wave)
    def timed(h):
        times[0] += 1
        return wave(h, times[0])

    return rnn(lambda cell, h: timed(h))()


def drawing(draw):
    def make_cell():
        random.seed(1)
        np.random.seed(1)
        return rnn(lambda cell, h: wave(h, draw()))()

    return make_cell


def import_and_draw():
    import numpy.random as generator

    return generator.rand()


def with_a_generator():
    return rnn(lambda cell, h: wave(h, cell.rng.rand()), rng=np.random.RandomState(0))()


def with_an_iterator():
    return rnn(lambda cell, h: wave(h, next(cell.times)), times=itertools.count())()


def keep_a_tensor(cell, h):
    before, cell.last = getattr(cell, "last", h), h
    return h - 0.5 * before


def flip(cell, h):
    cell.is_odd = not cell.is_odd
    return -h if cell.is_odd else h


def store_the_size(cell, h):
    cell.size = h.shape[0]
    return h


TIME = r"changes .*time"
STATES = {
    "attribute": (counting_on(Plain), TIME),
    "slot": (counting_on(Slotted), TIME),
    "namespace": (counting_on(types.SimpleNamespace), TIME),
    "flags": (counting_on(argparse.Namespace), TIME),
    "module": (counting_on(tf.Module), TIME),
    "layer": (counting_on(compat.keras.layers.Layer), TIME),
    "function": (counting_on(plain_function), TIME),
    "class": (counting_on(lambda: type("Clock", (), {})), TIME),
    "list": (counting_in(lambda: [0], 0), TIME),
    "dict": (counting_in(lambda: {"time": 0}, "time"), TIME),
    "large_dict": (counting_in(lambda: dict.fromkeys(range(5000), 0), 7), TIME),
    "array": (counting_in(lambda: np.zeros(3), 0), TIME),
    "large_array": (counting_in(lambda: np.zeros(5000), 0), TIME),
    "closure": (in_a_closure, TIME),
    "global": (in_a_global, "changes calls"),
    "keyword_default": (in_a_keyword_default, "changes"),
    "decorator": (in_a_decorator, TIME),
    "random": (drawing(lambda: random.random()), "random state"),
    "from_random": (drawing(lambda: uniform(0, 3)), "random state"),
    "numpy": (drawing(lambda: np.random.rand()), "random state"),
    "from_numpy": (drawing(lambda: rand()), "random state"),
    "local_import": (drawing(import_and_draw), "random state"),
    "generator": (with_a_generator, "random state"),
    "new_generator": (drawing(lambda: np.random.default_rng().uniform(1, 1)), "default_rng"),
    "unreadable": (rnn(lambda cell, h: h, rng=random.SystemRandom()), "NotImplementedError"),
    "iterator": (with_an_iterator, "new item from"),
    "tensor": (rnn(keep_a_tensor), "changes Cell.last"),
    "flag": (rnn(flip, is_odd=False), "changes Cell.is_odd"),
    "value": (rnn(lambda cell, h: h if h.numpy().sum() > 0 else -h), "raised AttributeError"),
    "same_value_again": (rnn(store_the_size), None),
}


@default_on("keras3")
@cases(STATES)
def test_state_in_eager_code(make_cell, cause):
    assert_auto_like_the_loop(make_cell, cause)


def test_a_list_collects_the_gates_of_every_step():
    cell = rnn(lambda cell, h: cell.gates.append(h) or h, gates=[])()
    outputs, _ = npu_dynamic_rnn(cell, sequence(), dtype=tf.float32)
    harness.assert_close(tf.stack(cell.gates), outputs)


@default_on("keras3")
def test_what_only_an_eager_call_does():
    def change(cell, h):
        if tf.executing_eagerly():
            cell.norms.append(float(tf.norm(h)))
        return h

    cell = rnn(change, norms=[])()
    npu_dynamic_rnn(cell, sequence(), dtype=tf.float32)
    assert len(cell.norms) == STEPS


def test_an_attribute_that_changes_between_calls():
    cell = rnn(lambda cell, h: cell.activation(h * cell.scale))()
    for cell.scale, cell.activation in [(0.5, tf.sin), (0.7, tf.sin), (0.7, tf.cos)]:
        with choices() as lines:
            ours = npu_dynamic_rnn(cell, sequence(), dtype=tf.float32)
        assert "compiles" in lines[0]
        harness.assert_close(
            ours, npu_dynamic_rnn(cell, sequence(), dtype=tf.float32, engine="loop")
        )


@pytest.mark.parametrize("engine", ["auto", "loop"])
@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_a_keras_cell_inside_another_keeps_its_dropout_mask_for_all_steps(engine, wrap):
    inner = compat.keras.layers.SimpleRNNCell(40, "linear", False, dropout=0.5)
    inner.build(tf.TensorShape([4, 30]))  # Or it is traced twice, and Keras 3 keeps the first mask.
    cell = simple(lambda c, x, h: inner(x, [tf.zeros([4, 40])], training=True)[0][:, :UNITS])
    run = wrap(lambda x: npu_dynamic_rnn(cell, x, dtype=tf.float32, engine=engine)[0])
    outputs = run(tf.ones([STEPS, 4, 30]))
    harness.assert_close(outputs[1:], outputs[:-1])
