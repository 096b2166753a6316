"""Every difference between the four supported stacks. No other module tests a version."""

from __future__ import annotations

import contextlib
import functools
import importlib
import itertools
import sys
from types import FrameType
from typing import Any, Callable, Iterator, TypeVar

import tensorflow as tf

_Class = TypeVar("_Class", bound=type)
_Function = TypeVar("_Function", bound=Callable[..., Any])

keras = tf.keras

_VERSION = tuple(map(int, tf.__version__.split(".")[:2]))
_UP_TO_2_6 = _VERSION <= (2, 6)

TENSORFLOW_1 = _VERSION < (2, 0)
KERAS_3 = hasattr(keras, "ops")

NPU_ADAPTER = "npu_bridge" if TENSORFLOW_1 else "npu_device"
NPU_ADAPTER_NEEDS = "TensorFlow 1.15" if TENSORFLOW_1 else "TensorFlow 2.6.5"

# TensorFlow 1's static_rnn returns a Keras cell's only state bare, even if it was given a list.
ALWAYS_UNWRAPS_KERAS_STATE = TENSORFLOW_1

HAS_XLA = not TENSORFLOW_1

# Earlier releases would write an old .h5 file under the name .keras or .weights.h5.
SAVES_KERAS_ARCHIVES = _VERSION >= (2, 13)


class _Keras3Cell(keras.layers.Layer):  # type: ignore[name-defined]
    """A cell base class for Keras 3, which has no variable scopes."""

    def __init__(self, reuse: Any, **layer_kwargs: Any) -> None:
        if reuse:
            raise ValueError(
                f"reuse={reuse!r} needs variable scopes, which Keras 3 does not have. To share "
                "weights, make the cell once and pass the same cell object to every call."
            )
        super().__init__(**layer_kwargs)

    def _add_scoped_weight(self, name: str, shape: list[int], initializer: Any) -> Any:
        return self.add_weight(
            name=name.replace("/", "_"), shape=shape, initializer=initializer or "glorot_uniform"
        )


if KERAS_3:
    CellBase: Any = _Keras3Cell
else:
    _RNNCell = tf.compat.v1.nn.rnn_cell.RNNCell

    class _Keras2Cell(_RNNCell):  # type: ignore[misc, valid-type]
        """A cell base class that obeys variable scopes, `reuse` and the TF1 wrappers."""

        def __init__(self, reuse: Any, **layer_kwargs: Any) -> None:
            # RNNCell takes its dtype from its first input, whatever the policy. That is right
            # but for mixed precision, where the weights have to stay float32.
            if not TENSORFLOW_1:
                policy = layer_kwargs.get("dtype") or keras.mixed_precision.global_policy()
                if "mixed" in str(getattr(policy, "name", policy)):
                    layer_kwargs = {"autocast": True, **layer_kwargs, "dtype": policy}
            super().__init__(_reuse=reuse, **layer_kwargs)

        def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:
            # Skip RNNCell.__call__, as TensorFlow's own cells do. It pins the first variable
            # scope that it sees and refuses Keras's keyword arguments.
            return super(_RNNCell, self).__call__(inputs, state, scope=scope, **kwargs)

        def _add_scoped_weight(self, name: str, shape: list[int], initializer: Any) -> Any:
            must_share = self._reuse or tf.compat.v1.get_variable_scope().reuse is True
            if not (must_share or runs_in_sessions()):
                name = self._unused_name(name)
            return self.add_weight(name, shape=shape, initializer=initializer)

        def _unused_name(self, name: str) -> str:
            """Give each cell of a TensorFlow 2 program its own weights, as eager code does.

            A name that a cell took inside a tf.function stays taken. Another cell would be
            refused it or, once eager code has opened a variable scope, silently share it.
            """
            self._set_scope(None)
            stores = tf.compat.v1.get_collection(("__variable_store",))
            taken = getattr(stores[0], "_vars", ()) if stores else ()
            names = (f"{name}_{n}" if n else name for n in itertools.count())
            return next(free for free in names if f"{self._scope.name}/{free}" not in taken)

    CellBase = _Keras2Cell


