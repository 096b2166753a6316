"""The weight formats. Each is a module or package here, listed in `choosing.FORMATS`, with:

    NAME: str                     its name, for `format=` and the command's flags
    SUFFIXES: tuple[str, ...]     the lower-case file endings that choose it as a target
    recognises(path) -> bool      whether a source is in this format; must be cheap, and must
                                  not import the format's library
    read(path, options) -> list[GRUWeights]
                                  every GRU in the file; if there is none, it raises a WeightsError
                                  that says what the file holds instead, such as an LSTM
    write(gru, path, options) -> list[str]
                                  writes `path`, and any files that belong beside it, into an empty
                                  temporary folder; returns notes on what they do not record

`path` is a `Path`. `read` applies `options.activations` if the file records no activations.
Every failure is a WeightsError, and optional libraries are imported only through `require`.
"""
