"""A session's config does not pass through `tfnpu.session_config`. Needs `--place-devices`.

That function keeps your settings, sends the session to an NPU if there is one, and turns soft
placement on, so that a hard-coded `/gpu:0` falls back instead of failing.

## Example

```python
session = tf.Session(config=config)
estimator = tf.estimator.Estimator(model_fn)
```

becomes

```python
session = tf.Session(config=tfnpu.session_config(config))
estimator = tf.estimator.Estimator(
    model_fn, config=tf.estimator.RunConfig(session_config=tfnpu.session_config())
)
```

It covers `Session`, `InteractiveSession`, `MonitoredTrainingSession`, `SingularMonitoredSession`,
the session creators, a `Supervisor`'s sessions, `RunConfig`, and Estimators that have no config.
Huawei's `npu_config_proto` becomes `session_config`, unless the file may rely on it to change its
argument in place.

On TensorFlow 2, a session on an NPU ends eager execution. In eager code, mark a session that only
exports a graph with `# noqa: NPU101`.

## When a call is left alone

- The config may be in `*args`, or in a `**` argument that is not a single plain name.
- The config is changed after it was passed to a `RunConfig` or a session creator.
  `session_config` returns a copy, which would miss that change.

Call `tfnpu.place_sessions()` once instead, and mark the call with `# noqa: NPU101`. Do the same
for sessions that this rule does not see: those of a subclass, a `functools.partial` or a library.
"""

from collections.abc import Iterator

import libcst as cst
from libcst.helpers import get_full_name_for_node

from ..analysis.module import Module
from ..base import known_names
from ..base.errors import Declined
from ..base.findings import Edit, Finding
from ..fixes import editing, needed_imports
from ..placement import sessions
from ..placement.sessions import SessionMaker

CODE = "NPU101"

_OURS = "tfnpu.session_config"
_HUAWEIS = {f"{module}.npu_config_proto" for module in known_names.ASCEND_STAR_IMPORTS}
_NO_FILTERS = (
    "in a cluster, a RunConfig sets device filters only if it has no session_config; "
    "pass yours to session_config if you train on one"
)


def check(module: Module) -> Iterator[Finding]:
    for call, maker in sessions.makers(module).items():
        try:
            if finding := _finding(module, call, maker):
                yield finding
        except Declined as why:
            message = f"{maker.name} left alone: {why}; call tfnpu.place_sessions() first instead"
            yield module.finding(call, CODE, message)
    for call in module.tree.all(cst.Call):
        if _is_replaceable(module, call):
            fix = [Edit(*module.tree.span(call.func), _function(module))]
            if call.args and call.args[0].keyword:
                fix.append(Edit(*module.tree.span(call.args[0].keyword), "config"))
            message = f"npu_config_proto can become {_OURS}"
            yield module.finding(call, CODE, message, tuple(fix), needs=("tfnpu",))


def _finding(module: Module, call: cst.Call, maker: SessionMaker) -> Finding | None:
    tree, config = module.tree, _config(call, maker)
    needs, notes = ["tfnpu"], []
    if config is not None and not _is_none(config):
        if maker.takes_run_config or _is_placed(module, config):
            return None
        if maker.is_deferred and (line := _changed_later(module, config)):
            raise Declined(f"line {line} may change the config afterwards")
        fix = editing.wrap(tree, config, f"{_function(module)}(")
    elif config is None and any(argument.star for argument in call.args):
        if maker.takes_run_config or maker.name == "replace":
            return None  # A RunConfig among these arguments is rewritten where it is created.
        fix = _through_options(module, call, maker)
    elif config is None and maker.name == "replace":
        return None
    else:
        value = _default(module, call, maker, needs)
        if maker.takes_run_config or maker.keyword == "session_config":
            notes.append(_NO_FILTERS)
        if config is not None:
            fix = [Edit(*tree.span(config), value)]
        elif maker.position is None and sum(not a.keyword for a in call.args) > 2:
            raise Declined("its config may be among the positional arguments")
        elif any(isinstance(a.value, cst.GeneratorExp) and not a.value.lpar for a in call.args):
            return None
        else:
            fix = [editing.add_argument(tree, call, f"{maker.keyword}={value}")]
    message = f"the config of {maker.name} can pass through {_OURS}"
    finding = module.finding(
        call, CODE, message, tuple(fix), notes=tuple(notes), needs=tuple(needs)
    )
    return finding if fix else None


