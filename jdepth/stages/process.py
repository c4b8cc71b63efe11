"""How a process behaves towards its user: its log, its errors in a line, and Ctrl-C."""

import atexit
import contextlib
import errno
import gc
import logging
import os
import re
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any

from jdepth import files

INTERRUPTED = 128 + signal.SIGINT
_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_CACHE_WARNING = re.compile(r"Error (reading|writing) persistent compilation cache entry for '([\w.-]+)'")


def collect_garbage_seldom() -> None:
    """Loading JAX makes a million objects. Looking for garbage among them would be a quarter of start-up."""
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)


@contextlib.contextmanager
def reporting(level: int = logging.INFO) -> Iterator[None]:
    """Prints jdepth's log on standard error."""
    log, handler = logging.getLogger("jdepth"), logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(level)
    log.propagate = False  # absl, which several dependencies load, would print each line again.
    try:
        with _mending_compiled_code():
            yield
    finally:
        log.removeHandler(handler)
        log.propagate = True


def explained(error: Exception) -> str:
    """An error of the user's or of the system's, in a line."""
    if not (isinstance(error, OSError) and error.errno):
        return str(error)
    remedy = " Make room, and run the command again." * (error.errno in _FULL)
    return f"{f'Cannot use {error.filename}: ' * bool(error.filename)}{error.strerror}.{remedy}"


@contextlib.contextmanager
def ending_on_ctrl_c(message: str) -> Iterator[None]:
    """Ends the process at once, which suits work that survives SIGKILL.

    A KeyboardInterrupt would wait until XLA has compiled, and callbacks of JAX and Orbax can swallow it.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    reader, writer = os.pipe()
    os.set_blocking(writer, False)

    def watch() -> None:
        while signals := os.read(reader, 64):
            if signal.SIGINT in signals:
                print("\n" * sys.stderr.isatty() + message, file=sys.stderr, flush=True)
                os._exit(INTERRUPTED)
        os.close(reader)

    threading.Thread(target=watch, name="ctrl-c", daemon=True).start()
    handler, wakeup = signal.getsignal(signal.SIGINT), signal.set_wakeup_fd(writer)
    if handler != signal.SIG_IGN:  # A shell's background jobs ignore it.
        signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        signal.set_wakeup_fd(wakeup)
        os.close(writer)


@contextlib.contextmanager
def _mending_compiled_code() -> Iterator[None]:
    """JAX never replaces a cached file that was cut short. It warns, and compiles again in every run."""
    show = warnings.showwarning

    def mend(message: Warning | str, *others: Any, **named: Any) -> None:
        if not (found := _CACHE_WARNING.match(str(message))):
            show(message, *others, **named)
        elif found[1] == "reading":
            for path in files.cache_dir().glob(f"compiled/*/{found[2]}-*"):
                with contextlib.suppress(OSError):
                    path.unlink()

    warnings.showwarning = mend
    try:
        yield
    finally:
        warnings.showwarning = show
