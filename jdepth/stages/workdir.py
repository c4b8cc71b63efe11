"""A run's folder. It belongs to one spec and one set of inputs, and to one process at a time."""

import contextlib
import json
import logging
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ml_collections import ConfigDict

from jdepth import files, spec
from jdepth.errors import NewerFormatError, UserError

_SCALARS = "tensorboard"
_FREE_TO_CHANGE = ("checkpoint_every_s",)
_ELSEWHERE = "Name a new or empty folder."

Result = dict[str, Any]
Value = TypeVar("Value")

log = logging.getLogger(__name__)


@contextlib.contextmanager
def claimed(folder: Path, config: ConfigDict, inputs: dict[str, str]) -> Iterator[None]:
    """Starts a run in `folder`, or resumes the same one. `inputs` has a fingerprint for each thing read.

    Until a run has kept some work, a corrected one may take its place, and a failure leaves nothing.
    """
    _stored(folder)  # Refuses someone else's folder before the lock is put in it.
    with files.locked(folder):
        identity = json.loads(json.dumps({"spec": config.to_dict(), "inputs": inputs}))
        if (stored := _stored(folder)) and _has_work(folder):
            _check_same(folder, stored, identity)
        for parent in (folder, folder / "stages", *folder.glob("stages/*")):
            files.remove_partials(parent)
        try:
            if not _has_work(folder):
                files.write_json(folder / spec.RESOLVED, {"format_version": spec.FORMAT_VERSION, **identity})
            yield
        except (UserError, OSError):
            if not _has_work(folder):
                shutil.rmtree(folder / _SCALARS, ignore_errors=True)
                (folder / spec.RESOLVED).unlink(missing_ok=True)
            raise


def intact(path: Path, read: Callable[[Path], Value]) -> Value | None:
    """What the run has kept at `path`. None if that is missing or damaged, and so has to be made again."""
    if not path.exists():
        return None
    try:
        return read(path)
    except NewerFormatError:
        raise
    except UserError:
        log.warning("%s is damaged, so it is made again. The old one is %s.", path, files.set_aside(path))
        return None


def _has_work(folder: Path) -> bool:
    return any(path.name not in (spec.RESOLVED, _SCALARS) for path in files.entries(folder))


def _stored(folder: Path) -> Result | None:
    """The identity of the run that is there. A folder that holds anything else is refused."""
    if folder.is_file():
        raise UserError(f"{folder} is a file. {_ELSEWHERE}")
    if not (entries := [path.name for path in files.entries(folder)]):
        return None
    if spec.RESOLVED not in entries:
        raise UserError(f"{folder} holds other files, such as {entries[0]}. {_ELSEWHERE}")
    try:
        return spec.read_resolved(folder / spec.RESOLVED)
    except NewerFormatError:
        raise
    except UserError:
        raise UserError(f"{folder / spec.RESOLVED} is damaged or is not jdepth's. {_ELSEWHERE}") from None


def _check_same(folder: Path, stored: Result, wanted: Result) -> None:
    remedy = "Name another folder, or delete this one."
    before, init = dict(spec.flatten(stored["spec"])), wanted["spec"]["init"]
    if init and Path(init).expanduser().resolve().is_relative_to(folder.resolve()):
        remedy = "It also holds the model to start from, so name another folder."
    for key, value in spec.flatten(wanted["spec"]):
        if key in _FREE_TO_CHANGE or (key == "init" and value and before.get(key)):
            continue  # The weights have a fingerprint, so their folder may move.
        if before.get(key, value) != value:  # A setting that did not exist then does not count.
            raise UserError(f"{folder} holds a run with {key}={before[key]!r}, not {value!r}. {remedy}")
    for name, fingerprint in wanted["inputs"].items():
        if stored["inputs"].get(name) != fingerprint:
            raise UserError(f"{folder} holds a run with other {name}. {remedy}")
