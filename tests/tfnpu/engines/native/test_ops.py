"""TfnpuRnn and TfnpuRnnGrad, called directly, as a graph from elsewhere could call them."""

import re
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu._src.engines.native import encoding, library

from ... import harness

pytestmark = independent_of_keras

T, B, D, U = 6, 4, 3, 5
LENGTHS = np.array([2, 6, 0, 3], np.int32)
# The inputs, the state, the kernel and the outputs' gradient.
OPERANDS = harness.random_arrays((T, B, D), (B, U), (D, U), (T, B, U))

# The programs of `h += x @ kernel`, written by hand. A buffer is a kind, width, height and source.
BUFFERS = {
    "outputs": ("OUTPUT", U, 0, 0),
    "h": ("STATE", U, 0, 1),
    "x": ("SEQUENCE", D, 0, 0),
    "kernel": ("MATRIX", U, D, 2),
    "product": ("SCRATCH", U, 0, 0),
    "kept_x": ("RECORD", D, 0, 0),
}
STEP = [
    "bulk_stage",
    "copy kept_x x",
    "matmul product x kernel",
    "loop_stage",
    "add outputs h product",
    "copy h outputs",
]
BACKWARD_BUFFERS = {
    "d_h": ("STATE", U, 0, -1),
    "d_kernel": ("SUM", U, D, 0),
    "d_outputs": ("SEQUENCE", U, 0, 3),
    "d": ("SCRATCH", U, 0, 0),
    "kept_x": ("RECORD", D, 0, 0),
}
BACKWARD_STEP = ["loop_stage", "add d d_h d_outputs", "copy d_h d", "product_sum d_kernel kept_x d"]


def assembled(buffers, instructions, is_backward=False):
    """An instruction is an op, its result and its arguments. `name:1:2` is two columns from 1."""
    words = [1, is_backward, len(buffers), len(instructions)]
    for kind, *rest in buffers.values():
        words += [encoding._Kind[kind], *rest]
    for op, *values in map(str.split, instructions):
        columns = []
        for name, *part in (value.split(":") for value in values):
            columns += [list(buffers).index(name), *map(int, part or (0, buffers[name][1]))]
        words += [encoding.OPS.index(op), *columns, *[0] * (12 - len(columns))]
    return np.array(words, np.int32)


def changed(*replacements, **buffers):
    """The forward program with these buffers, and with one instruction replaced by any others."""
    step = list(STEP)
    if replacements:
        step[replacements[0] : replacements[0] + 1] = replacements[1:]
    return assembled({**BUFFERS, **buffers}, step)


def with_word(n, word):
    words = changed()
    words[n] = word
    return words


def run(op, operands, **arguments):
    """Feeds the arrays, so that the graph knows none of their shapes."""
    feeds = {}

    def fed(value, dtype):
        slot = harness.v1.placeholder(dtype)
        feeds[slot] = value
        return slot

    arguments = {"program": changed(), "steps": T, "lengths": LENGTHS, **arguments}
    with tf.Graph().as_default(), harness.v1.Session() as session:
        for name in arguments.keys() - {"result_count", "keeps_records"}:
            arguments[name] = fed(arguments[name], tf.float32 if name == "records" else tf.int32)
        results = op(operands=[fed(each, tf.float32) for each in operands], **arguments)
        return session.run(list(results), feeds)


def forward(operands=OPERANDS, **changes):
    arguments = {"result_count": 2, "keeps_records": 1, **changes}
    return run(library.LOADED.ops.tfnpu_rnn, operands, **arguments)


def backward(operands=OPERANDS, **changes):
    program = assembled(BACKWARD_BUFFERS, BACKWARD_STEP, is_backward=True)
    arguments = {"backward_program": program, "records": np.zeros([0, D]), "result_count": 2}
    return run(library.LOADED.ops.tfnpu_rnn_grad, operands, **{**arguments, **changes})


def refused(message):
    return pytest.raises(tf.errors.InvalidArgumentError, match=message)


def test_the_numbers_of_ops_and_kinds_are_the_kernels():
    header = (Path(library.__file__).with_name("kernel") / "program.h").read_text()
    header = re.sub(r"//.*", "", header)
    kinds, ops = re.findall(r"typedef enum {([^}]*)} (?:Kind|Op);", header)
    kinds, ops = (re.findall(r"(\w+),", names) for names in (kinds, ops))
    ops += re.findall(r"X\((\w+), \d\)", header)
    assert {kind.name: kind.value for kind in encoding._Kind} == {k: n for n, k in enumerate(kinds)}
    assert [op.lower() for op in ops] == encoding.OPS
    assert f"FORMAT = {encoding._FORMAT}," in header


def test_the_numbers_that_saved_graphs_hold_stay_as_they_are():
    kinds = "SCRATCH CONSTANT VECTOR MATRIX TRANSPOSED_MATRIX SEQUENCE STATE OUTPUT SUM RECORD "
    ops = (
        "bulk_stage loop_stage matmul matmul_add column_sum product_sum row_sum copy add subtract "
        "multiply divide maximum minimum greater greater_equal select sigmoid tanh relu "
        "sigmoid_gradient tanh_gradient relu_gradient abs sign sqrt rsqrt floor exp expm1 log "
        "log1p softplus erf sin cos "
    )
    assert "".join(f"{kind.name} " for kind in encoding._Kind).startswith(kinds)
    assert "".join(f"{op} " for op in encoding.OPS).startswith(ops)


