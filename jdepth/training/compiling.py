"""Compiling a step in little memory, and for little memory."""

import functools
from collections.abc import Callable
from typing import Any

import jax

from jdepth import memory

# JAX 0.10 otherwise takes 500 MB more to compile, for code that is no faster.
_ALWAYS = {"xla_cpu_use_fusion_emitters": False}
_IN_TURN = {  # Under its old name and its new one.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}


def lean(jitted: Any, *arguments: Any, in_turn: bool = False) -> Callable[..., Any]:
    """With `in_turn`, a CPU runs independent branches one after another, so that they share their memory."""
    wanted = _ALWAYS | (_IN_TURN if in_turn else {})
    options = {name: value for name, value in wanted.items() if _is_known(name, value)}
    lowered = jitted.lower(*arguments)
    memory.release()
    compiled = lowered.compile(options)
    del lowered
    memory.release()
    return compiled


@functools.cache
def _is_known(name: str, value: object) -> bool:
    """XLA's options come and go with its versions."""
    try:
        jax.jit(lambda: None).lower().compile({name: value})  # type: ignore[dict-item]
    except jax.errors.JaxRuntimeError:
        return False
    return True
