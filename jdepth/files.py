"""Reading users' text, and writing so that no file is ever seen half-written."""

import atexit
import contextlib
import functools
import hashlib
import itertools
import json
import logging
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import platformdirs

from jdepth.errors import NewerFormatError, UserError

_PARTIAL_SUFFIX = ".jdepth-partial"
_LOCK, _STAGE = ".jdepth-lock", ".jdepth-stage"
_CLUTTER = ("lost+found", "Thumbs.db", "desktop.ini")

log = logging.getLogger(__name__)


def read_text(path: Path, max_bytes: int) -> str:
    """Returns a UTF-8 file with its line ends normalised, or refuses one larger than `max_bytes`."""
    try:
        if path.stat().st_size > max_bytes:
            raise UserError(f"{path} is larger than the limit of {max_bytes:,} bytes for this kind of file.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path, max_bytes: int = 64 << 20) -> Any:
    try:
        return json.loads(read_text(path, max_bytes))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None


def read_versioned(path: Path, newest: int) -> dict[str, Any]:
    """One of our own JSON files, without its `format_version`."""
    content = read_json(path)
    check_version(content, path, newest)
    del content["format_version"]
    return content


def check_version(content: Any, path: Path, newest: int) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if type(version) is not int or version < 1:
        raise UserError(f"{path} has no format_version, so jdepth did not write it.")
    if version > newest:
        raise NewerFormatError(
            f"{path} has format version {version}, and this jdepth reads up to {newest}. Upgrade it."
        )


@contextlib.contextmanager
def naming(path: Path) -> Iterator[None]:
    """A failed write names no file, or a temporary one. This makes it name `path`."""
    try:
        yield
    except OSError as error:
        unnamed = not error.filename or any(part in str(error.filename) for part in (_PARTIAL_SUFFIX, _STAGE))
        if error.errno and unnamed:
            error.filename = str(path)
        raise


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a free sibling path; the file or folder made there becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{_PARTIAL_SUFFIX}")
    try:
        with naming(path):
            yield partial
            partial.replace(path)
    finally:
        _remove(partial)


def set_aside(path: Path) -> Path:
    """Makes way for a new copy of something damaged. Nothing is deleted."""
    names = (f"{path.name}.old{number if number > 1 else ''}" for number in itertools.count(1))
    return path.rename(next(other for other in map(path.with_name, names) if not other.exists()))


def entries(folder: Path) -> list[Path]:
    """What `folder` holds, but for hidden files and what file systems and file managers leave everywhere."""
    return sorted(path for path in folder.glob("[!.]*") if path.name not in _CLUTTER)


@contextlib.contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keeps other processes out of a folder. If it is new, and is empty afterwards, it is removed again."""
    import filelock  # It loads asyncio, which commands that write nothing need not wait for.

    created = [folder for folder in (out, *out.parents) if not folder.exists()]
    try:
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(out / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(
                f"Another run is writing to {out}. Wait for it, or name another folder."
            ) from None
        with lock:
            try:
                yield
            finally:
                (out / _LOCK).unlink(missing_ok=True)
    finally:
        for folder in created:
            with contextlib.suppress(OSError):
                folder.rmdir()


@contextlib.contextmanager
def stage_inside(out: Path) -> Iterator[Path]:
    """Locks `out`, and yields an empty hidden folder in it, from which the caller moves what is finished.

    `out` is not itself replaced, since it may be a mount point, a link or the working directory.
    """
    stage = out / _STAGE
    with naming(out), locked(out):
        try:
            _remove(stage)  # Left by a process that was killed.
            stage.mkdir()
            yield stage
        finally:
            shutil.rmtree(stage, ignore_errors=True)


@contextlib.contextmanager
def filling_empty(out: Path, last: str) -> Iterator[Path]:
    """As `staged`, for a folder that may exist if it is empty. `last` is the file that readers look for."""

    def require_empty() -> None:
        if out.is_file() or entries(out):
            raise UserError(f"{out} is not empty. Name a new or empty folder.")

    require_empty()
    with stage_inside(out) as stage:
        yield stage / "new"
        require_empty()
        for path in sorted((stage / "new").iterdir(), key=lambda path: path.name == last):
            path.replace(out / path.name)


def write_bytes(path: Path, content: bytes) -> None:
    with staged(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())  # Boards lose power; without this the rename can outlive the data.


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))  # File names need not be UTF-8.


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")


def cache_dir() -> Path:
    """Where prepared data sets, rendered frames and compiled steps go. It is safe to delete."""
    return _writable(Path(os.environ.get("JDEPTH_CACHE") or platformdirs.user_cache_path("jdepth")))


@functools.cache
def _writable(cache: Path) -> Path:
    """A container's home is often read-only, and no result depends on the cache."""
    try:
        cache = cache.expanduser().absolute()
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
        return cache
    except OSError as error:
        log.warning(
            "Cannot write to the cache folder %s (%s), so nothing is kept for the next run. "
            "Set JDEPTH_CACHE to another folder.",
            cache,
            error.strerror,
        )
    stand_in = tempfile.mkdtemp(prefix="jdepth-")
    atexit.register(shutil.rmtree, stand_in, ignore_errors=True)
    return Path(stand_in)


def digest(parts: Iterable[object]) -> str:
    """A short hash of values that have a stable `repr`."""
    hasher = hashlib.sha256()
    for part in parts:
        hasher.update(part if isinstance(part, bytes) else repr(part).encode())
    return hasher.hexdigest()[:16]


def signature(path: Path) -> tuple[int, int]:
    """Changes when the file does, without reading it: data sets are too large to hash at every start."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def remove_partials(folder: Path) -> None:
    """Clears what a killed process left behind in `staged`. The caller must hold the folder's lock."""
    for partial in folder.glob(f".*{_PARTIAL_SUFFIX}"):
        _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
