"""The tests that run only under `--thorough`, as patterns for the start of their ids.

Engines are listed by name, so a new one runs in full on every stack.
"""

import os
import re
import sys

_CONFORMANCE = r"tests/tfnpu/engines/test_conformance\.py::"
_LOOPS = r"tests/tfnpu/loop/test_dynamic_rnn\.py::"
_VERIFY = r"tests/tfnpu/verify/test_"

_ON_EVERY_STACK = [
    # "fused" keeps this case of the code that the three share, and all keep the stack of two.
    _CONFORMANCE + r"test_stacks_in_both_directions\[one_cell-(xla|cudnn)\]",
    # These engines run the same code for both, and "fused" and "loop" keep the last output.
    _CONFORMANCE + r"test_partly_used_results\[last_output-(unroll|xla|cudnn)\]",
    # Pairs in place of a product: each value of each parameter stays, with every engine.
    _CONFORMANCE + r"test_every_way_of_running\[session_v2-(xla|cudnn)\]",
    _CONFORMANCE + r"test_unknown_steps_and_batch\[session_v1-(xla|cudnn)\]",
    _CONFORMANCE + r"test_zero_steps\[(0-lengths1|1-None)-(loop|fused|xla|cudnn)\]",
    # Other cases take these engines through the same casts and the same second derivative.
    _CONFORMANCE + r"test_half_precision\[bfloat16-.*-(unroll|cudnn)\]",
    _CONFORMANCE + r"test_gradient_of_a_gradient\[(eager-xla|function-cudnn)\]",
    # The other direction proves that the names are equal.
    r"tests/tfnpu/cells/test_gru_cell\.py::.*\[(wrapped|bidirectional|shared)-to the original\]",
    # The first 26 programs hold every form.
    r"tests/migrate/test_random_programs\.py::\w+\[(2[6-9]|[3-9]\d)\]",
    r"tests/scripts/test_benchmark\.py::test_a_tiny_run_of_the_other_sections",
    # Each starts TensorFlow anew. The watcher's tests cover the same cases in this process.
    _VERIFY + r"programs\.py::\w+\[(?!bidirectional_with_lengths)",
    _VERIFY + r"command\.py::test_(from_the_migration|stops_an_eager|stops_fit)",
    _VERIFY + r"watcher\.py::test_rounding_is_no_difference\[float(16|64)",
    # Other cases cover the same code, at a fraction of the graph.
    _VERIFY + r"watcher\.py::test_(effects.*session_v2|a_call_inside.*map|both_dir|an_unk.*\[2)",
    _VERIFY + r"watcher\.py::test_dropout_is_no_difference\[keras-(function|session)",
]

# tf115 keeps these cases of sessions.
_ON_KERAS3 = [
    _VERIFY + r"command\.py::test_catches_imported_cells",
    _VERIFY + r"watcher\.py::(.*session_v1|test_(a_call_inside|the_|stops_after))",
]

# tf_keras has the Python and TensorFlow of keras3, so it needs only what depends on Keras.
_ON_TF_KERAS = [
    r"tests/migrate/(?!test_programs\.py)",
    r"tests/scripts/test_(benchmark|checks|corpus|demo|environments|interpreters)\.py",
    r"tests/tfnpu/\w+/test_(cli|cudnn|devices|ngraph)\.py",
    r"tests/tfnpu/engines/native/(?!test_engine\.py::test_a_(model|saved))",
    _VERIFY + r"(?!watcher\.py::test_(dropout_is|a_dropout|a_tf1|fit|a_session_script))",
    _LOOPS + r"test_(nests|steps_that|a_tensor_array|lengths_of_any|static_shapes)",
    _LOOPS + r"test_tf1_cells_match_static_rnn\[unroll",
    _LOOPS + r"test_keras_cells_match_the_keras_rnn_layer\[lstm-jit",
    _CONFORMANCE + r"test_(xla_carries|fused_with|a_jacobian)",
    _CONFORMANCE + r"\w+\[(.*-)?(unroll|cudnn)[]-]",
    _CONFORMANCE + r"\w+\[jit-(loop|fused|xla)\]",
    _CONFORMANCE + r"(?!test_every_way|test_saved_model)\w+\[(.*-)?xla[]-]",
    _CONFORMANCE
    + r"(?!test_every_way|test_saved_model|test_stacks|test_\w+_precision)"
    + r"\w+\[(.*-)?(loop|fused)[]-]",
]

# The stand-in for cuDNN is slow. The old stacks keep its modes, lengths, padding and recordings.
_ON_OLD_STACKS = [
    _VERIFY + r"command\.py::test_stops_a_script",  # keras3 keeps it.
    _CONFORMANCE + r"test_(stacks|zero_steps|partly_used|\w+_precision)\w*\[(.*-)?cudnn\]",
]

# Code in the style of TensorFlow 1 runs on the stacks to either side, tf115 and tf_keras.
_ON_TF26 = [
    _VERIFY + r"(command|programs)\.py",
    _VERIFY + r"watcher\.py::(.*session_v1|test_(a_call_inside|both|the_|a_dropout|stops))",
    r"tests/migrate/test_programs\.py::test_same_",
    r"tests/test_docs\.py::test_the_guide",
    # keras3 keeps these. The toy task, the kill, the two workers and the NPU's mode stay.
    r"tests/scripts/translator/test_commands\.py::test_(pieces|speed|a_messy|two_mirrored)",
    _LOOPS + r"test_tf1_cells_match_static_rnn\[unroll",
]


def needs_thorough(test_id):
    return any(re.match(pattern, test_id) for pattern in _ON_EVERY_STACK + _on_this_stack())


def _on_this_stack():
    if sys.version_info >= (3, 10):
        return _ON_TF_KERAS if os.environ.get("TF_USE_LEGACY_KERAS") == "1" else _ON_KERAS3
    from tfnpu._src import compat  # Late, so that the codemod's tests need not wait for TensorFlow.

    return _ON_OLD_STACKS + ([] if compat.TENSORFLOW_1 else _ON_TF26)
