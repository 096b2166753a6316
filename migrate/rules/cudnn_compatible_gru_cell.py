"""`CudnnCompatibleGRUCell` is in `tf.contrib`, which TensorFlow 2 does not have.

`tfnpu.CudnnCompatibleGRUCell` takes the same arguments and computes the same values. Its variables
have the same names, so checkpoints still load, and the same attributes, such as `_gate_kernel`.

## Example

```python
cell = tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(128)
```

becomes

```python
from tfnpu import CudnnCompatibleGRUCell

cell = CudnnCompatibleGRUCell(128)
```

## What is only reported

The original is a subclass of `GRUCell` and ours is not, so you need to review code that depends on
the class.

- A subclass. Derive it from ours, and check whether it uses the original's private members.
- An `isinstance` test, or another use that is not a call. Name our class there.
- Every call in a file that tests for this class or for `GRUCell`. Change the calls together with
  that code.
- Every call under `--target ascend`, because that target must not make the code depend on tfnpu.
"""

from collections.abc import Iterator

import libcst as cst

from ..analysis import references
from ..analysis.module import Module
from ..base.errors import Declined
from ..base.findings import Edit, Finding
from ..fixes import needed_imports

CODE = "NPU003"

_NAME = "CudnnCompatibleGRUCell"
_PATHS = {
    f"tensorflow.contrib.cudnn_rnn{inner}.{_NAME}" for inner in ("", ".python.ops.cudnn_rnn_ops")
}
_CLASSES_OF_ORIGINAL = {_NAME, "GRUCell", "LayerRNNCell"}


def check(module: Module) -> Iterator[Finding]:
    for reference in references.uses_of(module, _NAME):
        try:
            _require_swappable(module, reference)
        except Declined as reason:
            yield module.finding(reference, CODE, f"{_NAME} left alone: {reason}")
        else:
            fix = (Edit(*module.tree.span(reference), needed_imports.name_for(module, _NAME)),)
            message = f"{_NAME} can become tfnpu.{_NAME}"
            yield module.finding(reference, CODE, message, fix, needs=(_NAME,))


def _require_swappable(module: Module, reference: references.Reference) -> None:
    if not references.call_of(module, reference):
        parent = module.tree.parent(reference)
        if isinstance(parent, cst.Arg) and isinstance(module.tree.parent(parent), cst.ClassDef):
            raise Declined(
                f"a subclass may rely on its private members; derive from tfnpu.{_NAME} by hand"
            )
        raise Declined(f"this use is not a call; name tfnpu.{_NAME} here by hand")
    if not module.names.paths(reference) <= _PATHS:
        raise Declined(f"`{module.tree.code(reference)}` is not sure to be tf.contrib's class")
    if module.options.target == "ascend":
        raise Declined(f"Huawei's package has no such cell; --target tfnpu writes tfnpu.{_NAME}")
    if obstacle := module.cached(_reliance_on_original):
        raise Declined(obstacle)


def _reliance_on_original(module: Module) -> str | None:
    tree, names = module.tree, module.names
    for tested in _tested_classes(module):
        for origin in module.value_graph.origins(tested):
            if isinstance(origin, references.Reference) and any(
                path
                and path.startswith("tensorflow.")
                and path.rpartition(".")[2] in _CLASSES_OF_ORIGINAL
                for path in names.paths(origin)
            ):
                return f"line {tree.line(tested)} tests for a class that tfnpu's cell is not of"
    return None


def _tested_classes(module: Module) -> Iterator[cst.BaseExpression]:
    for call in module.tree.all(cst.Call):
        match call:
            case cst.Call(func=cst.Name("isinstance" | "issubclass"), args=[_, classes]):
                yield classes.value
    for comparison in module.tree.all(cst.Comparison):
        sides = [comparison.left, *(each.comparator for each in comparison.comparisons)]
        for side in sides:
            match side:
                case cst.Call(func=cst.Name("type")) | cst.Attribute(attr=cst.Name("__class__")):
                    yield from sides
    yield from (pattern.cls for pattern in module.tree.all(cst.MatchClass))