def _function(module: Module) -> str:
    return f"{needed_imports.name_for(module, 'tfnpu')}.session_config"


def _config(call: cst.Call, maker: SessionMaker) -> cst.BaseExpression | None:
    is_counted = True
    for position, argument in enumerate(call.args):
        is_counted &= not (argument.star or argument.keyword)
        is_named = argument.keyword is not None and argument.keyword.value == maker.keyword
        if is_named or (is_counted and position == maker.position):
            return argument.value
    return None


def _default(module: Module, call: cst.Call, maker: SessionMaker, needs: list[str]) -> str:
    """The config argument to write for a call that passes none."""

    def beside(package: str, otherwise: str) -> str:
        if (
            isinstance(call.func, cst.Attribute)
            and module.names.path_of(call.func.value) == package
        ):
            return module.tree.code(call.func.value)
        needs.append("tf")
        return f"{needed_imports.name_for(module, 'tf')}.{otherwise}"

    if maker.takes_run_config:
        package = beside("tensorflow.estimator", "estimator")
        return f"{package}.RunConfig(session_config={_function(module)}())"
    if maker.name == "InteractiveSession":  # Keep InteractiveSession's default of `allow_growth`.
        package = beside("tensorflow", "compat.v1")
        return f'{_function(module)}({package}.ConfigProto(gpu_options={{"allow_growth": True}}))'
    return f"{_function(module)}()"


def _through_options(module: Module, call: cst.Call, maker: SessionMaker) -> list[Edit]:
    """Edits for a call whose config, if it has one, is hidden in `*args` or `**kwargs`."""
    starred = [argument for argument in call.args if argument.star]
    options = starred[-1].value
    match options:
        case cst.Dict(elements=[_, cst.DictElement(value=value)]) if _is_placed(module, value):
            return []
    name = module.tree.code(options)
    if len(starred) > 1 or starred[0].star == "*" or name != get_full_name_for_node(options):
        raise Declined(f"`{starred[0].star}` hides its config")
    key = f'"{maker.keyword}"'
    placed = f"{_function(module)}({name}.get({key}))"
    return editing.wrap(module.tree, options, "{**", f", {key}: {placed}}}")


def _is_none(node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.Name) and node.value == "None"


def _is_placed(module: Module, config: cst.BaseExpression) -> bool:
    value = module.flow.constant(config)
    return isinstance(value, cst.Call) and (
        module.names.path_of(value.func) == _OURS or _is_replaceable(module, value)
    )


def _changed_later(module: Module, config: cst.BaseExpression) -> int | None:
    tree = module.tree
    for read in module.flow.reads(config.value) if isinstance(config, cst.Name) else ():
        if (
            tree.span(read) > tree.span(config)
            and module.names.scope(read) is module.names.scope(config)
            and isinstance(tree.parent(read), cst.Attribute)
        ):
            return tree.line(read)
    return None


def _is_replaceable(module: Module, call: cst.Call) -> bool:
    """Whether the call is of `npu_config_proto`, and `session_config` can replace it.

    Huawei's function modifies its argument in place and ours returns a copy, so the code must not
    rely on the change.
    """
    if module.names.path_of(call.func) not in _HUAWEIS or module.cached(_picks_an_optimizer):
        return False
    if not call.args:
        return True
    if len(call.args) > 1 or call.args[0].star:
        return False
    tree, given = module.tree, call.args[0].value
    match tree.parent(call):
        case cst.Assign(targets=[target]) if target.target.deep_equals(given):
            return True
        case cst.Arg() as argument if tree.parent(argument) in sessions.makers(module):
            return True
    return isinstance(given, cst.Call) or _is_none(given)


def _picks_an_optimizer(module: Module) -> bool:
    """Whether the file indexes `custom_optimizers`, which ours fills only if there is an NPU."""
    return any(
        isinstance(node.value, cst.Attribute) and node.value.attr.value == "custom_optimizers"
        for node in module.tree.all(cst.Subscript)
    )
