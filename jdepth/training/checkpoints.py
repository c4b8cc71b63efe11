"""Training state on disk, through Orbax."""

import contextlib
import errno
import logging
import os
import re
import shutil
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from jdepth import files, memory
from jdepth.errors import NewerFormatError
from jdepth.runtime.model_folder import Arrays, checksum
from jdepth.steps.state import TrainState
from jdepth.training.devices import agreed

FORMAT_VERSION = 1
_KEPT = 2
_STRAGGLERS_S = 0.5
_OURS = re.compile(r"\d+(\.old\d*|\.orbax-checkpoint-tmp.*)?")
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO)

History = dict[str, list[float]]  # Each metric, and the seconds, at every step so far.

log = logging.getLogger(__name__)


class Checkpoints:
    """A folder per step. Orbax renames each into place once it is complete.

    With several processes, all of them make each call, and they share the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        # Weights hardly compress, and compressing holds a second copy of them.
        self._orbax = ocp.Checkpointer(
            ocp.CompositeCheckpointHandler(
                state=ocp.PyTreeCheckpointHandler(use_compression=False), progress=ocp.JsonCheckpointHandler()
            )
        )

    def save(self, state: TrainState, history: History) -> Path:
        path = self._folder / str(int(state.step))
        self._folder.mkdir(parents=True, exist_ok=True)
        if not agreed(path.exists()):
            self._write(path, _named(state), history)
            memory.release()
        self._delete_all_but(
            [other for other in self._complete() if int(other.name) <= int(state.step)][:_KEPT]
        )
        return path

    def restore(self, start: TrainState) -> tuple[TrainState, History]:
        """The newest checkpoint that opens, or `start`. Like a step, it uses up the state it replaces."""
        self._delete_all_but(self._complete())
        for path in self._complete():
            try:
                with _without_tracebacks():
                    arrays, history = self._read(path, _named(start))
            except (NewerFormatError, MemoryError, PermissionError):
                raise
            except Exception:  # Orbax and TensorStore raise many kinds for a damaged file.
                log.warning("The checkpoint %s is damaged. Going back to before it.", path)
                if agreed(True) and jax.process_index() == 0:  # Once every process has left it.
                    files.set_aside(path)
                continue
            for leaf in jax.tree.leaves(start):
                leaf.delete()
            leaves = [jax.device_put(arrays.pop(name)) for name in _named(start)]
            return jax.tree.unflatten(jax.tree.structure(start), leaves), history
        return start, {}

    def _write(self, path: Path, arrays: dict[str, jax.Array], history: History) -> None:
        """Orbax would copy NumPy's arrays first, so it gets JAX's."""
        crc32 = checksum(jax.device_get(arrays))
        progress = {"format_version": FORMAT_VERSION, "crc32": crc32, "history": history}
        items = ocp.args.Composite(state=ocp.args.PyTreeSave(arrays), progress=ocp.args.JsonSave(progress))
        try:
            with files.naming(path), _without_tracebacks():
                self._orbax.save(path, items)
        except ValueError as error:  # TensorStore's, with the system's words somewhere in a long text.
            for code in _DISK_ERRORS:
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(path)) from None
            raise

    def _read(self, path: Path, template: dict[str, jax.Array]) -> tuple[Arrays, History]:
        progress = self._orbax.restore(path, ocp.args.Composite(progress=ocp.args.JsonRestore())).progress
        files.check_version(progress, path, FORMAT_VERSION)
        # On the host, whatever devices saved it.
        on_host = dict.fromkeys(template, ocp.RestoreArgs(restore_type=np.ndarray))
        arrays = self._orbax.restore(
            path, ocp.args.Composite(state=ocp.args.PyTreeRestore(restore_args=on_host))
        ).state
        fits = all(arrays[name].shape == leaf.shape for name, leaf in template.items())
        if not fits or checksum(arrays) != progress["crc32"]:
            raise ValueError("The arrays are not those that were saved.")
        return arrays, progress["history"]

    def _complete(self) -> list[Path]:
        found = (path for path in self._folder.glob("*") if path.name.isdecimal())
        return sorted(found, key=lambda path: int(path.name), reverse=True)

    def _delete_all_but(self, kept: list[Path]) -> None:
        """Also those that were cut off, damaged or wound back, but nothing that a user has put there."""
        for path in self._folder.glob("*") if jax.process_index() == 0 else ():
            if path not in kept and _OURS.fullmatch(path.name):
                shutil.rmtree(path, ignore_errors=True)


@contextlib.contextmanager
def _without_tracebacks() -> Iterator[None]:
    """Orbax logs one for each of its reads or writes that fails, and again as each ends or is collected."""
    loggers = [logging.getLogger(name) for name in ("absl", "asyncio")]
    were_disabled, usual = [logger.disabled for logger in loggers], sys.unraisablehook
    for logger in loggers:
        logger.disabled = True
    sys.unraisablehook = lambda late: None if "loop is closed" in str(late.exc_value) else usual(late)
    try:
        yield
        sys.unraisablehook = usual
    except Exception:
        # The others end later. One that outlived the interpreter could crash it.
        loggers[1].addFilter(lambda record: "never retrieved" not in record.getMessage())
        warnings.filterwarnings("ignore", "coroutine .* was never awaited")
        time.sleep(_STRAGGLERS_S)
        raise
    finally:
        for logger, was_disabled in zip(loggers, were_disabled, strict=True):
            logger.disabled = was_disabled


def _named(state: TrainState) -> dict[str, jax.Array]:
    """Flat names, which do not depend on the classes of the libraries."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): leaf for path, leaf in leaves}
