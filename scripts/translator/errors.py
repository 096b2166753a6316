"""The error that the commands print without a traceback."""


class UsageError(Exception):
    """A problem that the user can mend. The message names the cause and the way out."""
