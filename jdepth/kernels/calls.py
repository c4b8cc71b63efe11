"""Calls a kernel from JAX."""

import ctypes
import functools
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jdepth import files
from jdepth.errors import UserError
from jdepth.kernels import compiler, handler

_COMPILING = threading.Lock()


def call(
    kernel: Callable[..., None], settings: tuple[Any, ...], inputs: Sequence[jax.Array], *outputs: Any
) -> list[jax.Array]:
    """Runs `kernel(*settings, tasks, *inputs, *outputs)`. Of `outputs`, only shapes and types count.

    Sizes are read as it runs, so all layers with the same settings share one compilation. The first input's
    size decides how many threads work. The result never depends on that, since each sum belongs to one task.
    """
    signatures = (tuple((array.ndim, array.dtype.name) for array in arrays) for arrays in (inputs, outputs))
    with _COMPILING:
        name = _register(kernel, settings, *signatures)
    results = [jax.ShapeDtypeStruct(output.shape, output.dtype) for output in outputs]
    return list(jax.ffi.ffi_call(name, results)(*inputs))


def result(shape: Sequence[int], bfloat16: bool = False) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(tuple(shape), jnp.bfloat16 if bfloat16 else jnp.float32)


@functools.cache
def _register(
    kernel: Callable[..., None],
    settings: tuple[Any, ...],
    inputs: handler.Signature,
    outputs: handler.Signature,
) -> str:
    named = re.sub(r" at 0x\w+", "", repr((kernel.__module__, kernel.__name__, settings, inputs, outputs)))
    name = f"jdepth{kernel.__name__}_{files.digest([named, handler.version()])}"
    address = compiler.load(
        name, lambda: handler.emit(name, functools.partial(kernel, *settings), inputs, outputs)
    )
    try:
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(ctypes.CFUNCTYPE(None)(address)), platform="cpu")
    except RuntimeError:
        raise UserError(
            f"JAX {jax.__version__} does not accept jdepth's CPU kernels. Upgrade jdepth, or set "
            "JDEPTH_KERNELS=xla, which is far slower."
        ) from None
    return name
