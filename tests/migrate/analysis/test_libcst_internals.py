"""The shortcuts that make a tree quick to build give what libcst's own passes give."""

from pathlib import Path

import libcst as cst
from libcst import metadata

from tfnpu_migrate.analysis import flow, libcst_internals, syntax
from tfnpu_migrate.base.positions import Lines


def test_parents_spans_and_contexts_equal_those_of_libcst():
    tree = syntax.Tree(Path(syntax.__file__).read_text())
    plain = metadata.MetadataWrapper(tree.root, unsafe_skip_copy=True)
    parents = plain.resolve(metadata.ParentNodeProvider)
    assert all(tree.parent(node) is parent for node, parent in parents.items())
    lines = Lines(tree.text)
    for node, place in plain.resolve(metadata.PositionProvider).items():
        ends = [lines.offset(end.line, end.column + 1) for end in (place.start, place.end)]
        assert list(tree.span(node)) == ends
    contexts = metadata.ExpressionContextProvider
    assert dict(tree.wrapper.resolve(contexts)) == dict(plain.resolve(contexts))


def test_each_name_has_the_bindings_that_libcst_finds():
    def bindings(scopes):
        return {
            node: {getattr(each, "node", None) for each in scope[node.value]}
            for node, scope in scopes.items()
            if isinstance(node, cst.Name)
        }

    tree = syntax.Tree(Path(flow.__file__).read_text())
    plain = metadata.MetadataWrapper(tree.root, True).resolve(metadata.ScopeProvider)
    assert bindings(tree.resolve(libcst_internals.Scopes)) == bindings(plain)


def test_within_follows_the_text():
    tree = syntax.Tree("a() if b(c()) else 0\nd()\n")
    calls = tree.within(tree.root.body[0], cst.Call)
    assert [tree.code(call) for call in calls] == ["a()", "b(c())", "c()"]
