"""Text edits on nodes. An edit that removes code keeps the comments that were in it."""

import ast

import libcst as cst

from ..analysis.syntax import Span, Tree
from ..base.findings import Edit


def remove_line(tree: Tree, statement: cst.BaseStatement) -> Edit:
    """Removes a statement that has its lines to itself."""
    lines = tree.lines(statement)
    return Edit(*lines, _comment_lines(tree, statement, [lines]))


def replace_statement(tree: Tree, node: cst.BaseSmallStatement, statements: list[str]) -> Edit:
    """Puts one or more statements in the place of one."""
    line = tree.parent(node)
    if not isinstance(line, cst.SimpleStatementLine) or len(line.body) > 1:
        return Edit(*tree.span(node), "; ".join(statements))
    span, indent = tree.span(node), _before(tree, line)
    comments = _comment_lines(tree, line, [span]).removeprefix(indent)
    text = (tree.newline(node) + indent).join(statements)
    return Edit(*span, comments + indent + text if comments else text)


def add_line_before(tree: Tree, statement: cst.BaseStatement, code: str) -> Edit:
    """Inserts a line above the statement, and above its decorators and leading comments."""
    first: cst.CSTNode = statement
    if isinstance(statement, cst.FunctionDef | cst.ClassDef) and statement.decorators:
        first = statement.decorators[0]
    indent = _before(tree, first)
    for line in reversed(getattr(statement, "leading_lines", ())):
        if line.comment is None:
            break
        first = line.comment
    start = tree.lines(first).start
    return Edit(start, start, indent + code + tree.newline(first))


def block_survives(tree: Tree, statement: cst.BaseStatement, stays: cst.CSTNode) -> bool:
    """Whether the statement can be removed without emptying its block, whatever other fixes do.

    Every fix follows the same rule: keep a block's first statement, unless the block contains a
    node that is sure to remain. `stays` is such a node.
    """
    block = tree.parent(statement)
    assert isinstance(block, cst.IndentedBlock | cst.Module)
    return block.body[0] is not statement or tree.contains(block, stays)


def add_line_after(tree: Tree, statement: cst.BaseStatement, code: str) -> Edit:
    """Inserts a line after the statement.

    The text goes before the statement's newline, so that in a notebook it stays in the same cell.
    """
    newline, end = tree.newline(statement), tree.lines(statement).end
    if tree.text.endswith(newline, 0, end):
        end -= len(newline)
    return Edit(end, end, newline + _before(tree, statement) + code)


def wrap(tree: Tree, node: cst.BaseExpression, opening: str, closing: str = ")") -> list[Edit]:
    """Puts text before and after an expression, which other fixes remain free to edit."""
    start, end = _span_with_parentheses(tree, node)
    return [Edit(start, start, opening), Edit(end, end, closing)]


def append(tree: Tree, node: cst.Call | cst.Subscript, text: str) -> Edit:
    """Adds text after the node's closing bracket.

    The edit replaces the bracket, so that its text comes before any other insertion at that offset.
    """
    end = tree.span(node).end
    return Edit(end - 1, end, tree.text[end - 1] + text)


def add_argument(tree: Tree, call: cst.Call, argument: str) -> Edit:
    """Adds a last argument. It gets its own line if the previous argument has one."""
    if not call.args:
        end = tree.span(call).end - 1
        return Edit(end, end, argument)
    last = call.args[-1]
    end = _span_with_parentheses(tree, last.value).end
    indent, line_end = _before(tree, last), tree.lines(last.value).end
    has_comma = tree.text[end:line_end].lstrip().startswith(",")
    if indent.isspace() and has_comma and line_end < tree.span(call).end:
        return Edit(line_end, line_end, f"{indent}{argument},{tree.newline(last.value)}")
    return Edit(end, end, f", {argument}")


def rename_function(tree: Tree, call: cst.Call, name: str) -> list[Edit]:
    """Renames the called function, and re-indents arguments that were aligned with the first."""
    edits = [Edit(*tree.span(call.func), name)]
    if tree.line(call.args[0]) == tree.line(call):
        aligned = " " * len(_before(tree, call.args[0]))
        moved = " " * (len(aligned) + len(name) - len(tree.code(call.func)))
        for argument in call.args[1:]:
            if _before(tree, argument) == aligned:
                start = tree.span(argument).start
                edits.append(Edit(start - len(aligned), start, moved))
    return edits


def unwrap(tree: Tree, call: cst.BaseExpression, operand: cst.BaseExpression) -> list[Edit]:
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


def _before(tree: Tree, node: cst.CSTNode) -> str:
    """The text before the node on its first line."""
    return tree.text[tree.lines(node).start : tree.span(node).start]


def _span_with_parentheses(tree: Tree, node: cst.BaseExpression) -> Span:
    if node.lpar:
        return Span(tree.span(node.lpar[0]).start, tree.span(node.rpar[-1]).end)
    return tree.span(node)


def _stands_alone(expression: str) -> bool:
    """Whether the expression parses without the call's parentheses. A multi-line one may not."""
    try:
        ast.parse(expression, mode="eval")
    except SyntaxError:
        return False
    return True


def _comment_lines(tree: Tree, statement: cst.BaseStatement, removed: list[Span]) -> str:
    """The comments in the removed spans, each on a line at the statement's indentation."""
    if not any("#" in tree.text[start:end] for start, end in removed):
        return ""
    indent = _before(tree, statement)
    return "".join(
        indent + tree.code(comment) + tree.newline(comment)
        for comment in tree.within(statement, cst.Comment)
        if any(start <= tree.span(comment).start < end for start, end in removed)
    )
