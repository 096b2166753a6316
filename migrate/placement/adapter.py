"""A file's imports of Huawei's adapters, and the names that it uses from them."""

import builtins
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import libcst as cst
from libcst import metadata

from ..analysis.module import Module
from ..analysis.names import imported_names, module_of
from ..base import known_names

Import = cst.Import | cst.ImportFrom

# The names in `npu_init` that Huawei defines. This is a pattern because they differ by release.
_OWN_NAME = re.compile(
    r"(\w+_)?(npu|hccl)(_\w+)?|(NPU|Npu)[A-Z][a-z]\w*"
    r"|(Profiling|Memory|Dump|DynamicInput)Config|(Fixed|ExponentialUpdate)LossScaleManager"
    r"|SetIterationsVarHook|TellMeStepOrLossHook|KerasDistributeOptimizer"
    r"|get_(local_)?rank_(size|id)|get_(world|group)_rank_from_\w+|(create|destroy)_group"
    r"|set_split_strategy_by_\w+|(init|shutdown)_resource|close_session|decorator_tf_session"
    r"|util|profiler|scoped_graph_manager|experimental_options"
)
# Names that a file may also bind above the star import, which then overwrites them.
_OVERWRITTEN = frozenset({"util", "profiler"})
_ALWAYS_BOUND = frozenset(
    {*dir(builtins), "__file__", "__builtins__", "__path__", "__class__"}
    | {"get_ipython", "display", "_"}  # IPython's
)


@dataclass
class Uses:
    """The names that a file would lose without its imports of the adapters."""

    ties: dict[str, list[cst.BaseExpression]] = field(default_factory=lambda: defaultdict(list))
    """The names that only the adapter has, which tie the file to an NPU, and where each is read."""
    reexports: dict[Import, set[str]] = field(default_factory=lambda: defaultdict(set))
    """For each star import, the names that it re-exports from other packages, such as `os`."""
    unexplained: set[str] = field(default_factory=set)
    """Unbound names that Huawei's star import is not known to give."""


def imports_in(module: Module) -> list[Import]:
    """The file's imports of an adapter, in source order."""
    nodes: list[Import] = [*module.tree.all(cst.Import), *module.tree.all(cst.ImportFrom)]
    return sorted((n for n in nodes if any(map(is_huaweis, _sources(n)))), key=module.tree.span)


def is_huaweis(path: str) -> bool:
    return path.partition(".")[0] in (*known_names.ADAPTERS, known_names.COLLECTIVES)


def is_for_sessions(node: Import) -> bool:
    return any(path.startswith(known_names.ASCEND_PACKAGES) for path in _sources(node))


def swaps_keras_dropout(node: Import) -> bool:
    """Whether the import makes Keras's `Dropout` call the NPU's op, which is all that it is for."""
    return any("npu_convert_dropout" in path.split(".") for path in _sources(node))


def is_star(node: Import) -> bool:
    return isinstance(node.names, cst.ImportStar)


def is_under_try(module: Module, node: cst.CSTNode) -> bool:
    """Whether the node is in a `try` with handlers, so the file may cope with its failure."""
    return any(
        isinstance(outer, cst.Try) and outer.handlers for outer in module.tree.ancestors(node)
    )


def reexported_path(node: Import, name: str) -> str | None:
    """The original path of a name that `npu_init` re-exports, or None for any other name."""
    source = module_of(node) if isinstance(node, cst.ImportFrom) else ""
    return known_names.ascend_reexports(source).get(name)


def uses(module: Module) -> Uses:
    found = Uses()
    taken = module.facts.taken_by_importers or frozenset()
    taken |= _exported(module)
    for node in imports_in(module):
        for name, path in imported_names(node):
            if is_huaweis(path) and not reexported_path(node, path.rpartition(".")[2]):
                for read in module.flow.reads(name):
                    if any(binding.node is node for binding in module.names.bindings(read)):
                        _tie(module, found, read)
                if name in taken:
                    found.ties[f"{name} (for other files)"] = []
    if stars := [node for node in imports_in(module) if is_star(node)]:
        _add_star_uses(module, stars, taken, found)
    return found


