"""Has a `Saver` also keep a cuDNN layer's buffer as the variables of the compatible cells."""

from __future__ import annotations

import posixpath
from typing import Any, Sequence

import tensorflow as tf

from .. import compat
from .cudnn_layout import Layout, join

v1 = tf.compat.v1


def saveable_for(variable: tf.Variable, layout: Layout) -> CellWeightsSaveable:
    """The variable's entry among the objects that a default `Saver` takes, made if it is new."""
    saveables = variable.graph.get_collection_ref(v1.GraphKeys.SAVEABLE_OBJECTS)
    for saveable in saveables:
        if isinstance(saveable, CellWeightsSaveable) and saveable.variable is variable:
            return saveable
    with tf.init_scope(), tf.device(variable.device):  # The layer may be inside a loop or branch.
        saveables.append(CellWeightsSaveable(variable, layout))
    return saveables[-1]


class CellWeightsSaveable(compat.SaveableObject):
    def __init__(self, variable: tf.Variable, layout: Layout) -> None:
        self.variable, self._layout = variable, layout
        # As in the original, this is the layer's scope only if a call builds the layer. After a
        # direct `build`, the names lack the layer's own.
        scope = v1.get_variable_scope().name
        # A meta graph lists this object by its name, and loads only if an op has that name.
        with v1.name_scope(None):
            buffer = tf.identity(variable, name=f"{variable.op.name}_saveable")
        weights = zip(tf.nest.flatten(layout.unpack(buffer)), layout.checkpoint_names())
        specs = [
            compat.SaveSpec(weight, "", posixpath.join(scope, name)) for weight, name in weights
        ]
        super().__init__(buffer, specs, buffer.op.name)

    def restore(self, restored_tensors: Sequence[tf.Tensor], restored_shapes: Any) -> Any:
        """Take the cells' weights, since the buffer's layout may depend on cuDNN's version.

        A default `Saver` restores the buffer too. If that holds the same weights it stays,
        because it alone knows how each sum was divided between two biases.
        """
        with tf.device(self.variable.device):
            weights = [
                tf.ensure_shape(w, s.tensor.shape) for w, s in zip(restored_tensors, self.specs)
            ]
            buffer = self._layout.pack(weights)
            earlier = self._assignments_by_this_saver()
            if earlier:
                with tf.control_dependencies(earlier):
                    stored = self.variable.read_value()
                held = tf.nest.flatten(self._layout.unpack(stored))
                agrees = tf.reduce_all(tf.equal(join(held), join(weights)))
                buffer = v1.where(agrees, stored, buffer)
            return v1.assign(self.variable, buffer)

    def _assignments_by_this_saver(self) -> list[tf.Operation]:
        """A `Saver` builds its ops in the order of their names, so the variable's exist by now."""
        prefix = f"{self.variable.graph.get_name_scope()}/"
        users = self.variable.op.outputs[0].consumers()
        return [op for op in users if op.type.startswith("Assign") and op.name.startswith(prefix)]
