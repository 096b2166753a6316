"""Where the names of TensorFlow 1 live now, and what to do about those that live nowhere.

Paths here are written without `compat.v1`. A name is listed only if it gives the variables and the
numbers of the original on TensorFlow 1.15, 2.6.5 and the newest release.
"""

from __future__ import annotations

import re

from . import api_names
from .api_names import is_below

V1 = "tensorflow.compat.v1"
CONTRIB = "tensorflow.contrib"
SLIM = "tf_slim"

_CELLS = """BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell LSTMStateTuple
    MultiRNNCell RNNCell ResidualWrapper"""
_RNN = """contrib.rnn contrib.rnn.python.ops.core_rnn contrib.rnn.python.ops.core_rnn_cell
    contrib.rnn.python.ops.core_rnn_cell_impl contrib.rnn.python.ops.gru_ops
    contrib.rnn.python.ops.lstm_ops contrib.rnn.python.ops.rnn contrib.rnn.python.ops.rnn_cell"""
_LAYERS = """contrib.slim contrib.layers contrib.layers.python.layers
    contrib.layers.python.layers.initializers contrib.layers.python.layers.layers
    contrib.layers.python.layers.normalization contrib.layers.python.layers.regularizers"""
_FRAMEWORK = """contrib.slim contrib.framework contrib.framework.python.ops
    contrib.framework.python.ops.variables"""
_OUTSIDE_ARG_SCOPES = """apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer
    sum_regularizer variance_scaling_initializer xavier_initializer xavier_initializer_conv2d"""

# Each row: the new module, the old modules below `tensorflow`, and the names.
_MOVES = (
    ("tensorflow.nn.rnn_cell", f"{_RNN} python.ops.rnn_cell python.ops.rnn_cell_impl", _CELLS),
    ("tensorflow.nn", _RNN, "static_bidirectional_rnn static_rnn static_state_saving_rnn"),
    (
        "tfnpu.contrib.rnn",
        _RNN,
        """EmbeddingWrapper GRUBlockCell GRUBlockCellV2 InputProjectionWrapper LSTMBlockCell
        LayerNormBasicLSTMCell OutputProjectionWrapper stack_bidirectional_dynamic_rnn
        stack_bidirectional_rnn""",
    ),
    (
        "tfnpu.contrib.cudnn_rnn",
        """contrib.cudnn_rnn contrib.cudnn_rnn.python.layers
        contrib.cudnn_rnn.python.layers.cudnn_rnn""",
        "CudnnGRU CudnnLSTM",
    ),
    (
        "tfnpu.contrib.cudnn_rnn",
        "contrib.cudnn_rnn contrib.cudnn_rnn.python.ops.cudnn_rnn_ops",
        "CudnnCompatibleLSTMCell",
    ),
    (
        "tfnpu.contrib.legacy_seq2seq",
        "contrib.legacy_seq2seq contrib.legacy_seq2seq.python.ops.seq2seq",
        "basic_rnn_seq2seq rnn_decoder sequence_loss sequence_loss_by_example tied_rnn_seq2seq",
    ),
    ("tfnpu.contrib.seq2seq", "contrib.seq2seq contrib.seq2seq.python.ops.loss", "sequence_loss"),
    (
        SLIM,
        _LAYERS,
        f"""{_OUTSIDE_ARG_SCOPES} avg_pool2d bias_add conv1d conv2d conv2d_transpose convolution2d
        dropout flatten fully_connected group_norm instance_norm layer_norm linear max_pool2d
        one_hot_encoding relu repeat separable_conv2d softmax stack""",
    ),
    (
        SLIM,
        _FRAMEWORK,
        """add_arg_scope arg_scope get_model_variables get_trainable_variables get_variables
        get_variables_to_restore model_variable variable""",
    ),
    # On 1.15, each name below is the same object in both places.
    (
        "tensorflow.nest",
        "contrib.framework.nest",
        "assert_same_structure flatten is_nested map_structure pack_sequence_as",
    ),
    ("tensorflow", "contrib.framework", "argsort is_tensor sort"),
    ("tensorflow", "contrib.util", "make_ndarray make_tensor_proto"),
    ("tensorflow", "python.framework.ops", "IndexedSlices Tensor"),
    ("tensorflow", "python.ops.array_ops", "stack unstack"),
    ("tensorflow", "python.ops.control_flow_ops", "Assert case cond switch_case while_loop"),
    ("tensorflow", "python.ops.random_ops", "random_crop"),
    ("tensorflow.nn", "python.ops.nn", "bidirectional_dynamic_rnn dynamic_rnn raw_rnn static_rnn"),
    ("tensorflow.graph_util", "python.framework.graph_util", "convert_variables_to_constants"),
    ("tensorflow.layers", "python.layers.base", "InputSpec Layer"),
    ("tensorflow.layers", "python.layers.core", "Dense Dropout Flatten dense dropout flatten"),
    ("tensorflow.layers", "python.layers.normalization", "BatchNormalization batch_normalization"),
    ("tensorflow.train", "pywrap_tensorflow python.pywrap_tensorflow", "NewCheckpointReader"),
)
HOMES = {
    f"tensorflow.{old}.{name}": f"{new}.{name}"
    for new, modules, names in _MOVES
    for old in modules.split()
    for name in names.split()
}
HOMES[f"{CONTRIB}.util.constant_value"] = "tensorflow.get_static_value"
HOMES[f"{CONTRIB}.framework.nest.is_sequence"] = "tensorflow.nest.is_nested"
HOMES["tensorflow.python.util.nest.is_sequence"] = "tensorflow.nest.is_nested"
_MODULES = frozenset(path.rpartition(".")[0] for path in HOMES)

