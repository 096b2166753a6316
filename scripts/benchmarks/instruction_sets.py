"""Holds the kernel, and the peers that have a switch, to one instruction set."""

from __future__ import annotations

import os

from .cases import BenchmarkError

# The peers use nothing beyond AVX-512 for float32, so that needs no cap.
CAPS: dict[str, dict[str, str]] = {
    "avx512": {},
    "avx2": {
        "ONEDNN_MAX_CPU_ISA": "AVX2",  # TensorFlow, PyTorch and OpenVINO each hold a oneDNN.
        "ATEN_CPU_CAPABILITY": "avx2",
        "MKL_ENABLE_INSTRUCTIONS": "AVX2",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
    },
    "baseline": {
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "ATEN_CPU_CAPABILITY": "default",
        "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
        "XLA_FLAGS": "--xla_cpu_max_isa=SSE4_2",
    },
}


def cap(name: str | None) -> None:
    """Set the switches for this process and its children. Call it before importing a runtime."""
    if name is None:
        return
    variables = {"TFNPU_INSTRUCTION_SET": name, **CAPS[name]}
    if "XLA_FLAGS" in variables:
        variables["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {variables['XLA_FLAGS']}"
    os.environ.update(variables)


def without_xla_cap(variables: dict[str, str]) -> dict[str, str]:
    """For TensorFlow 1.15, whose XLA lacks the flag and aborts on one that it does not know."""
    flags = variables.get("XLA_FLAGS", "").split()
    kept = [flag for flag in flags if not flag.startswith("--xla_cpu_max_isa=")]
    return {**variables, "XLA_FLAGS": " ".join(kept)}


def check(name: str | None) -> None:
    """Refuse to measure under the name of an instruction set that the kernel is not using."""
    kernel = _kernel()
    if name and getattr(kernel, "instruction_set", None) != name:
        raise BenchmarkError(f"--instruction-set is {name}, but the kernel is {kernel}.")


def describe(name: str | None) -> str:
    used = getattr(_kernel(), "instruction_set", None)
    kernel = f"The kernel uses {used}." if used else "The kernel is missing."
    if not (name and CAPS[name]):
        return kernel
    return f"{kernel} Peers are capped to {name}, except ONNX Runtime and TensorFlow 1.15."


def _kernel() -> object:
    from tfnpu._src.engines.native import library  # Late, because the options need only `CAPS`.

    return library.LOADED
