"""Keeping the process small, because a board has 4 GB for everything."""

import ctypes
import sys


def keep_scratch() -> None:
    """For a loop over frames. Once glibc has seen a large block freed, it keeps twice that much (see mallopt).

    Otherwise it returns the scratch arrays to the system after each frame, and must fault them in again.
    """
    bytes(16 << 20)


def release() -> None:
    """Hands freed memory back to the system. glibc would keep hundreds of megabytes after compiling."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
