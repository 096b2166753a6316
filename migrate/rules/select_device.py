"""An entry script does not call `tfnpu.select_device()`. Needs `--place-devices`.

On TensorFlow 2, an NPU has to be opened before the first tensor is made.

## Example

```python
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
model = tf.keras.Sequential(layers)
model.fit(data)
```

becomes

```python
os.environ["CUDA_VISIBLE_DEVICES"] = "1"
tfnpu.select_device()
model = tf.keras.Sequential(layers)
model.fit(data)
```

The call is added after the imports and after the set-up that must come first: changes to
`os.environ`, the settings of `tf.config`, and `disable_v2_behavior()`. It goes under `if __name__
== "__main__":`, or into `main` if the set-up is there, unless tensors are made before that. Code in
other files is not analysed.

A file is an entry script if it imports TensorFlow or Keras at its top level and one of these holds:
it has that `__main__` test; it is a notebook; or it trains, predicts or prints at its top level and
no other file of the run imports it. A script that makes its own sessions is left to
[NPU101](NPU101.md), and one that sets `KERAS_BACKEND` to another backend is skipped.

`npu_device.open().as_default()` becomes `tfnpu.select_device()` in any file, and `open(1)` becomes
`select_device("npu:1")`. A call inside `try` is kept, because the file may rely on its error.

## When a script is left alone

Other files import it, and it makes tensors as it is imported. Move that code into a function.
"""

from collections.abc import Iterator

import libcst as cst

from ..analysis.module import Module
from ..base.errors import Declined
from ..base.findings import Edit, Finding
from ..fixes import editing, needed_imports
from ..placement import adapter, sessions, start_up

CODE = "NPU102"

_OPEN = "npu_device.open"
_PLACERS = {_OPEN, *(f"tfnpu.{name}" for name in start_up.PLACERS)}


def check(module: Module) -> Iterator[Finding]:
    placers = [c for c in module.tree.all(cst.Call) if module.names.path_of(c.func) in _PLACERS]
    for call in placers:
        if module.names.path_of(call.func) == _OPEN and not adapter.is_under_try(module, call):
            yield from _replace_open(module, call)
    if (
        placers
        or sessions.makers(module)
        or any(map(adapter.is_for_sessions, adapter.imports_in(module)))
    ):
        return
    try:
        point = start_up.insertion_point(module)
    except Declined as why:
        yield module.finding(module.tree.root.body[0], CODE, f"select_device not added: {why}")
        return
    if point:
        yield module.finding(
            point.before,
            CODE,
            "tfnpu.select_device() can choose the device here",
            (editing.add_line_before(module.tree, point.before, _call(module)),),
            notes=_notes(module, point),
            needs=("tfnpu",),
        )


def _call(module: Module, arguments: str = "") -> str:
    return f"{needed_imports.name_for(module, 'tfnpu')}.select_device({arguments})"


def _notes(module: Module, point: start_up.InsertionPoint) -> tuple[str, ...]:
    notes = []
    if point.seed:
        notes.append(
            f"opening an NPU may drop the seed of line {module.tree.line(point.seed)}; "
            "set it after select_device()"
        )
    if point.hides_set_up:
        notes.append(
            "code after select_device() changes os.environ or tf.config; "
            "move that above it if it chooses devices"
        )
    return tuple(notes)


def _replace_open(module: Module, call: cst.Call) -> Iterator[Finding]:
    """Replaces `npu_device.open().as_default()`. NPU104 reports any other use of `open`."""
    tree = module.tree
    method = tree.parent(call)
    whole = tree.parent(method)
    match whole:
        case cst.Call(func=cst.Attribute(attr=cst.Name("as_default")), args=[]):
            if not isinstance(tree.parent(whole), cst.Expr):
                return
        case _:
            return
    match call.args:
        case [] | [cst.Arg(value=cst.Name("None"))]:
            text = _call(module)
        case [cst.Arg(value=cst.Integer() as card)]:
            text = _call(module, f'"npu:{card.evaluated_value}"')
        case _:
            return
    notes = tuple(
        f"line {tree.line(string)} comes too late to choose GPUs; move it above select_device()"
        for string in tree.all(cst.SimpleString)
        if string.raw_value == "CUDA_VISIBLE_DEVICES" and tree.span(string) > tree.span(call)
    )
    fix: tuple[Edit, ...] = (Edit(*tree.span(whole), text),)
    if notes and (later := _later_point(module, whole)):
        notes = _notes(module, later)
        fix = (
            editing.remove_line(tree, tree.statement(whole)),
            editing.add_line_before(tree, later.before, text),
        )
    message = "npu_device.open().as_default() can become tfnpu.select_device()"
    yield module.finding(whole, CODE, message, fix, notes=notes, needs=("tfnpu",))


def _later_point(module: Module, opening: cst.CSTNode) -> start_up.InsertionPoint | None:
    """A later place for a top-level `open`, after the set-up that chooses the GPUs."""
    tree, line = module.tree, module.tree.statement(opening)
    if not (isinstance(line, cst.SimpleStatementLine) and line in tree.root.body):
        return None
    try:
        point = start_up.insertion_point(module) if len(line.body) == 1 else None
    except Declined:
        return None
    return point if point and tree.span(point.before) > tree.span(line) else None
