"""A call inside a notebook's magic cannot be read as part of the notebook.

The Python in `%time`, `%timeit`, `%prun` and their `%%` forms is migrated like any other. The text
of other magics is not, because it is another language or another program:

    %%writefile model.py
    outputs, state = tf.nn.static_rnn(cell, steps, dtype=tf.float32)

The call is reported so that it is not missed. Move the code to a cell or a file of its own, and
run `tfnpu-migrate` on that.
"""

import re
from collections.abc import Iterator

from ..base.options import Options
from ..sources.notebooks import Notebook
from ..sources.tokens import mentions_our_names

CODE = "NPU900"

_CALL = re.compile(r"\b(\w+)[ \t]*\(")


def find(notebook: Notebook, options: Options) -> Iterator[tuple[int, str]]:
    """Yields each call's offset in the notebook's source, and the message."""
    for cell in notebook.cells:
        for mask in cell.masked.masks:
            for call in _CALL.finditer(cell.source, mask.start, mask.stop):
                if mentions_our_names(call[1], options):
                    message = f"{call[1]} left alone: it is inside a magic; move it out of there"
                    yield cell.start + call.start(), message
