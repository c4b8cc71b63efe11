"""Keeping the process small, because a board has 4 GB for everything."""

import ctypes
import sys


def release() -> None:
    """Hands freed memory back to the system. glibc would keep hundreds of megabytes after compiling."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
