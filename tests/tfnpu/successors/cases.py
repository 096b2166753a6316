"""Small models written for `tf.contrib`. Each takes that package or ours, and makes its results."""

import contextlib
import itertools
import zlib

import numpy as np
import tensorflow as tf

from .. import harness

v1 = tf.compat.v1
STEPS, BATCH, DEPTH, UNITS, CLASSES = 4, 3, 2, 5, 7
LENGTHS = [4, 0, 2]


@contextlib.contextmanager
def tf1_graph():
    """A graph as after `disable_v2_behavior()`, which itself would outlast the test."""
    had_v2_shapes = isinstance(tf.TensorShape([1])[0], int)
    had_resources = v1.resource_variables_enabled()
    v1.disable_v2_tensorshape()
    v1.disable_resource_variables()
    try:
        with harness.session_graph(control_flow_v2=False) as graph:
            yield graph
    finally:
        if had_v2_shapes:
            v1.enable_v2_tensorshape()
        if had_resources:
            v1.enable_resource_variables()


def session():
    """One that skips the graph optimizer, which takes longer than these graphs run."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return v1.Session(config=config)


def values_for(name, shape):
    return harness.random_arrays(shape, seed=zlib.crc32(name.encode()))[0]


def data(name, *shape):
    """A variable, so that it gets a gradient like the weights."""
    return v1.get_variable(name, shape, initializer=v1.zeros_initializer())


def ids(*shape):
    return np.random.RandomState(1).randint(CLASSES, size=shape).astype(np.int32)


def highest_draws(graph):
    """A feed with which a start value shows its initializer's upper limit."""
    draws = [op.outputs[0] for op in graph.get_operations() if "RandomUniform" in op.type]
    return {draw: np.ones(draw.shape.as_list()) for draw in draws if draw.shape.is_fully_defined()}


def observe(build):
    """The variables of `build()` in order, their start values, its results, and all gradients."""
    with tf1_graph() as graph:
        results, gradients = harness.with_gradients(build, [], v1.trainable_variables)
        variables = v1.global_variables()
        weights = {
            each.initializer.inputs[1]: values_for(each.op.name, each.shape.as_list())
            for each in variables
        }
        with session() as run:
            starts = run.run([each.initial_value for each in variables], highest_draws(graph))
            run.run([each.initializer for each in variables], weights)
            results, gradients = run.run([tf.nest.flatten(results), gradients])
    return {
        "variables": [f"{each.op.name} {each.shape.as_list()}" for each in variables],
        "starts": [[start.min(), start.max()] for start in starts],
        "results": results,
        "gradients": gradients,
    }


def steps(name="x", count=2):
    return tf.unstack(data(name, count, BATCH, DEPTH))


def unrolled(cell, inputs=None):
    sizes = tf.nest.flatten(cell.state_size)
    start = [data(f"start_{n}", BATCH, size) for n, size in enumerate(sizes)]
    start = tf.nest.pack_sequence_as(cell.state_size, start)
    outputs, state = v1.nn.static_rnn(cell, inputs or steps(), start)
    return outputs, state, tf.constant([cell.output_size, len(cell.trainable_weights)])


def library():
    return v1.nn.rnn_cell


def projections(contrib):
    inner = contrib.rnn.InputProjectionWrapper(library().BasicLSTMCell(UNITS), 6, tf.nn.relu)
    return contrib.rnn.OutputProjectionWrapper(inner, CLASSES, tf.tanh)


def embedding(contrib):
    return contrib.rnn.EmbeddingWrapper(contrib.rnn.LSTMBlockCell(UNITS), CLASSES, DEPTH)


CELLS = {
    "projections": projections,
    "layer_norm": lambda c: c.rnn.LayerNormBasicLSTMCell(UNITS, 0.7, norm_gain=2.0, norm_shift=0.3),
    "layer_norm_off": lambda c: c.rnn.LayerNormBasicLSTMCell(
        UNITS, activation=tf.nn.softsign, layer_norm=False
    ),
    "lstm_block": lambda c: c.rnn.LSTMBlockCell(UNITS, 0.7, 0.4, True),
    "stack_of_blocks": lambda c: library().MultiRNNCell(
        [
            c.rnn.GRUBlockCell(cell_size=6),
            c.rnn.GRUBlockCellV2(4),
            c.cudnn_rnn.CudnnCompatibleLSTMCell(8),
            c.cudnn_rnn.CudnnCompatibleGRUCell(UNITS),
        ]
    ),
}


def scopes_and_reuse(contrib):
    """Twins in one scope, sharing by `reuse` and by the scope, and a scope's own settings."""
    makers = [
        lambda **reuse: contrib.rnn.LSTMBlockCell(DEPTH, **reuse),
        lambda **reuse: contrib.rnn.GRUBlockCell(DEPTH, **reuse),
        lambda **reuse: contrib.cudnn_rnn.CudnnCompatibleGRUCell(DEPTH, **reuse),
        lambda **reuse: contrib.rnn.LayerNormBasicLSTMCell(DEPTH, layer_norm=False, **reuse),
        lambda **reuse: contrib.rnn.OutputProjectionWrapper(
            library().BasicRNNCell(UNITS, **reuse), DEPTH, **reuse
        ),
    ]
    x, total = data("x", BATCH, DEPTH), []

    def call(cell, **scope):
        total.append(cell(x, cell.zero_state(BATCH, tf.float32), **scope)[0])

    settings = {"initializer": v1.constant_initializer(0.25), "regularizer": tf.nn.l2_loss}
    for n, make in enumerate(makers):
        with v1.variable_scope(f"model_{n}", **settings):
            first = make()
            call(first)
            call(make(reuse=True))
            if n < 3:  # A twin of the others asks for the same variables, which is an error.
                call(make())
        with v1.variable_scope(f"model_{n}", reuse=True):
            call(make())
        with v1.variable_scope("elsewhere"):
            call(first)
        call(make(), scope=f"given_{n}")
    return tf.add_n(total), v1.losses.get_regularization_loss()