_OTHER_KERAS = re.compile(r"(keras|tensorflow\.(python|contrib)\.keras)(?=\.|$)")
_INSIDE_KERAS = (
    (
        r"\.layers\.(advanced_activations|convolutional|convolutional_recurrent|core"
        r"|cudnn_recurrent|embeddings|local|merge|noise|normalization|pooling|recurrent|wrappers)\b",
        ".layers",
    ),
    (r"\.engine(\.\w+)?(?=\.(Input|InputLayer|InputSpec|Layer)\b)", ".layers"),
    (r"\.engine(\.\w+)?(?=\.(Model|Sequential)\b)", ".models"),
    (r"\.utils\.(data|generic|np|vis)_utils\b", ".utils"),
    (r"\.backend\.tensorflow_backend\b", ".backend"),
)

_NOT_IN_V1 = re.compile(
    r"tensorflow\.(compat\.v2|compiler|contrib|core|examples|models|python|pywrap_tensorflow|tools"
    r"|_(?!_version__)\w+)\b"
)
_KEEP_OR_PORT = "keep this code on TensorFlow 1.15, or"
# The first row that matches is used.
_WAYS_FORWARD = (
    (
        "tensorflow.examples tensorflow.contrib.learn.python.learn.datasets "
        "tensorflow.contrib.learn.datasets",
        "load the data with tf.keras.datasets, such as mnist.load_data(), and batch it yourself",
    ),
    (
        "tensorflow.estimator tensorflow.python.estimator tensorflow.keras.estimator "
        "tensorflow_estimator tensorflow.contrib.estimator tensorflow.contrib.learn "
        "tensorflow.contrib.tpu",
        "Estimators ended with TensorFlow 2.15; build the model in a graph of your own, and train "
        "it in a tf.train.MonitoredTrainingSession",
    ),
    (
        f"{CONTRIB}.cudnn_rnn.CudnnCompatibleGRUCell",
        "use tfnpu.CudnnCompatibleGRUCell; see NPU003",
    ),
    (
        f"{CONTRIB}.layers.batch_norm {CONTRIB}.slim.batch_norm",
        "tf_slim's fails on the newest release; use tf.layers.batch_normalization, whose "
        "defaults differ; see --explain NPU203",
    ),
    (f"{CONTRIB}.layers.optimize_loss", "call the optimizer's own minimize or apply_gradients"),
    (
        f"{CONTRIB}.layers {CONTRIB}.slim {CONTRIB}.framework",
        "tf_slim may have it, but it is not known to work there; try it, or use tf.layers",
    ),
    (f"{CONTRIB}.data", "most of that package is now in tf.data.experimental"),
    (f"{CONTRIB}.distributions", "most of that package is now in tensorflow_probability"),
    (f"{CONTRIB}.training.HParams", "use a types.SimpleNamespace or a dataclass"),
    (
        f"{CONTRIB}.rnn {CONTRIB}.seq2seq {CONTRIB}.legacy_seq2seq {CONTRIB}.crf",
        f"{_KEEP_OR_PORT} copy its Python source from 1.15 into your project",
    ),
    (
        f"{CONTRIB} tensorflow.tools.graph_transforms tensorflow.python.training.training_ops "
        "tensorflow.python.training.tracking tensorflow.python.eager.profiler "
        "tensorflow.python.distribute.distribution_strategy_context "
        "tensorflow.python.training.distribution_strategy_context",
        f"{_KEEP_OR_PORT} replace it with public functions",
    ),
)


