"""Whether two places in a function create their ops under the same context managers.

An op takes its control dependencies, device, colocation, gradient overrides and gradient tape from
the contexts that are active when it is created. A fold removes an op in one place and leaves its
work to the loop, or adds a slice where the code indexed a list. That keeps the program's meaning
only if both places have the same contexts.
"""

import bisect
import re

import libcst as cst

from ...analysis import callers
from ...analysis.module import Module
from ...analysis.syntax import Span

# These affect only names, variables and the defaults of layers. Any other context may affect ops.
_HARMLESS = re.compile(r"(tensorflow|keras|tf_keras)\.(.*\.)?(name|variable|arg)_scope")
_ENTERS_OR_EXITS = ("__enter__", "__exit__", "enter_context")


def are_same(module: Module, first: cst.CSTNode, second: cst.CSTNode) -> bool:
    """Whether both nodes are sure to run under the same contexts. `first` runs first."""
    around = _around(module, first)
    if around != _around(module, second):
        return False
    start, end = between(module, first, second)
    switches = module.cached(_switch_offsets)
    if bisect.bisect_right(switches, start) != bisect.bisect_right(switches, end):
        return False
    # Code can change a context through its variable: `tape.reset()`, or `helper(stack)`.
    return not any(
        start <= module.tree.span(read).start < end
        for item in around
        for name in (item.item, item.asname and item.asname.name)
        if isinstance(name, cst.Name)
        for read in module.flow.reads(name.value)
    )


def _around(module: Module, node: cst.CSTNode) -> list[cst.WithItem]:
    """The `with` items that are active at the node, except for the harmless ones."""
    tree = module.tree
    return [
        item
        for outer in tree.ancestors(node)
        if isinstance(outer, cst.With)
        for item in outer.items
        # In `with a, f(node):`, only `a` has been entered.
        if tree.span(item.item).end <= tree.span(node).start and not _is_harmless(module, item)
    ]


def _is_harmless(module: Module, item: cst.WithItem) -> bool:
    manager = module.flow.value(item.item)
    return isinstance(manager, cst.Call) and all(
        path and _HARMLESS.fullmatch(path) for path in module.names.paths(manager.func)
    )


def between(module: Module, first: cst.CSTNode, second: cst.CSTNode) -> Span:
    """The part of the text that may run after `first` and before `second`."""
    tree = module.tree
    start, end = tree.span(first).end, tree.span(second).start
    for outer in tree.ancestors(second):
        # The rest of a loop's body runs before the next iteration reaches `second`.
        if isinstance(outer, cst.For | cst.While) and not tree.contains(outer, first):
            end = tree.span(outer).end
    return Span(start, max(start, end))


def _switch_offsets(module: Module) -> list[int]:
    """The sorted offsets at which the contexts may change without a `with` statement."""
    tree = module.tree
    # While a generator or coroutine is suspended, its caller may enter or leave a context.
    nodes = [*tree.all(cst.Yield), *tree.all(cst.Await), *_switching_calls(module)]
    return sorted(tree.span(node).end for node in nodes)


def _switching_calls(module: Module) -> list[cst.Call]:
    """The calls that enter or exit a context, directly or through the file's own functions."""
    # An ExitStack leaves its contexts when it is closed.
    closes = ["close"] if callers.calls_of(module, ["enter_context"]) else []
    return callers.calls_of(module, [*_ENTERS_OR_EXITS, *closes])
