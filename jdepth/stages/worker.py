"""Calling a function in a process of its own, which starts with no memory held and JAX not set up."""

import logging
import multiprocessing
import os
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from jdepth.errors import UserError
from jdepth.stages import process

Value = TypeVar("Value")


def call(function: Callable[..., Value], *arguments: Any) -> Value:
    """What the function returns there, it returns here. So it is with a UserError or an OSError."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_serve, args=(theirs, logging.getLogger("jdepth").getEffectiveLevel()))
    with theirs:
        child.start()
    try:
        ours.send((function, arguments))
        value, error = ours.recv()
        child.join()
    except (EOFError, ConnectionError):
        raise UserError(
            "The run's process was ended from outside, as happens when memory runs out. "
            "Run the command again to resume."
        ) from None
    finally:
        ours.close()
        child.kill()
        child.join()
    if error:
        raise error
    return value


def _serve(parent: Connection, level: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    process.collect_garbage_seldom()
    function, arguments = parent.recv()
    # The progress bars' own lock is a semaphore, of whose loss Python warns when a worker is ended.
    from tqdm import tqdm

    tqdm.set_lock(threading.RLock())
    outcome: tuple[Any, Exception | None]
    with process.reporting(level):
        try:
            outcome = function(*arguments), None
        except (UserError, OSError) as error:
            outcome = None, error
        except Exception as error:  # Not every kind can be pickled.
            traceback.print_exc()
            outcome = None, RuntimeError(repr(error))
    parent.send(outcome)


def _end_with_parent() -> None:
    """An orphan would keep the run's lock and the GPU."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
