"""The codemod behind `tfnpu-migrate`. That command is its only public interface.

Every module here is private and may change in any release. docs/architecture.md describes them.
"""

__all__: "list[str]" = []
