"""The weight formats. Each is a module or package here, listed in `choosing.FORMATS`, with:

    NAME: str                     its name, for `format=` and the command's flags
    SUFFIXES: tuple[str, ...]     the lower-case file endings that choose it as a target
    recognises(path) -> bool      whether a source is in this format; must be cheap, and must
                                  not import the format's library
    read(path, options) -> list[Found]
                                  every GRU, LSTM and plain RNN in the file, with an `Unreadable`
                                  for each that it cannot read; if there is none, it raises a
                                  WeightsError that says what the file holds instead
    write(weights, path, options) -> list[str]
                                  writes `path`, and any files that belong beside it, into an empty
                                  temporary folder; returns notes on what they do not record

A format whose framework has objects in memory, such as layers, adds:

    recognises_object(source) -> bool              must not import the format's library
    read_object(source, options) -> list[Found]    as `read`; the arrays are copies

`path` is a `Path`. `read` applies the options only to what the file does not record. It builds the
weights from the file's columns and passes them to `gates.from_order`. `write` starts with
`limits.require_held`, and gets its columns from `gates.in_order`. Every failure is a WeightsError,
and optional libraries are imported only through `require`.
"""