def subclasses(contrib):
    class Renamed(contrib.rnn.LSTMBlockCell):
        def __init__(self):
            super().__init__(UNITS, name="renamed")
            self._names["W"] = "weights"

    class Leaky(contrib.rnn.LayerNormBasicLSTMCell):
        def call(self, inputs, state):
            gates = self._linear(tf.concat([inputs, state.h], 1))[:, : self._num_units]
            new = self._activation(self._norm(gates, "leak") + self._forget_bias * state.c)
            return new, library().LSTMStateTuple(new, new)

    class Skipping(contrib.rnn.OutputProjectionWrapper):
        def __call__(self, inputs, state, scope=None):
            output, state = super().__call__(inputs, state, scope)
            return output + inputs * self._cell.output_size / self._output_size, state

    class Doubled(contrib.cudnn_rnn.CudnnCompatibleGRUCell):
        def __init__(self, num_units):
            super().__init__(num_units)
            self._activation = tf.nn.softsign

        def call(self, inputs, state):
            output, state = super().call(inputs, state)
            return self._activation(output @ self._candidate_hidden_kernel) * self._num_units, state

    cells = [Renamed(), Leaky(4), Skipping(Doubled(6), 4)]
    return unrolled(library().MultiRNNCell(cells))


def stack(run, inputs, **options):
    forward = [library().GRUCell(UNITS), library().BasicRNNCell(6)]
    backward = [library().BasicLSTMCell(4), library().BasicRNNCell(UNITS)]
    starts = [data("start_0", BATCH, UNITS), data("start_1", BATCH, 6)]
    return run(forward, backward, inputs, starts, None, tf.float32, LENGTHS, **options)


def static_stack(contrib):
    return stack(contrib.rnn.stack_bidirectional_rnn, steps(count=STEPS))


def dynamic_stack(contrib):
    inputs = data("x", BATCH, STEPS, DEPTH)
    return stack(contrib.rnn.stack_bidirectional_dynamic_rnn, inputs, scope="encoder")


def stacks_of_counting_cells(contrib):
    class Counting(library().BasicRNNCell):
        calls = 0

        def __call__(self, inputs, state):
            self.calls += 1
            return super().__call__(inputs * self.calls, state)

    inputs, rnn = steps(count=3), contrib.rnn
    static = rnn.stack_bidirectional_rnn([Counting(4)], [Counting(6)], inputs, dtype=tf.float32)
    options = {"dtype": tf.float32, "time_major": True, "scope": "dynamic"}
    cells = [Counting(4)], [Counting(6)]
    return static, rnn.stack_bidirectional_dynamic_rnn(*cells, tf.stack(inputs), **options)


def decoders(contrib):
    legacy, source, target = contrib.legacy_seq2seq, steps("source"), steps("target", 3)
    back = data("back", UNITS, DEPTH)

    def feed_back(output, index):
        return output @ back * (index + v1.get_variable_scope().reuse)

    def cell():
        return contrib.rnn.OutputProjectionWrapper(library().BasicRNNCell(4), UNITS)

    layers = [cell(), contrib.cudnn_rnn.CudnnCompatibleGRUCell(4), contrib.rnn.LSTMBlockCell(6)]
    return (
        legacy.rnn_decoder(target, data("start", BATCH, 4), cell(), feed_back),
        legacy.basic_rnn_seq2seq(source, target[:1], library().MultiRNNCell(layers)),
        legacy.tied_rnn_seq2seq(source, target, cell(), feed_back),
    )


def losses(contrib):
    logits, targets = data("logits", BATCH, STEPS, CLASSES), ids(BATCH, STEPS)
    weights = tf.sequence_mask(LENGTHS, STEPS, tf.float32) * np.float32([0.5, 1, 0, 2])
    tensors = [logits, tf.constant(targets), weights]
    lists = [tf.unstack(each, axis=1) for each in tensors]
    legacy, flags = contrib.legacy_seq2seq, (True, False)

    def squared(labels, logits):
        return tf.square(logits[:, 0] - tf.cast(labels, tf.float32))

    results = [
        legacy.sequence_loss_by_example(*lists),
        legacy.sequence_loss_by_example(*lists, False, squared),
        legacy.sequence_loss(*lists),
        legacy.sequence_loss(*lists, False, False, squared),
        contrib.seq2seq.sequence_loss(*tensors, softmax_loss_function=squared),
    ]
    for options in itertools.product(flags, repeat=4):
        if not (options[0] and options[2]) and not (options[1] and options[3]):
            results.append(contrib.seq2seq.sequence_loss(*tensors, *options))
    return results


CASES = {
    **{name: lambda c, make=make: unrolled(make(c)) for name, make in CELLS.items()},
    "embedding": lambda c: unrolled(embedding(c), [*map(tf.constant, ids(2, BATCH, 1))]),
    **{
        case.__name__: case
        for case in (
            scopes_and_reuse,
            subclasses,
            static_stack,
            dynamic_stack,
            stacks_of_counting_cells,
            decoders,
            losses,
        )
    },
}
