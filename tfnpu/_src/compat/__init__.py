"""What differs between the four supported stacks. No module outside this package tests a version.

A private API of TensorFlow or Keras is wrapped in one function, here or in `verify/internals.py`,
with a comment that says why no public one will do.
"""

from .adapter import NPU_ADAPTER, NPU_ADAPTER_NEEDS, load_npu_session_adapter
from .bookkeeping import FILLED_BY_CELLS, is_keras_bookkeeping, replace_items
from .callers import in_keras_step, in_onnx_export, in_vectorized_map, traced_for_export
from .cell_base import CellBase
from .graphs import (
    building_session_graph,
    control_flow_context,
    control_flow_v2,
    default_session_config,
    eager_ops_reported,
    forbid_saving,
    inside_xla,
    overrides_gradients,
    runs_in_sessions,
    scratch_graph,
    set_attribute,
)
from .layers import (
    adopt_outer_dropout_masks,
    compute_dtype,
    dtype_policy,
    forget_loop_body,
    include_in_checkpoints,
    inner_layers,
    keras_backend,
    narrow_mask,
    stacked_cells,
)
from .legacy import (
    RefusesCellCheckpoints,
    SaveableObject,
    SaveSpec,
    TF1Cell,
    TF1Layer,
    require_keras_2,
)
from .serialization import (
    register_beside_keras,
    register_with_keras,
    serialize_initializer,
    with_initializers,
)
from .tracing import (
    has_exact_custom_gradient,
    hide_from_tapes,
    keep_custom_gradient_unsaved,
    skip_autograph,
    step_of,
)
from .versions import (
    ALWAYS_UNWRAPS_KERAS_STATE,
    HAS_XLA,
    KEEPS_FLOAT32_STATES,
    KERAS_3,
    REPORTS_EAGER_OPS,
    SAVES_KERAS_ARCHIVES,
    SEEDS_OPS_BY_COUNT,
    TENSORFLOW_1,
    keras,
)

__all__ = [
    "ALWAYS_UNWRAPS_KERAS_STATE",
    "FILLED_BY_CELLS",
    "HAS_XLA",
    "KEEPS_FLOAT32_STATES",
    "KERAS_3",
    "NPU_ADAPTER",
    "NPU_ADAPTER_NEEDS",
    "REPORTS_EAGER_OPS",
    "SAVES_KERAS_ARCHIVES",
    "SEEDS_OPS_BY_COUNT",
    "TENSORFLOW_1",
    "CellBase",
    "RefusesCellCheckpoints",
    "SaveSpec",
    "SaveableObject",
    "TF1Cell",
    "TF1Layer",
    "adopt_outer_dropout_masks",
    "building_session_graph",
    "compute_dtype",
    "control_flow_context",
    "control_flow_v2",
    "default_session_config",
    "dtype_policy",
    "eager_ops_reported",
    "forbid_saving",
    "forget_loop_body",
    "has_exact_custom_gradient",
    "hide_from_tapes",
    "in_keras_step",
    "in_onnx_export",
    "in_vectorized_map",
    "include_in_checkpoints",
    "inner_layers",
    "inside_xla",
    "is_keras_bookkeeping",
    "keep_custom_gradient_unsaved",
    "keras",
    "keras_backend",
    "load_npu_session_adapter",
    "narrow_mask",
    "overrides_gradients",
    "register_beside_keras",
    "register_with_keras",
    "replace_items",
    "require_keras_2",
    "runs_in_sessions",
    "scratch_graph",
    "serialize_initializer",
    "set_attribute",
    "skip_autograph",
    "stacked_cells",
    "step_of",
    "traced_for_export",
    "with_initializers",
]
