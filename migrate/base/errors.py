"""The codemod's two exceptions. The message of each is shown to the user."""


class FileError(Exception):
    """A file cannot be processed. It is left as it was."""


class Declined(Exception):
    """A rewrite cannot be shown to keep the program's meaning. The call is left as it was."""