def register_with_keras(cls: _Class) -> _Class:
    """Let Keras load saved models that hold `cls` without being given `custom_objects`."""
    # TensorFlow 1.15 and old .h5 files know a class by its bare name.
    if TENSORFLOW_1 or not hasattr(keras.layers, cls.__name__):
        keras.utils.get_custom_objects()[cls.__name__] = cls
    if not TENSORFLOW_1:
        keras.utils.register_keras_serializable("tfnpu")(cls)
    return cls


def serialize_initializer(initializer: Any) -> Any:
    """What Keras can load `initializer` from, even if it is one of TensorFlow's own."""
    if not callable(initializer):
        return initializer
    saved = keras.initializers.serialize(initializer)
    if KERAS_3 and type(initializer).__module__.startswith("tensorflow."):
        # Keras 3 cannot load these, but has its own of the same names, with no dtype.
        config = {key: value for key, value in saved["config"].items() if key != "dtype"}
        if config.get("maxval", 1.0) is None:
            config["maxval"] = 1.0
        return {"class_name": saved["class_name"], "config": config}
    return saved


def with_initializers(config: dict[str, Any]) -> dict[str, Any]:
    """A layer's config with its serialized initializers made into objects again."""
    saved = [k for k, v in config.items() if k.endswith("_initializer") and isinstance(v, dict)]
    return {**config, **{key: keras.initializers.get(config[key]) for key in saved}}


def skip_autograph(function: _Function) -> _Function:
    """Keep AutoGraph out of `function`, as it keeps out of TensorFlow's own `static_rnn`.

    Converting our code would take longer than tracing it. `do_not_convert` would also switch
    AutoGraph off for the user's cell, which may need it, so this sets only its marker.
    """
    if TENSORFLOW_1:
        return tf.autograph.experimental.do_not_convert()(function)
    function.autograph_info__ = None  # type: ignore[attr-defined]
    return function


def inner_layers(layer: Any) -> list[Any]:
    """The layers that a Keras layer holds directly, such as the cells in a stack or wrapper."""
    if not TENSORFLOW_1:
        return list(layer._flatten_layers(recursive=False, include_self=False))
    held = getattr(layer, "_layers", [])  # Many TF1 cells never call their base's constructor.
    return [inner for inner in tf.nest.flatten(held) if isinstance(inner, keras.layers.Layer)]


def adopt_outer_dropout_masks(cell: Any) -> None:
    """Give a Keras cell, inside a loop's body, the dropout masks that it drew outside."""
    # From TensorFlow 2 until Keras 3, masks are cached for each graph, and a body is a new graph.
    for name in ("_dropout_mask_cache", "_recurrent_dropout_mask_cache"):
        cache = getattr(cell, name, None)
        mask = None if cache is None else cache._get_recursive(cache._key())
        if cache is not None and mask is not None:
            cache.setdefault(default=mask)


def forget_loop_body(cell: Any) -> None:
    """Let a TF1 cell be called again after a `While` op has traced it in a session's graph."""
    # It caches the variable scope of its second call, and entering that enters the body's graph.
    if KERAS_3 or tf.executing_eagerly():
        return
    # By attributes, since TF1 cells do not all track the cells that they wrap.
    pending, seen = [cell], set()
    while pending:
        holder = pending.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        attributes = getattr(holder, "__dict__", {})
        scope = attributes.get("_always_reuse_variable_scope")
        if getattr(getattr(scope, "_graph", None), "building_function", False):
            del attributes["_always_reuse_variable_scope"]
        for value in attributes.values():
            items = value if isinstance(value, (list, tuple)) else [value]
            pending += [item for item in items if isinstance(item, keras.layers.Layer)]


