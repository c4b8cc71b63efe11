"""Keeping the process small, because a board has 4 GB for everything."""

import ctypes
import math
import sys

import numpy as np

_ALIGNMENT = 64


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that XLA on a CPU can read where it is. It would copy any other."""
    size = math.prod(shape) * dtype.itemsize
    block = np.zeros(size + _ALIGNMENT, np.uint8)
    return block[-block.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def keep_scratch() -> None:
    """For a loop. Once glibc has seen a large block freed, it keeps twice that much (see mallopt).

    Otherwise it returns the scratch arrays to the system after each frame, and must fault them in again.
    """
    bytes(16 << 20)


def release() -> None:
    """Hands freed memory back to the system. glibc would keep hundreds of megabytes after compiling."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
