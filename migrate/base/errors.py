"""The two ways to say no. Each carries the sentence that the user reads."""


class FileError(Exception):
    """A file cannot be processed. It is left as it was."""


class Declined(Exception):
    """A rewrite cannot be shown to keep the program's meaning. The call is left as it was."""