def without_v1(path: str) -> str:
    while path.startswith(V1):
        path = "tensorflow" + path.removeprefix(V1)
    return path


def in_v1(path: str) -> str:
    """The path through `compat.v1`, if that has it."""
    is_public = is_below(path, "tensorflow") and not _NOT_IN_V1.match(path)
    return path.replace("tensorflow", V1, 1) if is_public else path


def home(path: str) -> str | None:
    """The new path of a name from `tf.contrib` or a private module."""
    old = next((prefix for prefix in api_names.prefixes(path) if prefix in HOMES), None)
    return old and HOMES[old] + path.removeprefix(old)


def has_moved_members(path: str) -> bool:
    return path in _MODULES


def is_another_keras(path: str) -> bool:
    """Whether the path is in the `keras` package or in TensorFlow's private copy of it."""
    return bool(_OTHER_KERAS.match(path))


def home_in_keras(path: str) -> str | None:
    """The path in `tf.keras` of a name from another Keras."""
    match = _OTHER_KERAS.match(path)
    if not match:
        return None
    rest = path[match.end() :]
    for inner, public in _INSIDE_KERAS:
        found = re.match(inner, rest)
        if found:
            rest = public + rest[found.end() :]
    public = f"tensorflow.keras{rest}"
    return public if api_names.is_in_every_keras(public) else None


def may_share_arg_scopes(path: str) -> bool:
    """Whether the name belongs to contrib's `arg_scope`, which cannot see tf_slim's layers."""
    is_apart = not set(path.split(".")).isdisjoint([*_OUTSIDE_ARG_SCOPES.split(), "nest"])
    packages = (f"{CONTRIB}.{name}" for name in ("slim", "layers", "framework"))
    return is_below(path, *packages) and not is_apart


def is_only_python(path: str) -> bool:
    """Whether an unused import of it can go. Other parts of contrib register ops as they load."""
    return path == CONTRIB or not _MODULES.isdisjoint(
        prefix for prefix in api_names.prefixes(path) if prefix.startswith(CONTRIB)
    )


def way_forward(path: str) -> str | None:
    """What to do about a name that a later release lacks. None if it is not known to be missing."""
    for packages, advice in _WAYS_FORWARD:
        if is_below(path, *packages.split()):
            return advice
    if api_names.listed(path, "gone"):
        return f"{_KEEP_OR_PORT} replace it"
    return "use a public name of tf.keras" if is_another_keras(path) else None