def _sources(node: Import) -> list[str]:
    if isinstance(node, cst.Import):
        return [alias.evaluated_name for alias in node.names]
    return [path for _, path in imported_names(node)] or [module_of(node)]


def _exported(module: Module) -> frozenset[str]:
    return frozenset(
        string.raw_value
        for name in module.flow.occurrences("__all__")
        for string in module.tree.within(module.tree.statement(name), cst.SimpleString)
    )


def _tie(module: Module, found: Uses, read: cst.Name) -> None:
    """Records a read of an adapter's name, unless another rule's fix removes that read."""
    start = module.tree.span(read).start
    if any(edit.start <= start < edit.end for edit in module.planned):
        return
    label, whole = read.value, module.tree.parent(read)
    if (path := module.names.path_of(read)).startswith(f"{known_names.COLLECTIVES}."):
        label = path  # Its functions' names do not show where they come from.
    if isinstance(whole, cst.Attribute):
        label += f".{whole.attr.value}"
    if read not in found.ties[label]:
        found.ties[label].append(read)


def _add_star_uses(module: Module, stars: list[Import], taken: frozenset[str], found: Uses) -> None:
    # We know the contents of `npu_init`, but not those of Huawei's other modules.
    is_all_known = all(reexported_path(star, "os") for star in stars)
    for read in _global_reads(module):
        name, is_unbound = read.value, not module.names.bindings(read)
        reexporting = [star for star in stars if reexported_path(star, name)]
        if reexporting and (name != "atexit" or is_unbound):
            for star in reexporting:
                if _may_see(module, read, star):
                    found.reexports[star].add(name)
        elif _OWN_NAME.fullmatch(name) and (is_unbound or name in _OVERWRITTEN):
            if any(_may_see(module, read, star) for star in stars):
                _tie(module, found, read)
        elif is_unbound and name not in _ALWAYS_BOUND and not module.is_name_in_a_magic(read):
            if is_all_known:
                found.unexplained.add(name)
            else:
                _tie(module, found, read)

    top = module.names.scope(module.tree.root)
    for name in sorted(taken):
        bindings = [b for b in top[name] if isinstance(b, metadata.Assignment)]
        for star in stars:
            if any(module.tree.span(b.node) > module.tree.span(star) for b in bindings):
                continue
            is_free = not bindings and name not in _ALWAYS_BOUND
            if reexported_path(star, name):
                if not _is_same_import(bindings, name, star):
                    found.reexports[star].add(name)
            elif is_free and (_OWN_NAME.fullmatch(name) or not is_all_known):
                found.ties[f"{name} (for other files)"] = []


def _global_reads(module: Module) -> Iterator[cst.Name]:
    for name in sorted({node.value for node in module.tree.all(cst.Name)}):
        for read in module.flow.reads(name):
            if all(isinstance(b.scope, metadata.GlobalScope) for b in module.names.bindings(read)):
                yield read


def _may_see(module: Module, read: cst.Name, star: Import) -> bool:
    """Whether the read may get the value that the star import gave to its name."""
    tree, bindings = module.tree, module.names.bindings(read)
    in_function = any(isinstance(n, cst.FunctionDef | cst.Lambda) for n in tree.ancestors(read))
    if not in_function and tree.span(read) < tree.span(star):
        return False
    earlier = []
    for binding in bindings:
        node = binding.node
        statement = node if isinstance(node, cst.BaseStatement) else tree.statement(node)
        # An assignment is assumed to run before the read. An import may be in an untaken branch.
        is_sure = not isinstance(node, Import) or tree.contains(tree.parent(statement), read)
        done = tree.span(statement if isinstance(statement, cst.SimpleStatementLine) else node).end
        if tree.span(node) < tree.span(star):
            earlier += [binding] if is_sure else []
        elif is_sure and (in_function or done <= tree.span(read).start):
            return False
    return not _is_same_import(earlier, read.value, star)


def _is_same_import(bindings: list[metadata.Assignment], name: str, star: Import) -> bool:
    """Whether every binding is an import of the same object that the star import provides."""
    return bool(bindings) and all(
        isinstance(binding.node, Import)
        and (name, reexported_path(star, name)) in imported_names(binding.node)
        for binding in bindings
    )
