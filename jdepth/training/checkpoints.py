"""Training state on disk, through Orbax."""

import errno
import logging
import os
import re
import shutil
from pathlib import Path

import jax
import numpy as np
import orbax.checkpoint as ocp

from jdepth import files
from jdepth.errors import NewerFormatError
from jdepth.runtime.model_folder import checksum
from jdepth.steps.state import TrainState
from jdepth.training.devices import agreed

FORMAT_VERSION = 1
_KEPT = 2
_OURS = re.compile(r"\d+(\.old\d*|\.orbax-checkpoint-tmp.*)?")

History = dict[str, list[float]]  # Each metric, and the seconds, at every step so far.

log = logging.getLogger(__name__)


class Checkpoints:
    """A folder per step. Orbax renames each into place once it is complete.

    With several processes, all of them make each call, and they share the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._orbax = ocp.Checkpointer(ocp.CompositeCheckpointHandler())

    def save(self, state: TrainState, history: History) -> Path:
        path = self._folder / str(int(state.step))
        self._folder.mkdir(parents=True, exist_ok=True)
        if not agreed(path.exists()):
            self._write(path, _named(state), history)
        if jax.process_index():
            return path
        kept = [other for other in self._complete() if int(other.name) <= int(state.step)][:_KEPT]
        for other in set(self._folder.iterdir()) - set(kept):
            if _OURS.fullmatch(other.name):  # Also those cut off, damaged or wound back.
                shutil.rmtree(other, ignore_errors=True)
        return path

    def restore(self, start: TrainState) -> tuple[TrainState, History]:
        """The newest checkpoint that opens, or `start`."""
        for path in self._complete():
            try:
                return self._read(path, start)
            except (NewerFormatError, MemoryError, PermissionError):
                raise
            except Exception:  # Orbax and TensorStore raise many kinds for a damaged file.
                log.warning("The checkpoint %s is damaged. Going back to before it.", path)
                if agreed(True) and jax.process_index() == 0:  # Once every process has left it.
                    files.set_aside(path)
        return start, {}

    def _write(self, path: Path, arrays: dict[str, np.ndarray], history: History) -> None:
        progress = {"format_version": FORMAT_VERSION, "crc32": checksum(arrays), "history": history}
        items = ocp.args.Composite(state=ocp.args.StandardSave(arrays), progress=ocp.args.JsonSave(progress))
        try:
            with files.naming(path):
                self._orbax.save(path, items)
        except ValueError as error:  # TensorStore's, with the system's words somewhere in a long text.
            for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS, errno.EIO):
                if os.strerror(code) in str(error):
                    raise OSError(code, os.strerror(code), str(path)) from None
            raise

    def _read(self, path: Path, start: TrainState) -> tuple[TrainState, History]:
        progress = self._orbax.restore(path, ocp.args.Composite(progress=ocp.args.JsonRestore())).progress
        files.check_version(progress, path, FORMAT_VERSION)
        template = _named(start)
        arrays = self._orbax.restore(path, ocp.args.Composite(state=ocp.args.StandardRestore(template))).state
        if checksum(arrays) != progress["crc32"]:
            raise ValueError("The arrays do not match their checksum.")
        state = jax.tree.unflatten(jax.tree.structure(start), [arrays[name] for name in template])
        return jax.device_put(state), progress["history"]

    def _complete(self) -> list[Path]:
        found = (path for path in self._folder.glob("*") if path.name.isdecimal())
        return sorted(found, key=lambda path: int(path.name), reverse=True)


def _named(state: TrainState) -> dict[str, np.ndarray]:
    """Host arrays under flat names, which depend on neither the devices nor the classes of the libraries."""
    leaves = jax.tree.leaves_with_path(state)
    return {jax.tree_util.keystr(path, simple=True, separator=":"): np.asarray(leaf) for path, leaf in leaves}
