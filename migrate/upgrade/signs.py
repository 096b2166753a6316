"""Reads from one file the signs of which TensorFlow it was written for."""

import ast
import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from ..base import api_names, known_names, new_homes
from ..base.api_names import is_below
from .symbols import Binding, Symbols, Use, modules_of


class Sign(enum.Enum):
    TF1 = "uses a name or an argument that TensorFlow 2 lacks"
    COMPAT = "builds graphs through compat.v1, so it may have run on either"
    TF2 = "uses a name that TensorFlow 1.15 or Keras 2 lacks"
    EAGER = "looks like eager code"
    TWO_MEANINGS = "makes a call that TensorFlow 1 and 2 both accept, with different results"
    TAPE = "takes gradients as eager code does"
    DISABLES_V2 = "calls disable_v2_behavior"
    DISABLES_EAGER = "calls disable_eager_execution"
    ENABLES = "turns on a part of TensorFlow 2's behaviour as it is imported"
    NEEDS_ITS_KERAS = "uses a part of another Keras that tf.keras lacks"
    NEEDS_ITS_SLIM = "uses a part of contrib's layers that cannot move to tf_slim"


_GRAPH_NAMES = re.compile(
    r"tensorflow\.(placeholder|get_variable|variable_scope|layers|estimator|train\.\w+Optimizer"
    r"|nn\.(rnn_cell|\w+_rnn)|disable_(v2_behavior|eager_execution)|enable_eager_execution)\b"
)
_ENABLERS = re.compile(
    r"tensorflow\.enable_(eager_execution|resource_variables|control_flow_v2|v2_tensorshape"
    r"|tensor_equality)$"
)
_ONLY_TF2 = re.compile(
    r"tf_keras\b|tensorflow\.(compat\.v2\.)?enable_v2_behavior"
    r"|(tensorflow\.)?keras\.(ops|random|saving|src|distribution|config|tree)\b"
)
_ONLY_TF1 = re.compile(
    r"tensorflow\.(contrib|examples)\b|keras\.(backend\.(\w+\.)?[gs]et_session|layers\.CuDNN)"
)
_OLD_KEYWORDS = frozenset({"keep_prob", "keep_dims", "reduction_indices", "squeeze_dims"})
_KEEP_OLD_KEYWORDS = ("tensorflow.python", "tensorflow.raw_ops", "tensorflow.compat.v2")
_KERAS_GATED_RNN = re.compile(r"(tensorflow\.)?keras\.layers\.(\w+\.)?(?P<kind>LSTM|GRU)(Cell)?")
_CHANGED_DEFAULTS = {
    "LSTM": {"recurrent_activation"},
    "GRU": {"recurrent_activation", "reset_after"},
}
_KERAS_PLUGINS = re.compile(r"keras_(?!applications|preprocessing)\w+|kapre|qkeras|seq2seq")


@dataclass
class Signs:
    """Each sign comes with the name that gave it."""

    found: dict[Sign, str] = field(default_factory=dict)
    if_taken: dict[str, tuple[Sign, str]] = field(default_factory=dict)
    """The signs that count if another file takes the global of this name."""
    loads_tensorflow: bool = False
    is_script: bool = False
    """Whether it tests `__name__`, and so may start a process although other files import it."""


def read(symbols: Symbols) -> Signs:
    signs = Signs()

    def add(sign: Sign, name: str) -> None:
        signs.found.setdefault(sign, short(name))

    for place in symbols.imports:
        for module in modules_of(place.statement):
            signs.loads_tensorflow |= known_names.loads_tensorflow(module)
            if _KERAS_PLUGINS.fullmatch(module.partition(".")[0]):
                add(Sign.NEEDS_ITS_KERAS, module)
    for binding in symbols.bindings:
        path = binding.path or ""
        for sign in _of_binding(binding, path):
            add(sign, path)
        if tie := _tie(path):
            signs.if_taken[binding.name] = tie, short(path)
            if binding.has_hidden_uses or (binding.name == "*" and symbols.unbound):
                add(tie, path)
    for use in symbols.uses:
        signs.loads_tensorflow = True
        for sign in _of_use(use, symbols):
            add(sign, use.path)
    signs.loads_tensorflow |= bool(symbols.indirect)
    if signs.loads_tensorflow and "numpy" in symbols.methods:
        add(Sign.EAGER, ".numpy()")
    return signs


