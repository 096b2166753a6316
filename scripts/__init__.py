"""Entry points for trying and developing tfnpu. They are not installed with it."""
