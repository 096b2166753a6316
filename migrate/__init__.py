"""The codemod behind `tfnpu-migrate`. docs/migrate.md maps its modules."""
