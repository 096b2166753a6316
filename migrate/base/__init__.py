"""The types, limits and tables that every other package shares."""
