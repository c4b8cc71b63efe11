"""From LLVM code to machine code for this CPU, kept in the cache folder."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import ir

from jdepth import files

_CHECKSUM_BYTES = 16


def load(name: str, emit: Callable[[], ir.Module]) -> int:
    """The address of the function `name` in the module that `emit` would make."""
    path, stored = files.cache_dir() / "kernels" / f"{name}-{_version()}", b""
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
    checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
    if checksum != files.digest([code]).encode():
        code = _compile(emit())
        with contextlib.suppress(OSError):
            files.write_bytes(path, files.digest([code]).encode() + code)
    _engine().add_object_file(_llvm().ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(name)


def cpu_features() -> str:
    with contextlib.suppress(RuntimeError):  # LLVM cannot list them on every system.
        return _llvm().get_host_cpu_features().flatten()
    return ""


def _compile(source: ir.Module) -> bytes:
    llvm, machine = _llvm(), _machine()
    module = llvm.parse_assembly(str(source))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False  # All done by hand.
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


@functools.cache
def _llvm() -> Any:
    from llvmlite import binding  # Tens of megabytes, which a GPU never needs.

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    return binding


def _machine() -> Any:
    target = _llvm().Target.from_default_triple()
    return target.create_target_machine(_llvm().get_host_cpu_name(), cpu_features(), jit=True)


@functools.cache
def _engine() -> Any:
    """Owns the machine code, for as long as the process lives."""
    return _llvm().create_mcjit_compiler(_llvm().parse_assembly(""), _machine())


@functools.cache
def _version() -> str:
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return files.digest([*sources, llvmlite.__version__, _llvm().get_host_cpu_name(), cpu_features()])
