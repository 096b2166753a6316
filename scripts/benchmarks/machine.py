"""The hardware, the versions and the thread count."""

from __future__ import annotations

import os
import platform
from pathlib import Path

from . import instruction_sets


def set_up_process(threads: int) -> None:
    """Keep this process and its children to the CPU. Call it before importing a runtime."""
    os.environ.update(OMP_NUM_THREADS=str(threads), CUDA_VISIBLE_DEVICES="", TFNPU_DEVICE="cpu")


def thread_count() -> int:
    return int(os.environ["OMP_NUM_THREADS"])


def memory(field: str) -> int:
    """Bytes of "VmRSS" or its peak, "VmHWM". `getrusage` would count the parent's peak too."""
    return 1024 * int(_fields("/proc/self/status")[field].split()[0])


def describe(instruction_set: str | None) -> str:
    from importlib.metadata import version  # Python 3.7, which runs a worker, lacks it.

    cpu = _fields("/proc/cpuinfo")
    processor = cpu.get("model name", platform.machine())
    if "cpu family" in cpu:  # A virtual machine's name for its CPU may leave out the generation.
        processor += f" (family {cpu['cpu family']}, model {cpu['model']})"
    packages = ("tfnpu", "tensorflow", "keras", "torch", "onnxruntime", "openvino")
    versions = ", ".join(f"{name} {version(name)}" for name in packages)
    forced = os.environ.get("TFNPU_ENGINE")
    return (
        f"{processor}, {thread_count()} threads, float32. "
        f"{instruction_sets.describe(instruction_set)} "
        f"Python {platform.python_version()}, {versions}."
        + (f" TFNPU_ENGINE={forced}." if forced else "")
    )


def _fields(path: str) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}
