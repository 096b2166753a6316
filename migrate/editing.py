"""Edits that take code out and leave its comments behind."""

import ast

import libcst as cst
from libcst import matchers

from .findings import Edit
from .syntax import Span, Tree


def remove_line(tree: Tree, statement: cst.BaseStatement) -> Edit:
    """Removes a statement that has its lines to itself."""
    lines = tree.lines(statement)
    return Edit(*lines, _comment_lines(tree, statement, [lines]))


def unwrap(tree: Tree, call: cst.Call, operand: cst.BaseExpression) -> list[Edit]:
    """Turns `f(operand, ...)` into `operand`, leaving the operand free for other edits."""
    outer, inner = tree.span(call), _span_with_parentheses(tree, operand)
    before, after = Span(outer.start, inner.start), Span(inner.end, outer.end)
    opening, closing = ("", "") if _stands_alone(tree.text[slice(*inner)]) else ("(", ")")
    edits = [Edit(*before, opening), Edit(*after, closing)]

    statement = tree.statement(call)
    if comments := _comment_lines(tree, statement, [before, after]):
        above = tree.lines(statement).start
        edits.append(Edit(above, above, comments))
    return edits


def name_argument(tree: Tree, call: cst.Call, argument: cst.Arg, keyword: str) -> list[Edit]:
    """Passes a positional argument by keyword, unless another positional one follows."""
    if argument.keyword or not all(a.keyword for a in call.args[call.args.index(argument) + 1 :]):
        return []
    start = _span_with_parentheses(tree, argument.value).start
    return [Edit(start, start, f"{keyword}=")]


def _span_with_parentheses(tree: Tree, node: cst.BaseExpression) -> Span:
    if node.lpar:
        return Span(tree.span(node.lpar[0]).start, tree.span(node.rpar[-1]).end)
    return tree.span(node)


def _stands_alone(expression: str) -> bool:
    """False for one that leaned on the call's parentheses, say to run over several lines."""
    try:
        ast.parse(expression, mode="eval")
    except SyntaxError:
        return False
    return True


def _comment_lines(tree: Tree, statement: cst.BaseStatement, removed: list[Span]) -> str:
    """The comments in the removed spans, each on a line at the statement's indentation."""
    indent = tree.text[tree.lines(statement).start : tree.span(statement).start]
    return "".join(
        indent + tree.code(comment) + tree.newline(comment)
        for comment in matchers.findall(statement, matchers.Comment())
        if any(start <= tree.span(comment).start < end for start, end in removed)
    )
