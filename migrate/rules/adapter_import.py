"""An import of `npu_bridge` or `npu_device` fails where there is no NPU. Needs `--place-devices`.

The imports are removed once nothing in the file needs the adapter. An import that was there for
sessions is replaced by `tfnpu.place_sessions()`, so every later session of the process, including
those of `tf.keras`, still runs on the NPU if there is one. Names that the star import re-exported,
such as `os`, are imported directly.

## Example

```python
from npu_bridge.npu_init import *

logs = tf.summary.FileWriter(os.getcwd())
```

becomes

```python
import os
import tensorflow as tf
import tfnpu
tfnpu.place_sessions()

logs = tf.summary.FileWriter(os.getcwd())
```

`npu_device.compat.enable_v1()` becomes `disable_v2_behavior()`. An import under `try` stays, since
the file already copes without it. CANN's `hccl` counts as part of the adapter. The import of
`npu_convert_dropout` goes with a note, since Keras's `Dropout` then no longer calls Huawei's op.

## When the imports stay

The report lists the names that tie the file to an NPU. Replace them by hand, and run again.

- Any name from the adapter that no other rule replaces, such as `NPUEstimator`. Those for training
  on several cards (`hccl`, `NPUDistributedOptimizer`) and for loss scaling always stay, because
  the file would compute something else without them.
- A name that the file never defines, and so may get from a star import of Huawei's. For `npu_init`,
  only the names known to be there count, and a note lists the rest.
- A name of either kind that another file imports from this one. Only the files of the same run are
  seen, so pass the whole project.
"""

import dataclasses
from collections.abc import Iterator

import libcst as cst

from ..analysis.module import Module
from ..analysis.names import imported_names
from ..base.findings import Edit, Finding
from ..base.options import ADAPTER_IMPORT_CODE
from ..base.positions import Lines
from ..fixes import editing, needed_imports
from ..placement import adapter

CODE = ADAPTER_IMPORT_CODE

_DISABLE_V2 = ["from tensorflow.compat.v1 import disable_v2_behavior", "disable_v2_behavior()"]
_KERAS_DROPOUT = (
    "without npu_convert_dropout, Keras's Dropout uses TensorFlow's op on an NPU too, which drops "
    "at the same rate but draws other masks and may be slower; tfnpu.ascend.dropout uses Huawei's"
)


def check(module: Module) -> Iterator[Finding]:
    tree, found = module.tree, adapter.imports_in(module)
    if not found:
        return
    uses = adapter.uses(module)
    going = [node for node in found if not adapter.is_under_try(module, node)]
    switches = _switches_to_v1(module) if going == found else []

    def is_harmless(read: cst.CSTNode) -> bool:
        is_optional = not going and adapter.is_under_try(module, read)
        return is_optional or any(tree.contains(switch, read) for switch in switches)

    ties = [
        name for name, reads in uses.ties.items() if not (reads and all(map(is_harmless, reads)))
    ]
    if ties:
        message = (
            f"the adapter's import left alone: still tied to an NPU by {', '.join(sorted(ties))}"
        )
        yield module.finding(found[0], CODE, message)
    elif going:
        yield _removal(module, going, switches, uses)


def _removal(
    module: Module, going: list[adapter.Import], switches: list[cst.Expr], uses: adapter.Uses
) -> Finding:
    tree = module.tree
    fix = [editing.replace_statement(tree, switch, _DISABLE_V2) for switch in switches]
    placed: list[cst.CSTNode] = []  # The blocks whose later code runs after `place_sessions()`.
    needs, supplies = False, False
    for node in going:
        statements = _direct_imports(module, node, uses)
        is_placed = any(tree.contains(block, node) for block in placed)
        if (switches or adapter.is_for_sessions(node)) and not is_placed:
            placed.append(tree.parent(tree.parent(node)))
            at_top = placed[-1] is tree.root
            if not at_top and module.planned and _follows_tensorflow(module, node):
                needs = True  # One import at the top level then serves the other fixes too.
            elif not needed_imports.is_imported(module, "tfnpu", tree.line(node)):
                statements.append(needed_imports.import_line(module, "tfnpu"))
            statements.append(f"{needed_imports.name_for(module, 'tfnpu')}.place_sessions()")
            supplies |= at_top and tree.line(node) < _first_fixed_line(module)
        fix.append(_replace(module, node, statements))

    notes = [_KERAS_DROPOUT] if any(map(adapter.swaps_keras_dropout, going)) else []
    if uses.unexplained:
        names = sorted(uses.unexplained)
        listed = ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
        notes.append(f"assumed that Huawei's star import is not what gives {listed}")
    message = "the adapter's import can go: nothing ties the file to an NPU"
    finding = module.finding(going[0], CODE, message, tuple(fix), notes=tuple(notes))
    return dataclasses.replace(
        finding, needs=("tfnpu",) if needs else (), supplies=("tfnpu",) if supplies else ()
    )


def _follows_tensorflow(module: Module, node: adapter.Import) -> bool:
    """Whether the top level has loaded TensorFlow by then, so that importing tfnpu does not."""
    tree = module.tree
    return any(
        tree.parent(tree.parent(earlier)) is tree.root
        and tree.span(earlier) < tree.span(node)
        and any(path.startswith("tensorflow") for _, path in imported_names(earlier))
        for earlier in tree.all(cst.Import)
    )


def _first_fixed_line(module: Module) -> int:
    start = min((edit.start for edit in module.planned), default=len(module.tree.text))
    return Lines(module.tree.text).place(start)[0]


def _switches_to_v1(module: Module) -> list[cst.Expr]:
    return [
        statement
        for statement in module.tree.all(cst.Expr)
        if isinstance(statement.value, cst.Call)
        and module.names.path_of(statement.value.func) == "npu_device.compat.enable_v1"
    ]


def _direct_imports(module: Module, node: adapter.Import, uses: adapter.Uses) -> list[str]:
    """The import statements that must replace the node."""
    if isinstance(node, cst.Import):
        others = [a for a in node.names if not adapter.is_huaweis(a.evaluated_name)]
        return [
            f"import {a.evaluated_name}" + (f" as {a.evaluated_alias}" if a.asname else "")
            for a in others
        ]
    members = {name: path.rpartition(".")[2] for name, path in imported_names(node)}
    members |= {name: name for name in uses.reexports[node]}
    paths = {name: adapter.reexported_path(node, member) for name, member in members.items()}
    lines = [needed_imports.import_of(path, name) for name, path in paths.items() if path]
    return sorted(lines, key=lambda line: (line.startswith("from"), line))


def _replace(module: Module, node: adapter.Import, statements: list[str]) -> Edit:
    tree, line = module.tree, module.tree.parent(node)
    if not statements and isinstance(line, cst.SimpleStatementLine) and len(line.body) == 1:
        block = tree.parent(line)
        assert isinstance(block, cst.IndentedBlock | cst.Module)
        stays = [each for each in block.body if not _may_go(each)]
        if block is tree.root or stays or block.body[0] is not line:
            return editing.remove_line(tree, line)
    return editing.replace_statement(tree, node, statements or ["pass"])


def _may_go(statement: cst.BaseStatement) -> bool:
    """Whether some fix might remove the line: an import, or an alias."""
    match statement:
        case cst.SimpleStatementLine(body=[cst.Import() | cst.ImportFrom() | cst.Assign()]):
            return True
    return False
