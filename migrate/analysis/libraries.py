"""What we know about library functions, by name: which are pure, mutate or take a seed."""

import re
from collections.abc import Iterable


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STEP_METHODS = ("call", "__call__")
CELL_MEMBERS = ("state_size", "output_size")
SETUP_METHODS = _words("__init__ build zero_state get_initial_state get_config from_config")
CELL_NAME = re.compile(r"Cell|Wrapper")
# These base classes call no method of a subclass other than its step.
ABSTRACT_BASES = _words("object ABC RNNCell LayerRNNCell AbstractRNNCell Layer Module Model")
PROPERTIES = _words("property cached_property abstractproperty")
PLAIN_DECORATORS = _words(
    "property staticmethod classmethod abstractmethod abstractproperty setter override"
)

CELL_ARGUMENT = re.compile(r"cells?$|activation|_fn$|func|visitor")
"""Keywords whose value a cell calls at every step."""
SETUP_ARGUMENT = re.compile(r"initializer|regularizer|constraint|partitioner")
"""Keywords whose value is called once for each variable, with or without a loop."""
DESCRIPTION = re.compile(r"variables|weights|shape|dtype|_size$|^name$", re.IGNORECASE)
"""Attributes and collections that hold neither steps nor cells."""

INSERTING_METHODS = _words("append appendleft extend insert add update setdefault put")
MUTATING_METHODS = INSERTING_METHODS | _words(
    "pop popleft popitem remove discard clear sort reverse send write __next__ __setitem__"
)
PURE_METHODS = _words(
    """get_shape set_shape as_list with_rank with_rank_at_least with_rank_at_most is_fully_defined
    assert_is_compatible_with is_compatible_with assert_has_rank merge_with concatenate
    num_elements format join split startswith endswith lower upper strip replace items keys values
    get index count copy _replace _asdict astype reshape transpose reuse_variables zero_state"""
)

ELEMENT_METHODS = _words("get pop popleft setdefault copy items values")
"""These give what a container holds."""
SETTINGS = re.compile(r"(H?Params|Namespace|Config|Dict|Options|Flags|Settings)$")
"""Classes whose objects only hold values."""

HIGHER_ORDER = _words("partial map filter map_structure reduce starmap")
_SCALAR_BUILTINS = _words(
    """abs bool callable divmod float format hasattr int isinstance issubclass len pow range repr
    round slice str super type xrange AssertionError Exception KeyError NotImplementedError
    RuntimeError TypeError ValueError"""
)
ITERATING_BUILTINS = _words(
    "all any dict enumerate filter list map max min reversed set sorted sum tuple zip"
)
PURE_BUILTINS = _SCALAR_BUILTINS | ITERATING_BUILTINS | {"getattr"}
ITERATORS = _words("iter count cycle chain islice open map zip filter enumerate reversed")

_PURE_PYTHON = re.compile(
    r"(math|numpy(\.linalg)?)\.(?!save|load|put|copyto|place|fill_|set|from)\w+$"
    r"|functools\.(partial|reduce)$|collections\.(namedtuple|OrderedDict)$"
    r"|operator\.(add|sub|mul|neg|truediv|itemgetter)$|six\.moves\.(x?range|zip)$"
)
_PURE_MODULES = re.compile(
    r"tensorflow\.(.*\.)?(math|linalg|sparse|nn|nest|dtypes|activations|initializers|regularizers"
    r"|(gen_)?(math|array|nn)_ops|(init|clip|embedding|nn_impl)(_ops)?|tensor_shape)\.\w+$"
)
_PURE_OPERATIONS = _words(
    """abs add add_n argmax argmin batch_dot bias_add boolean_mask broadcast_to case cast ceil
    clip clip_by_norm clip_by_value complex concat concatenate cond constant convert_to_tensor cos
    cumprod cumsum diag dimension_value div divide dot einsum equal erf exp expand_dims eye fill
    floor floordiv gather gather_nd greater greater_equal hard_sigmoid identity imag is_tensor
    less less_equal log log1p logical_and logical_not logical_or map_fn matmul matrix_diag max
    maximum mean min minimum mod multiply negative norm not_equal one_hot ones ones_like pad pow
    range rank real reciprocal reduce_all reduce_any reduce_logsumexp reduce_max reduce_mean
    reduce_min reduce_prod reduce_sum relu reshape reverse round rsqrt scalar_mul sequence_mask
    shape sigmoid sign sin size slice softmax softplus split sqrt square squared_difference squeeze
    stack stop_gradient subtract sum tanh tensordot tile to_float to_int32 transpose truediv
    unstack where zeros zeros_like int_shape
    acos angle argsort asin atan atan2 conj cosh expm1 fft ifft is_finite is_nan matrix_band_part
    matrix_inverse matrix_solve matrix_transpose reverse_sequence roll sinh sparse_add
    sparse_matmul sparse_tensor_dense_matmul sparse_tensor_to_dense tan trace
    Dimension TensorShape LSTMStateTuple control_dependencies device name_scope variable_scope
    get_variable get_variable_scope
    dense conv1d conv2d flatten fully_connected linear _linear layer_norm"""
)
# The position of `seed` in each random operation.
SEED_POSITIONS = {
    "DropoutWrapper": 7,
    "LayerNormBasicLSTMCell": 8,
    "Dropout": 2,
    "dropout": 3,
    "random_normal": 4,
    "random_uniform": 4,
    "truncated_normal": 4,
    "normal": 4,
    "uniform": 4,
    "multinomial": 2,
    "categorical": 3,
}
# They keep a moving average, or add a loss, each time that they are called.
UPDATING_LAYERS = _words("BatchNormalization BatchNorm ActivityRegularization")
KNOWN_EFFECTS = re.compile(
    r"batch_norm|\.summary\.\w+$|\.[pP]rint$|py_func|add_(weight|variable|loss|update|metric)"
    r"|^(numpy\.)?random\.(?!RandomState|default_rng)\w+$"
)
"""Functions known to have side effects. They count even if a step only might call them."""
_RETURNS_ARGUMENT = re.compile(
    r"\.nest\.|\.(convert_to_tensor|cast|to_float|add_n|dropout|LSTMStateTuple)$"
)


def is_tensorflow(path: str) -> bool:
    return path.partition(".")[0] in ("tensorflow", "keras", "tf_keras", "tfnpu")


def is_pure(path: str) -> bool:
    """Whether the function is pure: a second call with the same arguments has no new effect."""
    if not is_tensorflow(path):
        return bool(_PURE_PYTHON.match(path))
    name = path.rpartition(".")[2]
    if name[0].isupper():  # A layer made in the step has new variables each time.
        return name in _PURE_OPERATIONS or ".initializers." in path
    return (
        name in _PURE_OPERATIONS
        or name in SEED_POSITIONS
        or name.endswith("_initializer")
        or (bool(_PURE_MODULES.match(path)) and not name.endswith(("_rnn", "_sampler")))
    )


def may_return_argument(paths: Iterable[str], names: set[str]) -> bool:
    """Whether an external function may return one of its arguments, or a container of one."""
    if ours := [path for path in paths if is_tensorflow(path)]:
        return any(_RETURNS_ARGUMENT.search(path) for path in ours)
    return not names & (_SCALAR_BUILTINS | {"run", "eval", "numpy", "get_shape"})