def short(path: str) -> str:
    """The path as people write it."""
    return re.sub(r"^tensorflow\.(?!python|examples|tools)", "tf.", new_homes.without_v1(path))


def _of_binding(binding: Binding, path: str) -> Iterator[Sign]:
    if binding.name == "tf" and path == new_homes.V1:
        yield Sign.COMPAT
    if binding.name == "tf" and path == "tensorflow.compat.v2":
        yield Sign.TF2
    if not binding.place.is_guarded:
        yield from _of_name(path)


def _of_use(use: Use, symbols: Symbols) -> Iterator[Sign]:
    path = new_homes.without_v1(use.path)
    if not use.place.is_guarded:
        yield from _of_name(use.path)
        if use.call and path == use.path and (sign := _of_arguments(path, use.call)):
            yield sign
    if _GRAPH_NAMES.match(path):
        yield Sign.COMPAT
    if path in ("tensorflow.GradientTape", "tensorflow.function"):
        yield Sign.EAGER
    if path == "tensorflow.GradientTape":
        yield Sign.TAPE
    if path == "tensorflow.disable_v2_behavior":
        yield Sign.DISABLES_V2
    if path == "tensorflow.disable_eager_execution":
        yield Sign.DISABLES_EAGER
    if _ENABLERS.match(path) and use.place.scope is symbols.top:
        yield Sign.ENABLES
    if not use.defines and (tie := _tie(path)):
        yield tie


def _of_name(path: str) -> Iterator[Sign]:
    bare = new_homes.without_v1(path)
    if _ONLY_TF1.match(bare) or api_names.listed(path, "tf1_only"):
        yield Sign.TF1
    elif _ONLY_TF2.match(bare) or api_names.listed(path, "tf2_only"):
        yield Sign.TF2


def _of_arguments(path: str, call: ast.Call) -> Sign | None:
    keywords = {keyword.arg for keyword in call.keywords}
    if layer := _KERAS_GATED_RNN.fullmatch(path):
        return None if _CHANGED_DEFAULTS[layer["kind"]] <= keywords else Sign.TWO_MEANINGS
    if not is_below(path, "tensorflow") or is_below(path, *_KEEP_OLD_KEYWORDS):
        return None
    if path == "tensorflow.nn.dropout" and len(call.args) > 1:
        return _of_dropout(call.args[1])
    if path == "tensorflow.image.resize":
        return Sign.TWO_MEANINGS
    return Sign.TF1 if keywords & _OLD_KEYWORDS else None


def _of_dropout(share: ast.expr) -> Sign:
    """TensorFlow 1 reads the second argument as the share to keep, and 2 as the share to drop."""
    match share:
        case ast.Name(id=name) | ast.Attribute(attr=name) if "keep" in name.lower():
            return Sign.TF1
        case ast.BinOp(ast.Constant(1), ast.Sub(), rest) if _of_dropout(rest) is Sign.TF1:
            return Sign.TF2
    return Sign.TWO_MEANINGS


def _tie(path: str) -> Sign | None:
    """The sign of a name that cannot move, and so keeps the rest of its library in place."""
    path = new_homes.without_v1(path)
    if is_below(path, "keras") and not new_homes.home_in_keras(path):
        return Sign.NEEDS_ITS_KERAS
    if new_homes.may_share_arg_scopes(path) and not new_homes.home(path):
        return Sign.NEEDS_ITS_SLIM
    return None
