"""Huawei's dropout and fused layers exist only where its adapter does. Needs `--place-devices`.

[`tfnpu.ascend`](../ascend-layers.md) has `dropout`, `DynamicRNN` and `DynamicGRUV2` with the same
arguments, results and variable names. They use Huawei's ops on a card, and run anywhere else too.

## Example

```python
from npu_bridge.estimator import npu_ops
from npu_bridge.estimator.npu.npu_dynamic_rnn import DynamicRNN

y = DynamicRNN(128, x.dtype)(npu_ops.dropout(x, 0.9))[0]
```

becomes this, and [NPU104](NPU104.md) then removes Huawei's imports:

```python
import tfnpu

y = tfnpu.ascend.DynamicRNN(128, x.dtype)(tfnpu.ascend.dropout(x, 0.9))[0]
```

## When a name is left alone

- The layer is given an option that Huawei does not support, such as `direction="BIDIRECTIONAL"`.
  Ours takes those only on a card. An option that `*` or `**` may hide counts too.
- The code subclasses the name, assigns to it or reads its attributes, and so may rely on what is
  inside. NPU104 reports that.
"""

import re
from collections.abc import Iterator

import libcst as cst

from ..analysis.module import Module
from ..analysis.names import imported_names, module_of
from ..base import known_names
from ..base.findings import Edit, Finding
from ..fixes import editing, needed_imports
from ..placement import adapter

CODE = "NPU105"

_HUAWEIS = re.compile(
    f"(?:{'|'.join(map(re.escape, known_names.ASCEND_PACKAGES))})"
    r"\.(?:(?:estimator|npu_init)\.npu_ops\.dropout"
    r"|estimator\.npu\.npu_dynamic_rnn\.(?:DynamicRNN|DynamicGRUV2))"
)
_SUPPORTED = {
    "cell_type": "LSTM",
    "direction": "UNIDIRECTIONAL",
    "cell_depth": "1",
    "use_peephole": "False",
    "keep_prob": "1.0",
    "cell_clip": "-1.0",
    "num_proj": "0",
    "time_major": "True",
    "activation": "tanh",
    "reset_after": "True",
}
_SHARED = ("keep_prob", "cell_clip", "num_proj", "time_major", "activation")
_POSITIONS = {
    "DynamicRNN": ("cell_type", "direction", "cell_depth", "use_peephole", *_SHARED),
    "DynamicGRUV2": ("direction", "cell_depth", *_SHARED, "gate_order", "reset_after"),
}


def check(module: Module) -> Iterator[Finding]:
    tree = module.tree
    for node, name in _references(module):
        call, ours = tree.parent(node), f"{needed_imports.name_for(module, 'tfnpu')}.ascend.{name}"
        fix = [Edit(*tree.span(node), ours)]
        if isinstance(call, cst.Call) and call.args:
            if name != "dropout" and (option := _unsupported_option(module, call, name)):
                message = f"{name} left alone: ours takes {option} only on an NPU"
                yield module.finding(node, CODE, message)
                continue
            fix = editing.rename_function(tree, call, ours)
        message = f"Huawei's {name} can become tfnpu.ascend.{name}"
        yield module.finding(node, CODE, message, tuple(fix), needs=("tfnpu",))


def _references(module: Module) -> Iterator[tuple[cst.BaseExpression, str]]:
    """Each expression that reads one of the three from the adapter, and which one it is."""
    tree, names = module.tree, module.names
    reads = (read for name in _imported(module) for read in module.flow.reads(name))
    for read in sorted(reads, key=tree.span):
        node: cst.BaseExpression = read
        while isinstance(outer := tree.parent(node), cst.Attribute):
            node = outer
        path = names.path_of(node) or _through_the_star(module, node)
        is_base = isinstance(outer, cst.Arg) and isinstance(tree.parent(outer), cst.ClassDef)
        is_used = not (is_base or module.flow.is_written(node) or module.is_name_in_a_magic(node))
        if is_used and _HUAWEIS.fullmatch(path):
            yield node, path.rpartition(".")[2]


def _imported(module: Module) -> set[str]:
    """The names that may lead to the adapter. An alias is rewritten where it is assigned."""
    imports = adapter.imports_in(module)
    bound = (pair for node in imports for pair in imported_names(node))
    return {"npu_ops", *(name for name, _ in bound)} if imports else set()


def _through_the_star(module: Module, node: cst.BaseExpression) -> str:
    """The path of `npu_ops.dropout`, if only a star import can have given `npu_ops`."""
    match node:
        case cst.Attribute(cst.Name("npu_ops") as owner, cst.Name("dropout")):
            for star in module.names.star_imports:
                is_huaweis = module_of(star) in known_names.ASCEND_STAR_IMPORTS
                if is_huaweis and not module.names.bindings(owner):
                    return f"{module_of(star)}.npu_ops.dropout"
    return ""


def _unsupported_option(module: Module, call: cst.Call, layer: str) -> str | None:
    positions = dict(enumerate(("hidden_size", "dtype", *_POSITIONS[layer])))
    for position, argument in enumerate(call.args):
        if argument.star:
            return f"some options that `{argument.star}` may hide"
        option = argument.keyword.value if argument.keyword else positions.get(position, "")
        if supported := _SUPPORTED.get(option):
            given = module.tree.code(module.flow.constant(argument.value))
            if given.strip("'\"") not in (supported, supported.removesuffix(".0")):
                return f"any `{option}` but {supported}"
    return None
