"""Placement, on a pretend machine. No test here reaches a real NPU or GPU."""

import importlib
import logging
import os
import signal
import subprocess
import sys

import pytest
import tensorflow as tf

from tests.markers import independent_of_keras
from tfnpu import place_sessions, select_device, session_config
from tfnpu._src import compat, devices

from ..machine import STAND_INS, machine_fixture  # noqa: F401

v1 = tf.compat.v1

pytestmark = [
    independent_of_keras,
    pytest.mark.usefixtures("machine"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]
eager_only = pytest.mark.skipif(compat.TENSORFLOW_1, reason="npu_device is for TensorFlow 2")

if compat.TENSORFLOW_1:
    NPU_INIT, SESSION_START = "npu_bridge.npu_init", ["import npu_bridge"]
else:
    NPU_INIT = "npu_device.compat.v1.npu_init"
    SESSION_START = ["import npu_device", f"import {NPU_INIT}", "enable_v1"]


@pytest.fixture
def host(machine):
    """A working card and its adapter."""
    machine.add_npu()
    return machine.install_adapters()


def name(placement):
    return f"{placement.kind}:{placement.index}"


def optimizers(config):
    return [each.name for each in config.graph_options.rewrite_options.custom_optimizers]


class TestOrder:
    def test_npu_comes_first(self, machine, host):
        machine.add_gpus(1)
        assert str(select_device(strict=True)) == "device: npu:0"
        eager_start = ["import npu_device", "open 0", "default 0"]
        assert host.calls == (SESSION_START if compat.TENSORFLOW_1 else eager_start)

    def test_then_the_gpu_with_all_of_them_left_visible(self, machine):
        machine.add_gpus(2)
        assert name(select_device()) == "gpu:0"
        assert machine.visible_gpus == machine.gpus

    def test_then_the_cpu_and_the_reasons_are_logged(self, caplog):
        with caplog.at_level(logging.INFO, "tfnpu"):
            placement = select_device()
        assert (name(placement), list(placement.passed_over)) == ("cpu:0", ["npu", "gpu"])
        assert caplog.messages == [str(placement)]

    @pytest.mark.parametrize(
        ("nodes", "kind"),
        [
            (["davinci_manager", "vdavinci100"], "npu"),
            (["davinci_manager"], "cpu"),
            (["davinci0"], "cpu"),
            ([], "cpu"),
        ],
    )
    def test_the_adapter_is_loaded_only_for_a_card(self, machine, nodes, kind):
        host = machine.install_adapters()
        machine.add_nodes(*nodes)
        assert select_device().kind == kind
        assert bool(host.calls) == (kind == "npu")


class TestPreference:
    def test_naming_npu_skips_the_look_for_nodes(self, machine):
        machine.install_adapters()
        assert name(select_device("npu")) == "npu:0"

    def test_cpu_hides_the_gpus_and_leaves_the_adapter_alone(self, machine, host):
        machine.add_gpus(1)
        assert select_device("cpu").passed_over["gpu"] == "cpu was asked for"
        assert (machine.visible_gpus, host.calls) == ([], [])

    def test_environment(self, machine):
        machine.add_gpus(2)
        os.environ["TFNPU_DEVICE"] = " GPU:1 "
        assert name(select_device()) == "gpu:1"
        assert machine.visible_gpus == ["GPU:1"]

    def test_argument_beats_environment(self, host):
        os.environ["TFNPU_DEVICE"] = "npu"
        assert name(select_device("cpu:0")) == "cpu:0"

    @pytest.mark.parametrize(("prefer", "index"), [(None, 3), ("npu:2", 2)])
    def test_card_number(self, host, prefer, index):
        os.environ["ASCEND_DEVICE_ID"] = "3"
        assert select_device(prefer).index == index
        if compat.TENSORFLOW_1:
            v1.Session(config=session_config()).close()
        assert host.calls[-1] in (f"default {index}", f"session on {index}")

    @pytest.mark.parametrize("text", ["tpu", "gpu:", "gpu:-1", "/device:GPU:0"])
    def test_errors_name_their_source(self, text):
        with pytest.raises(ValueError, match="`prefer` is"):
            select_device(text)
        os.environ["TFNPU_DEVICE"] = text
        with pytest.raises(ValueError, match="TFNPU_DEVICE is"):
            session_config()

    def test_gpus_hidden_by_the_program_are_passed_over(self, machine):
        machine.add_gpus(2)
        machine.visible_gpus = []
        assert "hidden" in select_device().passed_over["gpu"]

    def test_the_first_visible_gpu_is_reported(self, machine):
        machine.add_gpus(2)
        machine.visible_gpus = ["GPU:1"]
        assert name(select_device()) == "gpu:1"

    def test_naming_gpu_undoes_an_earlier_cpu(self, machine):
        machine.add_gpus(2)
        select_device("cpu")
        assert name(select_device("gpu")) == "gpu:0"
        assert machine.visible_gpus == machine.gpus

    def test_too_late(self, machine):
        machine.add_gpus(1)
        machine.tensorflow_started = True
        with pytest.raises(RuntimeError, match="before any tensor"):
            select_device("cpu")


class TestFallback:
    @pytest.mark.parametrize("choose", [select_device, session_config])
    @pytest.mark.parametrize("prefer", [None, "npu", "gpu", "cpu:1"])
    def test_strict_raises_instead(self, choose, prefer):
        with pytest.raises(RuntimeError, match=f"Cannot use the {(prefer or 'npu')[:3].upper()}"):
            choose(prefer=prefer, strict=True)

    @pytest.mark.parametrize("prefer", ["gpu:2", "cpu:1"])
    def test_number_out_of_range(self, machine, prefer):
        machine.add_gpus(2)
        with pytest.warns(RuntimeWarning, match=f"there is no {prefer}"):
            assert name(select_device(prefer)) == "cpu:0"

    def test_card_without_adapter(self, machine):
        machine.add_npu()
        machine.add_gpus(1)
        with pytest.warns(RuntimeWarning, match=f"{compat.NPU_ADAPTER} is not installed") as caught:
            assert name(select_device()) == "gpu:0"
        assert caught[-1].filename == __file__

    @pytest.mark.parametrize(
        "error", [ImportError("no libge"), tf.errors.NotFoundError(None, None, "no libge")]
    )
    def test_adapter_without_libraries(self, host, error):
        host.import_error = error
        with pytest.warns(RuntimeWarning, match="no libge"):
            assert name(select_device()) == "cpu:0"

    @eager_only
    def test_a_failed_open_is_never_tried_again(self, host):
        host.card_works = False
        for prefer in (None, "npu"):
            with pytest.warns(RuntimeWarning, match="Failed open npu device"):
                assert name(select_device(prefer)) == "cpu:0"
        assert host.calls == ["import npu_device", "open 0"]

    @eager_only
    def test_the_program_has_opened_another_card(self, host):
        importlib.import_module("npu_device").open(1)
        with pytest.raises(RuntimeError, match="Card 1 is open"):
            select_device("npu:0", strict=True)

    def test_nvidia_card_that_tensorflow_cannot_see(self, machine):
        machine.add_nodes("nvidiactl")
        with pytest.warns(RuntimeWarning, match="NVIDIA card"):
            select_device()
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
        assert select_device().passed_over["gpu"] == "TensorFlow sees no GPU"


class TestOneCardPerProcess:
    @pytest.mark.parametrize("again", [None, "npu", "npu:1"])
    def test_asking_again_starts_nothing(self, host, again):
        first = select_device("npu:1")
        host.calls.clear()
        assert (select_device(again), host.calls) == (first, [])

    @pytest.mark.parametrize("other", ["npu:0", "cpu"])
    def test_there_is_no_way_back(self, host, other):
        select_device("npu:1")
        with pytest.raises(RuntimeError, match="already uses npu:1"):
            select_device(other)


class TestSessionConfig:
    def test_keeps_the_callers_settings_and_object(self):
        config = v1.ConfigProto(inter_op_parallelism_threads=3)
        expected = v1.ConfigProto(inter_op_parallelism_threads=3, allow_soft_placement=True)
        assert session_config(config) == expected
        assert not config.allow_soft_placement

    def test_no_config_means_the_programs_settings(self):
        tf.config.optimizer.set_experimental_options({"loop_optimization": False})
        try:
            rewrites = session_config().graph_options.rewrite_options
        finally:
            tf.config.optimizer.set_experimental_options({"loop_optimization": None})
        assert rewrites.loop_optimization == rewrites.OFF

    def test_npu_settings(self, host):
        config = v1.ConfigProto(inter_op_parallelism_threads=3)
        config.graph_options.optimizer_options.global_jit_level = v1.OptimizerOptions.ON_1
        config = session_config(config)
        rewrites = config.graph_options.rewrite_options
        assert optimizers(config) == ["NpuOptimizer"]
        assert rewrites.custom_optimizers[0].parameter_map["use_off_line"].b
        assert rewrites.remapping == rewrites.memory_optimization == rewrites.OFF
        assert config.graph_options.optimizer_options.global_jit_level == v1.OptimizerOptions.OFF
        assert (config.allow_soft_placement, config.inter_op_parallelism_threads) == (True, 3)
        assert host.calls == SESSION_START

    def test_never_adds_a_second_optimizer(self, host):
        config = v1.ConfigProto()
        own = config.graph_options.rewrite_options.custom_optimizers.add(name="NpuOptimizer")
        own.parameter_map["precision_mode"].s = b"allow_mix_precision"
        result = session_config(session_config(config))
        assert list(result.graph_options.rewrite_options.custom_optimizers) == [own]
        assert host.calls == SESSION_START

    def test_loads_the_session_adapter_after_select_device(self, host):
        select_device()
        assert optimizers(session_config()) == ["NpuOptimizer"]
        assert set(SESSION_START) <= set(host.calls)

    @eager_only
    def test_loads_it_after_the_program_has_opened_the_card(self, host):
        importlib.import_module("npu_device").open().as_default()
        assert optimizers(session_config(strict=True)) == ["NpuOptimizer"]

    @eager_only
    def test_eager_code_keeps_the_npu_if_sessions_cannot_have_it(self, host):
        host.has_hccl = False
        select_device()
        with pytest.warns(RuntimeWarning, match="hccl"):
            assert optimizers(session_config()) == []
        assert name(select_device()) == "npu:0"
        with pytest.raises(KeyError):  # The gradient of the adapter's dropout is still there.
            host.register_dropout_gradient()

    def test_follows_select_device(self, machine, host):
        machine.add_gpus(1)
        select_device("cpu")
        config = session_config()
        assert (optimizers(config), config.device_count.get("GPU")) == ([], 0)

    @pytest.mark.parametrize(("own", "expected"), [("", "1"), ("0,1", "0,1")])
    def test_gpu_number(self, machine, own, expected):
        machine.add_gpus(2)
        config = v1.ConfigProto(gpu_options={"visible_device_list": own})
        assert session_config(config, prefer="gpu:1").gpu_options.visible_device_list == expected

    def test_warns_when_npu_init_overrules_it(self, host):
        importlib.import_module(NPU_INIT)
        with pytest.warns(RuntimeWarning, match="will take this session"):
            config = session_config(prefer="cpu")
        v1.Session(config=config).close()
        assert host.calls[-1] == "session on 0"


class TestPlaceSessions:
    @pytest.mark.parametrize("kind", ["Session", "InteractiveSession"])
    def test_a_pinned_gpu_falls_back(self, kind):
        with tf.Graph().as_default() as graph, tf.device("/gpu:7"):
            total = tf.constant(1.0) + v1.placeholder_with_default(1.0, [])
        place_sessions()
        session = getattr(v1, kind)(graph=graph)
        try:
            assert session.run(total) == 2
            assert session._config.gpu_options.allow_growth == (kind == "InteractiveSession")
        finally:
            session.close()

    def test_chooses_only_when_a_session_is_made(self, host):
        place_sessions()
        assert host.calls == []
        os.environ["TFNPU_DEVICE"] = "npu:2"
        with v1.Session("", None, v1.ConfigProto(operation_timeout_in_ms=9000)) as session:
            assert session._config.operation_timeout_in_ms == 9000
        assert host.calls == [*SESSION_START, "session on 2"]

    def test_a_second_call_does_nothing(self):
        place_sessions()
        constructor = v1.Session.__init__
        place_sessions()
        assert v1.Session.__init__ is constructor

    def test_keeps_the_choice_made_for_one_session(self, host):
        place_sessions()
        v1.Session(config=session_config(prefer="cpu")).close()
        assert host.calls == []

    def test_select_device_includes_it_where_programs_use_sessions(self):
        constructor = v1.Session.__init__
        select_device()
        assert (v1.Session.__init__ is not constructor) == compat.runs_in_sessions()


class TestNpuExpected:
    @pytest.mark.parametrize(
        ("card", "adapter", "setting", "expected"),
        [
            (True, True, "", True),
            (True, False, "", False),
            (False, True, "", False),
            (False, True, "npu", True),
            (False, False, "npu", False),
            (True, True, "cpu", False),
        ],
    )
    def test_answers_without_changing_anything(self, machine, card, adapter, setting, expected):
        if card:
            machine.add_npu()
        if adapter:
            machine.install_adapters()
        os.environ["TFNPU_DEVICE"] = setting
        environment, modules = dict(os.environ), set(sys.modules)
        assert devices.npu_expected() is expected
        assert (os.environ, set(sys.modules)) == (environment, modules)
        assert select_device("cpu").kind == "cpu"

    def test_after_npu_init_whatever_was_asked_for(self, machine):
        machine.install_adapters()
        select_device("cpu")
        importlib.import_module(NPU_INIT)
        assert devices.npu_expected()

    @pytest.mark.parametrize("prefer", ["npu", "cpu"])
    def test_follows_select_device(self, host, prefer):
        select_device(prefer)
        assert devices.npu_expected() is (prefer == "npu")

    def test_not_after_a_failed_start(self, host):
        host.import_error = ImportError("no libge")
        with pytest.warns(RuntimeWarning):
            session_config()
        assert not devices.npu_expected()


WITHOUT_A_CARD = """
import resource, sys
import tensorflow as tf
import ascend_host
import tfnpu

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
ascend_host.card_works = False
tfnpu._src.devices.ascend.DEVICE_FOLDER = sys.argv[1]
tf.compat.v1.enable_control_flow_v2()
tf.compat.v1.enable_v2_tensorshape()

tfnpu._src.devices.npu_expected()
# Even listing the devices starts CUDA, which then ignores a later CUDA_VISIBLE_DEVICES.
context = sys.modules[tf.executing_eagerly.__module__].context()
assert context._physical_devices is None, "importing tfnpu has listed the devices"
# This raises if TensorFlow has started its devices.
tf.config.threading.set_inter_op_parallelism_threads(1)
print("untouched", ascend_host.calls)

with tf.compat.v1.Session(config=tfnpu.session_config()) as session:
    print("fell back", session.run(tf.constant(1) + 1), ascend_host.calls)

config = tfnpu.session_config(prefer="npu")
print("a size is an", type(tf.TensorShape([1])[0]).__name__)
print("eager", tf.executing_eagerly(), "v2", tf.compat.v1.control_flow_v2_enabled(), flush=True)
tf.compat.v1.Session(config=config)
"""


def test_a_whole_process_with_an_adapter_but_no_card(tmp_path):
    """Importing and falling back are safe. Only naming `npu` reaches the adapter's abort."""
    environment = {**os.environ, "PYTHONPATH": str(STAND_INS), "CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run(
        [sys.executable, "-c", WITHOUT_A_CARD, str(tmp_path)],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )
    assert result.stdout.splitlines() == [
        "untouched []",
        "fell back 2 []",
        "a size is an int",
        "eager False v2 True",
    ]
    assert result.returncode == -signal.SIGABRT
