"""What later releases must keep. Add to these lists freely; change or remove nothing."""

import argparse
import dataclasses
import inspect
import operator
import pkgutil
import sys

import pytest
import tensorflow as tf

import tfnpu
import tfnpu.contrib
import tfnpu_migrate
from tfnpu._src import compat
from tfnpu._src.commands import cli

LOOP_OPTIONS = (
    "dtype=None, sequence_length=None, scope=None, *, time_major=True, training=None, engine='auto'"
)
DROP_IN_OPTIONS = (
    "dtype=None, parallel_iterations=None, swap_memory=False, time_major=False, scope=None, *, "
    "engine='auto'"
)
LOOPS = {
    "npu_dynamic_rnn": f"(cell, inputs, initial_state=None, {LOOP_OPTIONS})",
    "npu_bidirectional_dynamic_rnn": (
        f"(cell_fw, cell_bw, inputs, initial_state_fw=None, initial_state_bw=None, {LOOP_OPTIONS})"
    ),
}
SIGNATURES = {
    **LOOPS,
    **{f"npu_rnn.{name}": signature for name, signature in LOOPS.items()},
    "npu_rnn.dynamic_rnn": (
        f"(cell, inputs, sequence_length=None, initial_state=None, {DROP_IN_OPTIONS})"
    ),
    "npu_rnn.bidirectional_dynamic_rnn": (
        "(cell_fw, cell_bw, inputs, sequence_length=None, initial_state_fw=None, "
        f"initial_state_bw=None, {DROP_IN_OPTIONS})"
    ),
    "npu_rnn.stack_steps": "(steps)",
    "npu_rnn.unstack_steps": "(outputs)",
    "CudnnCompatibleGRUCell": "(num_units, reuse=None, kernel_initializer=None, **layer_kwargs)",
    "CudnnCompatibleGRUCell.zero_state": "(batch_size, dtype)",
    "CudnnCompatibleGRUCell.get_initial_state": "(inputs=None, batch_size=None, dtype=None)",
    "GRU": (
        "(units, num_layers=1, bidirectional=False, dropout=0.0, *, return_sequences=False, "
        "return_state=False, reverse=False, time_major=False, kernel_initializer='glorot_uniform', "
        "bias_initializer='zeros', seed=None, engine='auto', **layer_kwargs)"
    ),
    "GRU.call": (
        "(inputs, initial_state=None, mask=None, training=None, lengths=None, inputs_mask=None)"
    ),
    "GRU.from_weights": "(source, **options)",
    "GRU.to_weights": "()",
    **{
        f"layers.{name}": "(*args, engine='auto', **kwargs)"
        for name in ("RNN", "SimpleRNN", "GRU", "LSTM")
    },
    "gru_cell": (
        "(X, initial_hidden_state, W, R, B, hidden_size, activations=None, activations_alpha=None, "
        "activations_beta=None, clip=0.0, linear_before_reset=False, name=None)"
    ),
    "ascend.dropout": "(x, keep_prob, noise_shape=None, seed=None, name=None)",
    "ascend.DynamicRNN": (
        "(hidden_size, dtype, cell_type='LSTM', direction='UNIDIRECTIONAL', cell_depth=1, "
        "use_peephole=False, keep_prob=1.0, cell_clip=-1.0, num_proj=0, time_major=True, "
        "activation='tanh', forget_bias=0.0, is_training=True)"
    ),
    "ascend.DynamicRNN.call": (
        "(x, seq_length=None, init_h=None, init_c=None, weight=None, bias=None)"
    ),
    "ascend.DynamicGRUV2": (
        "(hidden_size, dtype, direction='UNIDIRECTIONAL', cell_depth=1, keep_prob=1.0, "
        "cell_clip=-1.0, num_proj=0, time_major=True, activation='tanh', gate_order='zrh', "
        "reset_after=True, is_training=True)"
    ),
    "ascend.DynamicGRUV2.call": "(x, seq_length=None, init_h=None)",
    "select_device": "(prefer=None, strict=False)",
    "session_config": "(config=None, *, prefer=None, strict=False)",
    "place_sessions": "()",
    "weights.read": "(path, name=None, *, format=None, **options)",
    "weights.read_all": "(path, *, format=None, **options)",
    "weights.write": "(gru, path, *, format=None, force=False, **options)",
    "layers.from_weights": "(source, *, return_sequences=True, batch_size=None, **options)",
    "weights.stack": "(layers)",
    "weights.Activation": "(name, alpha=None, beta=None)",
    "weights.Direction": "(input_kernel, state_kernel, input_bias, state_bias)",
    "weights.LSTMDirection": (
        "(input_kernel, state_kernel, input_bias, state_bias, peepholes=None, projection=None)"
    ),
}
OTHER_NAMES = {
    "ascend",
    "contrib",
    "layers",
    "npu_rnn",
    "weights",
    "weights.GRUWeights",
    "weights.LSTMWeights",
    "weights.RNNWeights",
    "weights.WeightsError",
}
# Their arguments are the originals'.
CONTRIB = {
    "cudnn_rnn": "CudnnCompatibleGRUCell CudnnCompatibleLSTMCell CudnnGRU CudnnLSTM",
    "legacy_seq2seq": (
        "basic_rnn_seq2seq rnn_decoder sequence_loss sequence_loss_by_example tied_rnn_seq2seq"
    ),
    "rnn": (
        "EmbeddingWrapper GRUBlockCell GRUBlockCellV2 InputProjectionWrapper LSTMBlockCell "
        "LayerNormBasicLSTMCell OutputProjectionWrapper stack_bidirectional_dynamic_rnn "
        "stack_bidirectional_rnn"
    ),
    "seq2seq": "sequence_loss",
}

