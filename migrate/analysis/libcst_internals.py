"""Prints a tree once, noting where each node lands.

This does the work of libcst's `PositionProvider` and `Module.code` in one lean pass, with
the same hooks. They are not public, so a test compares the results.
"""

from typing import Any

import libcst as cst
from libcst._nodes.internal import CodegenState


class Layout(CodegenState):
    """The `text` that libcst prints, and each node's offsets in it, without surrounding layout."""

    def __init__(self, module: cst.Module) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.spans: dict[cst.CSTNode, tuple[int, int]] = {}
        self._offset = 0
        self._starts: list[int] = []
        self._marks: list[tuple[cst.CSTNode, int, cst.CSTNode | None, cst.CSTNode | None]] = []
        module._codegen(self)
        self.text = "".join(self.tokens)

    def add_indent_tokens(self) -> None:
        self.add_token("".join(self.indent_tokens))

    def add_token(self, value: str) -> None:
        self.tokens.append(value)
        self._offset += len(value)

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._starts.append(self._offset)

    def after_codegen(self, node: cst.CSTNode) -> None:
        self.spans.setdefault(node, (self._starts.pop(), self._offset))

    def record_syntactic_position(
        self,
        node: cst.CSTNode,
        *,
        start_node: cst.CSTNode | None = None,
        end_node: cst.CSTNode | None = None,
    ) -> Any:
        self._marks.append((node, self._offset, start_node, end_node))
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        node, start, first, last = self._marks.pop()
        self.spans[node] = (
            self.spans[first][0] if first else start,
            self.spans[last][1] if last else self._offset,
        )