@pytest.mark.parametrize("keeps_records", [0, 1])
def test_a_program_written_by_hand_runs(keeps_records):
    x, h, kernel, d_outputs = OPERANDS
    running = np.arange(T)[:, None, None] < LENGTHS[:, None]
    states = h + np.cumsum(running * x @ kernel, 0)
    d = np.cumsum((running * d_outputs)[::-1], 0)[::-1]

    results, records = forward(keeps_records=keeps_records)

    harness.assert_close(results, [running * states, states[-1]])
    assert records.shape == (keeps_records * LENGTHS.sum(), D)
    harness.assert_close(backward(records=records), [d[0], np.einsum("tbd,tbu->du", x, d)])


BAD_PROGRAMS = [
    (changed()[None], "program must have rank 1"),
    (changed()[:0], "must be of format 1"),
    (with_word(0, 2), "needs a later tfnpu"),
    (assembled(BACKWARD_BUFFERS, BACKWARD_STEP, is_backward=True), "must be a forward one"),
    (with_word(3, 2**31 - 1), "the length that its header gives"),
    (changed()[:-1], "the length that its header gives"),
    (with_word(4, len(encoding._Kind)), "buffer 0 of the program is of an unknown kind"),
    (with_word(-13, len(encoding.OPS)), "instruction 5 of the program has an unknown op"),
    (with_word(-12, len(BUFFERS)), "columns that do not exist"),
    (changed(product=("SCRATCH", 0, 0, 0)), "must have a width from 1"),
    (changed(product=("SUM", U, 0, 0)), "only a backward program may have"),
    (changed(x=("SEQUENCE", D, 0, 4)), "reads operand 4, but there are 4"),
    (changed(h=("STATE", U, 0, -2)), "reads operand -2"),
    (changed(kernel=("MATRIX", U, D + 1, 2)), "a whole matrix that fits"),
    (changed(0), "must start a stage"),
    (changed(1), "leaves columns of buffer 5 unwritten"),
    (changed(1, "copy kept_x h:0:3"), "reads a state outside a loop"),
    (changed(1, "copy kept_x x:1:3"), "columns that do not exist"),
    (changed(1, "copy kept_x x:2147483647:1"), "columns that do not exist"),
    (changed(1, "copy kept_x x:0:2"), "another width than its result"),
    (changed(1, "copy kept_x kernel:0:3"), "needs rows"),
    (changed(1, "copy x x"), "cannot write its result there"),
    (changed(1, "copy kept_x x", "copy kept_x:2:1 x:0:1"), "for a second time"),
    (changed(2), "before they are written"),
    (changed(5, "copy h:1:4 h:0:4"), "copies a state onto itself"),
    (changed(5, "loop_stage", "copy h outputs"), "a state of another loop"),
]


@pytest.mark.parametrize(("program", "message"), BAD_PROGRAMS, ids=[m for _, m in BAD_PROGRAMS])
def test_a_bad_program_is_an_error(program, message):
    for op in (forward, backward):
        with refused(message):
            op(program=program)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": [T]}, "steps must have rank 0"),
        ({"steps": -1}, "steps must be from 0 up"),
        ({"steps": T + 1}, "axis 0 of operand 0 must have size 7, but has 6"),
        ({"lengths": 1}, "lengths must have rank 1"),
        ({"lengths": LENGTHS[1:]}, "must have size 3, but has 4"),
        ({"lengths": [2, 6, 7, 3]}, r"lengths\[2\] must be from 0 to 6, but is 7"),
        ({"lengths": [2, 6, -1, 3]}, r"lengths\[2\] must be from 0 to 6, but is -1"),
        ({"result_count": 1}, "has 2 results, but the op has 1"),
        ({"result_count": 3}, "has 2 results, but the op has 3"),
        ({"operands": []}, "but there are 0"),
    ],
)
def test_a_bad_argument_is_an_error(changes, message):
    for op in (forward, backward):
        with refused(message):
            op(**changes)


@pytest.mark.parametrize("n", range(len(OPERANDS)))
def test_a_misshapen_operand_is_an_error(n):
    array = OPERANDS[n]
    shorter = [np.delete(array, 0, axis) for axis in range(array.ndim)]
    for wrong in (array[..., None], array.flat[0], *shorter):
        for op in (forward, backward) if n < 3 else (backward,):
            with refused(f"operand {n} must have"):
                op([*OPERANDS[:n], wrong, *OPERANDS[n + 1 :]])


@pytest.mark.parametrize("shape", [(), (11,), (10, D), (12, D), (11, D + 1), (11, D, 1)])
def test_misshapen_records_are_an_error(shape):
    with refused("the records must have 11 rows or none, and 3 columns"):
        backward(records=np.zeros(shape))


def test_a_backward_program_must_fit_the_forward_one():
    wider = {**BACKWARD_BUFFERS, "more": ("RECORD", 1, 0, 0)}
    for program, message in [
        (1, "backward_program must have rank 1"),
        (changed(), "must be a backward one"),
        (assembled(wider, BACKWARD_STEP, is_backward=True), "3 columns in both programs"),
    ]:
        with refused(message):
            backward(backward_program=program)


def test_results_that_no_memory_holds_are_an_error():
    buffers = {"outputs": ("OUTPUT", 2**24, 0, 0), "zero": ("CONSTANT", 1, 0, 0)}
    program = assembled(buffers, ["bulk_stage", "copy outputs zero"])
    with pytest.raises(tf.errors.ResourceExhaustedError, match="no memory for"):
        forward(program=program, steps=2**31 - 1, result_count=1)


def test_no_steps_keep_the_state_and_give_zero_gradients():
    x, h, kernel, d_outputs = OPERANDS
    empty = {"operands": [x[:0], h, kernel, d_outputs[:0]], "steps": 0, "lengths": [0] * B}
    harness.assert_close(forward(**empty)[0], [d_outputs[:0], h], tolerance=0)
    harness.assert_close(backward(**empty), [0 * h, 0 * kernel], tolerance=0)
