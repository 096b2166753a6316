"""Something will still stop the project on TensorFlow 2. Needs `--tf2`.

The code is left so that it runs on 1.15, and the message gives the way forward.

- `tensorflow.examples.tutorials.mnist`. Use `tf.keras.datasets.mnist.load_data()`.
- Estimators, which 2.6.5 has and the newest release does not. Call the `model_fn` yourself, and
  train in a `tf.train.MonitoredTrainingSession`.
- `contrib.layers.batch_norm`. Use `tf.layers.batch_normalization`, and pass it what differs:
  `momentum=0.999, scale=False, training=True, name="BatchNorm"` are contrib's defaults.
- Attention, beam search, CRFs and the rarer cells. Copy their Python source from 1.15.
- The rest of `tf.contrib`, and parts of Keras that `tf.keras` lacks. Use public functions.
- `tf.contrib` reached through a string, as in `eval`, or through another module, as in
  `utils.tf.contrib`. Import each name directly. This is the one case that can also fail on 1.15,
  where `tf` has become `compat.v1`.
- `npu_bridge`, which needs 1.15. Add `--place-devices`.

Code that already copes with a missing name is not reported: that under `except ImportError` or
`except AttributeError`, or under a test of `tf.__version__`.

The modules of `tensorflow.python` are private, and only the losses of the commonest are known.
Changes in Python, NumPy and other libraries are not looked for.
"""

from collections.abc import Iterator
from typing import Any

from ..base import new_homes
from ..base.api_names import is_below
from ..base.findings import Finding
from ..base.options import ADAPTER_IMPORT_CODE, OBSTACLE_CODE
from ..upgrade.plan import Plan
from ..upgrade.signs import short
from ..upgrade.symbols import modules_of

CODE = OBSTACLE_CODE

_IN_USE = "not all its uses can be seen; import each name that you need from it directly"
_INDIRECT = "a name that is reached like this cannot be moved; import it directly, and run again"


def check(plan: Plan) -> Iterator[Finding]:
    script = plan.script
    if not script.role.moves_names:
        return
    seen = set()
    for node, path, advice in _obstacles(plan):
        if advice and (node.lineno, path) not in seen and script.allows(CODE, node):
            seen.add((node.lineno, path))
            message = f"{short(path)} will not run on the newest TensorFlow: {advice}"
            yield script.finding(node, CODE, message)


def _obstacles(plan: Plan) -> Iterator[tuple[Any, str, str | None]]:
    symbols, targets = plan.script.symbols, plan.targets
    for use in symbols.uses:
        if not (use.defines or use.place.is_guarded):
            path = new_homes.without_v1(targets.of_use(use))
            yield use.nodes[0], path, _advice(plan, path)
    for binding in symbols.bindings:
        path = new_homes.without_v1(targets.of_binding(binding))
        has_other_users = targets.has_other_users(binding)
        if not binding.place.is_guarded and (has_other_users or not binding.uses):
            advice = _advice(plan, path)
            is_module = has_other_users and new_homes.has_moved_members(path)
            yield binding.place.statement, path, advice and (_IN_USE if is_module else advice)
    for node, place in symbols.indirect:
        if not place.is_guarded:
            yield node, new_homes.CONTRIB, _INDIRECT
    if not plan.script.options.selects(ADAPTER_IMPORT_CODE):
        for place in symbols.imports:
            if not place.is_guarded and is_below(modules_of(place.statement)[0], "npu_bridge"):
                yield place.statement, "npu_bridge", "run again with --place-devices"


def _advice(plan: Plan, path: str) -> str | None:
    if other := plan.targets.stays_for(path):
        return f"it has to move together with {other}; replace that, and run again"
    if new_homes.home(path):
        return "let NPU202 move it"
    return new_homes.way_forward(path)
