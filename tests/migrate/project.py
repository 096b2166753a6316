"""Files for the command to run on, in the current folder."""

import json
from pathlib import Path

from tests.migrate.checks import LOOP, OURS, TF, UNROLLED

BEFORE = (TF + UNROLLED).encode()
AFTER = (TF + OURS + LOOP).encode()
DECLINED = "tf.nn.static_rnn(*arguments)\n"


def write(name, data=BEFORE):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def notebook(*sources, as_list=True, **layout):
    """The JSON of a notebook whose cell 1 is prose, so that the first code cell is number 2."""
    cells = [{"cell_type": "markdown", "source": ["On static_rnn(), déroulé"]}]
    cells += [
        {
            "cell_type": "code",
            "outputs": [{"source": 'static_rnn("]}', "value": 1.50}],
            "source": source.splitlines(keepends=True) if as_list else source,
        }
        for source in sources
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, **{"indent": 1, **layout})
