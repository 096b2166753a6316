"""The `tfnpu` command: `cli` is its entry point, and the other modules add sub-commands."""
