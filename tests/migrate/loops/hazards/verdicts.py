"""Runs the checks on a snippet's one `static_rnn` call."""

from textwrap import dedent, indent

import pytest

from tfnpu_migrate.analysis.module import Module
from tfnpu_migrate.base import known_names
from tfnpu_migrate.base.errors import Declined
from tfnpu_migrate.loops import hazards

IMPORTS = """\
import functools, itertools, logging, math, random
import numpy as np
import tensorflow as tf
from tensorflow.contrib.rnn import DropoutWrapper, GRUCell, MultiRNNCell, RNNCell, ResidualWrapper
from tensorflow.contrib.rnn import static_rnn
import project
"""


def assumptions(code):
    module = Module(IMPORTS + code)
    [call] = module.possible_calls(known_names.STATIC_RNN)
    return hazards.assess(module, call, [call.args[0].value], call.args[1].value)


def assert_stays(code, reason=""):
    """The message must give the line that is marked `# here`."""
    lines = (IMPORTS + code).splitlines()
    [line] = [number for number, text in enumerate(lines, 1) if text.endswith("# here")]
    with pytest.raises(Declined, match=f"^line {line} .*{reason}"):
        assumptions(code)


def block(code, depth):
    return indent(dedent(code), "    " * depth) + "\n"
