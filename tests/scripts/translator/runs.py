"""Runs the commands, and compares what they store."""

import contextlib
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from scripts.translator.__main__ import main
from scripts.translator.config import TOY_DATA

ROOT = Path(__file__).parents[3]
SOURCES = (TOY_DATA / "dev.ja").read_text(encoding="utf-8").splitlines()
REFERENCES = (TOY_DATA / "dev.en").read_text(encoding="utf-8").splitlines()


def nmt(*arguments):
    return main([str(argument) for argument in arguments])


def spawn(*arguments, pipes=None, **variables):
    command = [sys.executable, "-m", "scripts.translator", *map(str, arguments)]
    environment = {**os.environ, **variables}
    return subprocess.Popen(command, cwd=ROOT, env=environment, stdin=pipes, stdout=pipes)


def cluster_configs(size):
    """The TF_CONFIG of each worker of a cluster on this machine."""
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.socket()) for _ in range(size)]
        for listener in listeners:
            listener.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in listeners]}
    tasks = [{"type": "worker", "index": index} for index in range(size)]
    return [json.dumps({"cluster": cluster, "task": task}) for task in tasks]


def brief(corpus, dropout=0):
    sizes = "--preset toy --num-units 10 --batch-size 12 --epochs 2 --learning-rate 0.003"
    return [*sizes.split(), "--data", corpus, "--dropout", dropout]


def arrays(run, checkpoint="last"):
    with np.load(run / f"{checkpoint}.npz") as stored:
        return {name: stored[name] for name in stored if name != "progress"}


def assert_same_model(run, other, atol):
    expected, found = arrays(other), arrays(run)
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], rtol=0, atol=atol, err_msg=name)