def hide_from_tapes(tensor: tf.Tensor) -> tf.Tensor:
    """The same values, in a tensor whose uses no `tf.GradientTape` records."""
    if not _UP_TO_2_6:
        return tf.stop_gradient(tensor)
    # Old tapes record past stop_gradient, but lose track of integers. A bitcast copies nothing.
    integers = {2: tf.int16, 4: tf.int32, 8: tf.int64}[tensor.dtype.size]
    return tf.bitcast(tf.bitcast(tf.stop_gradient(tensor), integers), tensor.dtype)


def building_session_graph() -> bool:
    """Whether ops are going straight into a `tf.Session`'s graph, outside all control flow."""
    if tf.executing_eagerly():
        return False
    graph = tf.compat.v1.get_default_graph()
    return not graph.building_function and graph._get_control_flow_context() is None


def inside_xla() -> bool:
    """Whether the ops that are made now go into a function that XLA compiles."""
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    while graph is not None:
        context = graph._get_control_flow_context()
        while context is not None:
            if context.IsXLAContext():
                return True
            context = context.outer_context
        graph = getattr(graph, "outer_graph", None)
    return False


def step_of(values: tf.Tensor, time: tf.Tensor) -> tf.Tensor:
    """`values[time]`, in a loop that XLA may compile."""
    # Indexing copies nothing, but in TensorFlow 2.6's XLA it can crash the process.
    return tf.gather(values, time) if HAS_XLA and _UP_TO_2_6 else values[time]


def stacked_cells(cell: Any) -> list[Any] | None:
    """The cells in a `StackedRNNCells` or `MultiRNNCell`, or None for anything else."""
    if type(cell) is keras.layers.StackedRNNCells:
        return list(cell.cells)
    if not KERAS_3 and type(cell) is tf.compat.v1.nn.rnn_cell.MultiRNNCell:
        return list(cell._cells)
    return None


def compute_dtype(layer: Any, input_dtype: tf.DType | None) -> tf.DType:
    """The dtype that a Keras layer computes in when it is given inputs of `input_dtype`."""
    if input_dtype is not None and not (layer.autocast if KERAS_3 else layer._autocast):
        return input_dtype
    own = layer.compute_dtype if KERAS_3 else layer._compute_dtype
    return tf.as_dtype(own or input_dtype or keras.backend.floatx())


def dtype_policy(layer: Any) -> Any:
    """The `dtype` argument that makes another layer compute as `layer` does."""
    return layer.dtype if TENSORFLOW_1 else layer.dtype_policy


def control_flow_v2() -> bool:
    """Whether `tf.while_loop` would make one `While` op here, not Switch and Merge."""
    return (
        tf.executing_eagerly()
        or tf.compat.v1.control_flow_v2_enabled()
        or tf.compat.v1.get_default_graph().building_function
    )


def runs_in_sessions() -> bool:
    """Whether this program runs its graphs with `tf.Session`."""
    with tf.init_scope():
        return not tf.executing_eagerly()


def default_session_config() -> tf.compat.v1.ConfigProto:
    """What a session with no config gets: the program's `tf.config` settings."""
    # TensorFlow 1.15 exports no way to its context, so go by a function of the same module.
    return importlib.import_module(tf.executing_eagerly.__module__).context().config


def load_npu_session_adapter() -> None:
    """Register Huawei's graph optimizer, which `tf.Session` configs then name."""
    adapter = importlib.import_module(NPU_ADAPTER)
    if TENSORFLOW_1:
        return
    importlib.import_module("npu_device.compat.v1.npu_init")
    had_v2_control_flow = tf.compat.v1.control_flow_v2_enabled()
    adapter.compat.enable_v1()
    # enable_v1() switches off the very control flow that the vendor recommends.
    if had_v2_control_flow:
        tf.compat.v1.enable_control_flow_v2()
        tf.compat.v1.enable_resource_variables()