SOURCE_FLAGS = (
    "--from --activations --clip --gate-order --depth --units --num-layers --bidirectional "
    "--unidirectional --dtype --kind --activation --forget-bias --cell-clip --projection-clip "
    "--cell"
)
COMMANDS = {
    "devices": "--prefer --strict",
    "selftest": "--prefer --strict --engine --timeout",
    "inspect": SOURCE_FLAGS,
    "convert": (
        f"{SOURCE_FLAGS} --name --to --force --scope --to-gate-order --to-forget-bias --steps "
        "--batch-size --to-cell --no-bias"
    ),
    "verify": "--steps --against --against-python -m",
}
CODEMOD_FLAGS = (
    "--check --diff --target --place-devices --unsafe-fixes --select --ignore --list-rules "
    "--explain --exclude --no-gitignore --stdin-filename -j --jobs --output-format -q --quiet "
    "-v --verbose --dynamic-rnn --tf2 --all"
)
RULES = [*range(1, 9), 11, 12, *range(101, 106), 900, *range(201, 205)]


def without_types(function):
    if inspect.isclass(function):
        function = function.__new__ if issubclass(function, tuple) else function.__init__
    parameters = [
        parameter.replace(annotation=inspect.Parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "_cls")
    ]
    return str(inspect.Signature(parameters))


def flags(parser):
    return {flag for action in parser._actions for flag in action.option_strings} - {"-h", "--help"}


def test_signatures():
    actual = {name: without_types(operator.attrgetter(name)(tfnpu)) for name in SIGNATURES}
    assert actual == SIGNATURES


@pytest.mark.parametrize(
    "module", [tfnpu, tfnpu.ascend, tfnpu.layers, tfnpu.npu_rnn, tfnpu.weights]
)
def test_a_module_shows_its_public_names_and_no_other(module):
    paths = (f"tfnpu.{name}".rpartition(".") for name in {*SIGNATURES, *OTHER_NAMES})
    expected = {name for owner, _, name in paths if owner == module.__name__}
    assert set(module.__all__) == expected
    assert {name for name in vars(module) if not name.startswith("_")} == expected


def test_contrib_loads_on_first_use_and_shows_its_names(monkeypatch):
    monkeypatch.delitem(vars(tfnpu), "contrib")
    assert tfnpu.contrib.__all__ == list(CONTRIB)
    for name, names in CONTRIB.items():
        module = getattr(tfnpu.contrib, name)
        assert module.__all__ == names.split()
        assert sorted(name for name in vars(module) if not name.startswith("_")) == names.split()


@pytest.mark.skipif(not compat.TENSORFLOW_1, reason="needs tf.contrib")
def test_contrib_has_the_signatures_of_the_originals():
    paths = [f"{module}.{name}" for module, names in CONTRIB.items() for name in names.split()]
    for path in [*paths, "cudnn_rnn.CudnnGRU.call", "cudnn_rnn.CudnnLSTM.call"]:
        ours, theirs = (
            without_types(operator.attrgetter(path)(c)) for c in (tfnpu.contrib, tf.contrib)
        )
        assert ours.replace(", **layer_kwargs", "") == theirs


def test_there_is_no_other_public_module():
    modules = {module.name for module in pkgutil.iter_modules(tfnpu.__path__)}
    public = {name for name in modules if not name.startswith("_")}
    assert public == {"ascend", "contrib", "layers", "npu_rnn", "weights"}
    assert tfnpu_migrate.__all__ == []


def test_the_fields_of_weights_and_placements():
    def fields(cls):
        return " ".join(field.name for field in dataclasses.fields(cls))

    assert fields(tfnpu.weights.GRUWeights) == (
        "layers reset_after activations clip backwards name format notes sources"
    )
    assert fields(tfnpu._src.devices.Placement) == "kind index passed_over"
    assert issubclass(tfnpu.weights.WeightsError, ValueError)


def test_the_flags_of_tfnpu():
    [commands] = [a for a in cli._parser()._actions if isinstance(a, argparse._SubParsersAction)]
    actual = {name: flags(parser) for name, parser in commands.choices.items()}
    assert actual == {name: set(words.split()) for name, words in COMMANDS.items()}


@pytest.mark.skipif(sys.version_info < (3, 10), reason="the codemod needs Python 3.10")
def test_the_flags_and_rules_of_the_codemod():
    from tfnpu_migrate.cli import arguments
    from tfnpu_migrate.rules import catalog

    assert flags(arguments._parser()) == set(CODEMOD_FLAGS.split())
    assert set(catalog.summaries()) == {f"NPU{number:03}" for number in RULES}
