"""What still differs between the releases after the recipe, as notes for the files concerned."""

import re
from collections.abc import Iterator

from .script import Script

# Each row: a pattern for a name's path or for a word that Keras's `compile` takes, and the note.
_CAVEATS = (
    (
        r".*\bkeras\.layers\.(\w+\.)?(LSTM|GRU|SimpleRNN|RNN)",
        "TensorFlow 2 adds the cell to the variable names of Keras's RNN layers, as in "
        "lstm/lstm_cell/kernel; to restore a tf.train.Saver checkpoint of 1.15, see "
        "--explain NPU201",
    ),
    (
        r".*\bkeras\.layers\.(\w+\.)?CuDNNLSTM",
        'CuDNNLSTM still needs a GPU; LSTM(recurrent_activation="sigmoid") runs on any device',
    ),
    (
        r".*\bkeras\.losses\.[cC]osine\w*|cosine_(similarity|proximity)",
        "as a loss, tf.keras's cosine similarity has the opposite sign on TensorFlow 1.15 and 2; "
        "write it out with tf.nn.l2_normalize",
    ),
    (
        "[aA]dagrad",
        'the optimizer "adagrad" starts its sums at 0 on TensorFlow 1.15, and at 0.1 on 2; pass '
        "tf.keras.optimizers.Adagrad(initial_accumulator_value=0.0)",
    ),
)
_QUOTED_WORD = re.compile(r"""["'](\w+)["']""")


def of(script: Script) -> Iterator[str]:
    names = {use.path for use in script.symbols.uses}
    if ".compile(" in script.text:
        names.update(_QUOTED_WORD.findall(script.text))
    for pattern, note in _CAVEATS:
        if any(re.fullmatch(pattern, name) for name in names):
            yield note
