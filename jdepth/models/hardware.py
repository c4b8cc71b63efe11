"""Which kernels and which precision suit the hardware underneath."""

import dataclasses
import os
from pathlib import Path

import jax
import psutil

from jdepth import board, files
from jdepth.runtime import jax_check

_BFLOAT16_CPU_FLAGS = {"amx_bf16", "avx512_bf16"}
_MEMORY_CAPS = ("XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION")  # JAX refuses both at once.
_HOST_BYTES = 2e9  # What a training process needs beside the GPU's pool.


@dataclasses.dataclass(frozen=True)
class Compute:
    """How layers compute. Weights and sums are float32 whatever it says.

    Attributes:
        native: Use XLA's convolutions, which reach cuDNN on a GPU. On a CPU ours are several times faster.
        bfloat16: Round the operands of dense products to bfloat16.
    """

    native: bool = False
    bfloat16: bool = False

    @property
    def precision(self) -> str:
        return "bfloat16" if self.bfloat16 else "float32"

    def in_float32(self) -> "Compute":
        return dataclasses.replace(self, bfloat16=False)


def choose(precision: str = "float32") -> Compute:
    """The kernels for JAX's default device, at `precision`: float32, bfloat16 or auto."""
    _configure()
    bfloat16 = has_fast_bfloat16() if precision == "auto" else precision == "bfloat16"
    native = jax.default_backend() != "cpu" or os.environ.get("JDEPTH_KERNELS") == "xla"
    return Compute(native, bfloat16)


def _configure() -> None:
    """Before JAX starts its back end. Whatever the user has set stays."""
    # JAX would reserve 75% of the GPU's memory, which on a Jetson is the system's memory too.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jetson := board.identify():
        jax_check.require_working(jetson)
    if jetson and not any(name in os.environ for name in _MEMORY_CAPS):
        # The pool cannot be swapped out. Past this cap JAX fails with a message, where the board would hang.
        memory = psutil.virtual_memory()
        share = (memory.available - _HOST_BYTES) / memory.total
        os.environ[_MEMORY_CAPS[0]] = f"{min(max(share, 0.2), 0.75):.2f}"
    if not jax.config.values["jax_compilation_cache_dir"]:
        # Code compiled for one CPU can crash another that shares the cache folder.
        folder = files.cache_dir() / "compiled" / files.digest([_cpu_field("flags"), _cpu_field("Features")])
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.2)


def has_fast_bfloat16() -> bool:
    """Whether the device multiplies bfloat16 in hardware. Emulation is slower than float32."""
    device = jax.devices()[0]
    if device.platform == "cpu":
        # Before 0.7, XLA has no kernel for it.
        return jax.__version_info__ >= (0, 7) and bool(_BFLOAT16_CPU_FLAGS & set(_cpu_field("flags").split()))
    major = str(getattr(device, "compute_capability", "")).split(".")[0]
    return device.platform == "tpu" or (major.isdigit() and int(major) >= 8)


def device_name() -> str:
    device = jax.devices()[0]
    return (device.platform == "cpu" and _cpu_field("model name")) or device.device_kind


def _cpu_field(name: str) -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "")
