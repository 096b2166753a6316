"""Where a run computes: one device, several, or several machines."""

from __future__ import annotations

import atexit
import multiprocessing.dummy
import os
from pathlib import Path
from typing import NamedTuple

import tensorflow as tf

import tfnpu

from .config import Config
from .errors import UsageError

_LARGE_OUTPUT_LAYER = 2**18  # In weights. Below this, casting costs what bfloat16 saves.
_SECONDS_TO_WAIT_FOR_A_THREAD = 5  # After an interrupt, it may be waiting for another worker.


class Hardware(NamedTuple):
    """The devices, and how to use them.

    Attributes:
        is_chief: Whether this process is the one that writes the run's folder.
        fixed_shapes: Whether every batch has the same shape, as an NPU wants.
        engine: tfnpu's engine for the recurrent layers.
        has_bfloat16: Whether this is a CPU on which TensorFlow multiplies bfloat16 quickly.
    """

    description: str
    strategy: tf.distribute.Strategy
    is_chief: bool
    fixed_shapes: bool
    engine: str
    has_bfloat16: bool

    def precision_for(self, config: Config, target_size: int) -> str:
        """The type in which the output layer and attention's kernels multiply in training."""
        if config.precision != "auto":
            return config.precision
        is_large = config.num_units * target_size >= _LARGE_OUTPUT_LAYER
        return "bfloat16" if self.has_bfloat16 and is_large else "float32"

    def sum_over_replicas(self, value: int) -> int:
        """Waits for every worker."""
        values = self.strategy.run(lambda: tf.constant(value, tf.int64))
        return int(self.strategy.reduce("sum", values, axis=None))

    def from_chief(self, value: int) -> int:
        """The chief's `value`, on every worker."""
        chiefs = self.sum_over_replicas(int(self.is_chief))
        return self.sum_over_replicas(value * self.is_chief) // chiefs


def start(device: str | None, npu_mode: bool, replicas: int = 1, cluster: bool = False) -> Hardware:
    """Call once, before any tensor exists.

    Args:
        device: The `prefer` of `select_device`.
        npu_mode: Use an NPU's fixed shapes and engine on any device.
        replicas: How many of this machine's devices to mirror the model on.
        cluster: Join the workers that TF_CONFIG names, if it is set.
    """
    try:
        placement = tfnpu.select_device(device)
    except (ValueError, RuntimeError) as error:
        raise UsageError(str(error)) from error
    cluster = cluster and bool(os.environ.get("TF_CONFIG", "").strip())
    if placement.kind == "npu" and (cluster or replicas > 1):
        raise UsageError(
            "Huawei's adapter does not support tf.distribute. Train on one NPU, without "
            "--replicas and TF_CONFIG, or choose another --device."
        )
    if cluster and replicas > 1:
        raise UsageError("Each worker of TF_CONFIG uses all of its GPUs. Leave out --replicas.")
    strategy, is_chief = _join_cluster() if cluster else (_mirror(placement.kind, replicas), True)

    fixed_shapes = npu_mode or placement.kind == "npu"
    if fixed_shapes:
        tf.config.optimizer.set_jit(False)
    if npu_mode and placement.kind != "npu":
        engine = "fused"  # What "auto" picks on an NPU. Here it might pick XLA.
    else:
        engine = _cpu_engine() if placement.kind == "cpu" else "auto"
    refusal = _refusal("auto") if engine == "auto" else None  # A misspelt TFNPU_ENGINE.
    if refusal is not None:
        raise UsageError(refusal)
    description = (
        f"{placement.kind}:{placement.index}, replicas: {strategy.num_replicas_in_sync}, "
        f"engine: {engine}{', fixed shapes, no XLA' if fixed_shapes else ''}"
    )
    has_bfloat16 = placement.kind == "cpu" and not fixed_shapes and _cpu_has_bfloat16()
    return Hardware(description, strategy, is_chief, fixed_shapes, engine, has_bfloat16)


def _cpu_has_bfloat16() -> bool:
    # Only oneDNN uses those instructions, and before TensorFlow 2.9 it is off by default.
    is_recent = tuple(map(int, tf.__version__.split(".")[:2])) >= (2, 9)
    uses_onednn = is_recent and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    features = Path("/proc/cpuinfo")
    return uses_onednn and features.exists() and "avx512_bf16" in features.read_text()


def _cpu_engine() -> str:
    """The C kernel, which "auto" keeps out of graphs in case they are exported. These are not."""
    is_free = not os.environ.get("TFNPU_ENGINE") and _refusal("native") is None
    return "native" if is_free else "auto"


def _refusal(engine: str) -> str | None:
    cell = tfnpu.CudnnCompatibleGRUCell(1)
    try:
        tfnpu.npu_dynamic_rnn(cell, tf.zeros([1, 1, 1]), dtype=tf.float32, engine=engine)
    except ValueError as error:
        return str(error)
    return None


def _mirror(kind: str, replicas: int) -> tf.distribute.Strategy:
    if replicas == 1:
        return tf.distribute.get_strategy()
    if kind == "cpu":
        parts = [tf.config.LogicalDeviceConfiguration()] * replicas
        tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], parts)
    devices = tf.config.list_logical_devices(kind.upper())
    if len(devices) < replicas:
        raise UsageError(f"--replicas is {replicas}, but TensorFlow sees {len(devices)} GPUs.")
    return tf.distribute.MirroredStrategy(devices[:replicas])


def _join_cluster() -> tuple[tf.distribute.Strategy, bool]:
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        jobs = resolver.cluster_spec().as_dict()
        strategy = tf.distribute.MultiWorkerMirroredStrategy(resolver)
    except (ValueError, TypeError, AttributeError, tf.errors.OpError) as error:
        raise UsageError(
            f"Cannot join the cluster in TF_CONFIG: {error}\nIt should look like "
            '{"cluster": {"worker": ["host:port", "host:port"]}, '
            '"task": {"type": "worker", "index": 0}}.'
        ) from error
    atexit.register(_end_reducing_threads, strategy)
    chief = ("chief" if "chief" in jobs else "worker", 0)
    return strategy, not jobs or (resolver.task_type, resolver.task_id) == chief


def _end_reducing_threads(strategy: tf.distribute.Strategy) -> None:
    """Wait for the thread pools in which the strategy reduces values eagerly.

    Nothing else waits for them. Each thread frees a graph as it ends, and if Python is shutting
    down by then, TensorFlow aborts the process, so that a finished training looks like a crash.
    """
    # TensorFlow 2.6 keeps its pools open, and has no public way to close them.
    for reducer in (strategy.extended._cross_device_ops, strategy.extended._host_cross_device_ops):
        if hasattr(reducer, "_pool"):
            reducer._pool.close()
    for thread in multiprocessing.dummy.active_children():
        thread.join(_SECONDS_TO_WAIT_FOR_A_THREAD)