# What follows lets `tfnpu verify` run a cell again without changing the script around it.


def before_autograph(file: str, line: int, stack: list[FrameType]) -> tuple[str, int]:
    """Where a line of the code on `stack` was written, if AutoGraph has since converted it."""
    for frame in stack:
        if frame.f_code.co_name == "converted_call":
            source_map = getattr(frame.f_locals.get("converted_f"), "ag_source_map", {})
            if (file, line) in source_map:
                origin = source_map[file, line].loc
                return origin.filename, origin.lineno
    return file, line


def seeding_module() -> Any:
    """The module whose `get_seed` gives each random operation its seeds."""
    return sys.modules[tf.compat.v1.random.get_seed.__module__]


def random_operations() -> list[tuple[Any, str]]:
    """The modules and names through which TensorFlow's Python makes stateful random draws."""
    modules = map(_module_of, ("RandomUniform", "StatefulUniform"))
    return [(module, name) for module in modules for name in _operations_in(module)]


def writing_operations() -> list[tuple[Any, str]]:
    """The same for writes to variables."""
    modules = map(_module_of, ("AssignVariableOp", "Assign"))
    found = [(module, name) for module in modules for name in _operations_in(module)]
    return [each for each in found if each[1].startswith("assign") or "scatter" in each[1]]


def _module_of(operation: str) -> Any:
    return sys.modules[getattr(tf.raw_ops, operation).__module__]


def _operations_in(module: Any) -> list[str]:
    return [name for name in vars(module) if f"{name}_eager_fallback" in vars(module)]


@contextlib.contextmanager
def operation_seeds_kept() -> Iterator[None]:
    """TensorFlow 1 seeds an operation with the count of those before it. Leave these uncounted."""
    if not TENSORFLOW_1:
        yield
        return
    tf.Graph._last_id = property(lambda g: g._next_id_counter - getattr(g, "_uncounted", 0))
    graph = tf.compat.v1.get_default_graph()
    counted = graph._last_id
    try:
        yield
    finally:
        graph._uncounted = graph._next_id_counter - counted


@contextlib.contextmanager
def layer_names_kept() -> Iterator[None]:
    """Take back the numbers that new Keras layers get, as in "dense_3"."""
    keras.backend.get_uid("tfnpu")  # Makes the table, if no layer has.
    names = keras.backend.get_uid.__globals__
    if KERAS_3:
        counts = names["global_state"].get_global_attribute("object_name_uids")
    else:
        counts = names["get_default_graph_uid_map"]()
    before = dict(counts)
    try:
        yield
    finally:
        counts.clear()
        counts.update(before)


def is_keras_bookkeeping(attribute: str) -> bool:
    """Whether Keras, and not a subclass's own code, writes this attribute of a layer."""
    return attribute in _plain_layer_attributes() or attribute.startswith(("_self_", "_build_"))


@functools.lru_cache(maxsize=None)
def _plain_layer_attributes() -> frozenset[str]:
    return frozenset(vars(keras.layers.Layer(name="plain")))


def replace_items(container: Any, items: Any) -> None:
    """Refill a list, set or deque, unseen by the wrappers that Keras puts around a layer's."""
    if hasattr(container, "_last_wrapped_list_snapshot"):
        # A checkpoint refuses such a list once anything has been taken out of it.
        container._storage[:] = items
        container._last_wrapped_list_snapshot = list(items)
    elif isinstance(container, list):
        list.__setitem__(container, slice(None), items)
    else:
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(items)


def made_in_control_flow(tensor: tf.Tensor) -> bool:
    """Whether `tensor` belongs to a loop or branch below the code that is being built now."""
    graph = tf.compat.v1.get_default_graph()
    if not hasattr(tensor, "op"):
        return False
    context = tensor.op._get_control_flow_context()
    return tensor.graph is not graph or context is not graph._get_control_flow_context()
