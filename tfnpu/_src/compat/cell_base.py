"""The base class of our cells: a TF1 `RNNCell` where there is one, else a Keras 3 layer."""

from __future__ import annotations

import itertools
from typing import Any

import tensorflow as tf

from .graphs import runs_in_sessions
from .layers import keras_backend
from .versions import KEEPS_FLOAT32_STATES, KERAS_3, TENSORFLOW_1, keras


class _Keras3Cell(keras.layers.Layer):
    """A cell base class for Keras 3, which has no variable scopes."""

    def __init__(self, reuse: Any, **layer_kwargs: Any) -> None:
        if keras_backend() != "tensorflow":
            raise ValueError(
                "tfnpu.GRU and CudnnCompatibleGRUCell compute with TensorFlow, so they cannot "
                f"learn on Keras's {keras_backend()} backend. Set KERAS_BACKEND=tensorflow, or "
                "use tfnpu.layers.GRU, which runs on every backend."
            )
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


def _make_trainable(variable: Any) -> None:
    """Let tapes watch `variable`, and list it in `tf.compat.v1.trainable_variables()`."""
    # Private: `trainable` has no setter. A variable of mixed precision or of a distribution
    # strategy reads it from the variables that it wraps.
    pending = [variable]
    while pending:
        current = pending.pop()
        current._trainable = True
        wrapped = [vars(current).get("_variable"), *vars(current).get("_values", ())]
        pending += [inner for inner in wrapped if isinstance(inner, tf.Variable)]
    if runs_in_sessions():
        collection = variable.graph.get_collection_ref(tf.compat.v1.GraphKeys.TRAINABLE_VARIABLES)
        if not any(each is variable for each in collection):
            collection.append(variable)


if KERAS_3:
    CellBase: Any = _Keras3Cell
else:
    _RNNCell = tf.compat.v1.nn.rnn_cell.RNNCell

    class _Keras2Cell(_RNNCell):  # type: ignore[misc, valid-type]
        """A cell base class that obeys variable scopes, `reuse` and the TF1 wrappers."""

        def __init__(self, reuse: Any, **layer_kwargs: Any) -> None:
            # RNNCell takes its dtype from its first input and ignores the dtype policy. That is
            # wrong for mixed precision, where the weights have to stay float32.
            if not TENSORFLOW_1:
                policy = layer_kwargs.get("dtype") or keras.mixed_precision.global_policy()
                if "mixed" in str(getattr(policy, "name", policy)):
                    layer_kwargs = {"autocast": True, **layer_kwargs, "dtype": policy}
            # Private: `_reuse` is how TensorFlow's own cells pass `reuse` to their base class.
            super().__init__(_reuse=reuse, **layer_kwargs)
            if KEEPS_FLOAT32_STATES and self.compute_dtype != self.variable_dtype:
                # Private: without this mark, Keras's RNN passes the state in a list, by which the
                # cell knows to give it back in the dtype that it came in.
                self._is_tf_rnn_cell = None

        # Private: a parent model freezes and thaws its layers by writing this attribute, so the
        # setter of the public `trainable` would not see it.
        @property
        def _trainable(self) -> bool:
            return self.__dict__.get("_trainable", True)

        @_trainable.setter
        def _trainable(self, value: bool) -> None:
            self.__dict__["_trainable"] = value
            if value:
                self._thaw()

        def _thaw(self) -> None:
            """A frozen RNNCell makes variables that can never train. A Keras layer's can."""
            # Private: no public API moves a weight from one of a layer's two lists to the other.
            for variable in self.__dict__.pop("_made_frozen", []):
                others = [each for each in self._non_trainable_weights if each is not variable]
                self._non_trainable_weights[:] = others
                self._trainable_weights.append(variable)
                for shard in [variable] if isinstance(variable, tf.Variable) else variable:
                    _make_trainable(shard)

        def __call__(self, inputs: Any, state: Any, scope: Any = None, **kwargs: Any) -> Any:
            # Skip RNNCell.__call__, as TensorFlow's own cells do. It keeps the first variable
            # scope that it sees for all later calls, and refuses Keras's keyword arguments.
            return super(_RNNCell, self).__call__(inputs, state, scope=scope, **kwargs)

        def _add_scoped_weight(self, name: str, shape: list[int], initializer: Any) -> Any:
            must_share = self._reuse or tf.compat.v1.get_variable_scope().reuse is True
            if not (must_share or runs_in_sessions()):
                name = self._unused_name(name)
            older = len(self._non_trainable_weights)
            variable = self.add_weight(name, shape=shape, initializer=initializer)
            if not self.trainable:
                # Not `variable` itself: some releases list a partitioned variable by its shards.
                listed = self._non_trainable_weights[older:]
                self.__dict__.setdefault("_made_frozen", []).extend(listed)
            return variable

        def _unused_name(self, name: str) -> str:
            """Give each cell of a TensorFlow 2 program its own weights, as eager code does.

            A variable that a cell makes inside a tf.function stays in the variable store. A
            second cell that asked for the same name would get an error or, once eager code has
            opened a variable scope, silently share the first cell's variable.
            """
            # Private: no public API gives a layer's scope before it is called, or lists the store.
            self._set_scope(None)
            stores = tf.compat.v1.get_collection(("__variable_store",))
            taken = getattr(stores[0], "_vars", ()) if stores else ()
            names = (f"{name}_{n}" if n else name for n in itertools.count())
            return next(free for free in names if f"{self._scope.name}/{free}" not in taken)

    CellBase = _Keras2Cell
