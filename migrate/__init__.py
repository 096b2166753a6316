"""The codemod behind `tfnpu-migrate`. That command is its only public interface.

Every module here is private and may change in any release. docs/migrate.md maps them.
"""

__all__: "list[str]" = []
