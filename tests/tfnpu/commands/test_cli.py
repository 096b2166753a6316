import pytest

import tfnpu
from tests.markers import independent_of_keras
from tfnpu._src.commands.cli import main

from ..machine import machine_fixture  # noqa: F401

pytestmark = [pytest.mark.usefixtures("machine"), independent_of_keras]


def test_devices_prints_the_report(capsys):
    assert main(["devices"]) == 0
    versions, *report, engine = capsys.readouterr().out.splitlines()
    assert engine.startswith("native engine: ready, using ")
    assert versions.startswith(f"tfnpu {tfnpu.__version__} on TensorFlow ")
    assert report == [
        "device: cpu:0",
        "  not npu: no Ascend card found (/dev/davinci*)",
        "  not gpu: TensorFlow sees no GPU",
    ]


def test_devices_takes_a_preference(machine, capsys):
    machine.add_gpus(2)
    assert main(["devices", "--prefer", "gpu:1", "--strict"]) == 0
    assert "device: gpu:1" in capsys.readouterr().out


def test_a_fallback_warning_is_one_plain_line(capsys):
    assert main(["devices", "--prefer", "gpu"]) == 0
    assert capsys.readouterr().err == (
        "tfnpu: warning: Cannot use the GPU, so falling back: TensorFlow sees no GPU.\n"
    )


@pytest.mark.parametrize(
    ("option", "message"), [("--strict", "Cannot use the NPU"), ("--prefer=tpu", "npu, gpu or cpu")]
)
def test_errors_go_to_stderr(option, message, capsys):
    assert main(["devices", option]) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out


def test_needs_a_command(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "usage: tfnpu" in capsys.readouterr().err
