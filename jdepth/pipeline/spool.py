"""Lists of frames whose length costs no memory."""

import dataclasses
import functools
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from jdepth import files

Item = TypeVar("Item")


class Spool(Sequence[Item]):
    """Keeps its items' arrays in a nameless file, which goes when it does. Each read gives new copies.

    An item is an array, or a named tuple or data class that holds some.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        folder = files.cache_dir()  # On a board, the system's temporary folder may be memory.
        self._file, self._lock = tempfile.TemporaryFile(dir=folder), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.raw.close)
        self._readers: list[Any] = []
        for item in items:
            with files.naming(folder):
                self._readers.append(self._store(item))

    def __len__(self) -> int:
        return len(self._readers)

    def __getitem__(self, index: Any) -> Any:
        return self._readers[index]()

    def _store(self, item: Any) -> Callable[[], Any] | None:
        """Returns what makes the item again, unless it holds no array."""
        if isinstance(item, np.ndarray):
            offset = self._file.tell()
            self._file.write(item.tobytes())
            self._file.flush()
            return functools.partial(_read, self._file, self._lock, offset, item.shape, item.dtype)
        kind: Any = type(item)
        parts = vars(item) if dataclasses.is_dataclass(item) else getattr(item, "_asdict", dict)()
        readers = {name: read for name, part in parts.items() if (read := self._store(part))}
        make: Any = functools.partial(kind, **{name: parts[name] for name in parts.keys() - readers})
        return (lambda: make(**{name: read() for name, read in readers.items()})) if readers else None


class Mapped(Sequence[Item]):
    """Like `map`, but with a length and an index. An item is computed anew at every read."""

    def __init__(self, function: Callable[..., Item], *sequences: Sequence[Any]) -> None:
        self._function, self._sequences = function, sequences

    def __len__(self) -> int:
        return len(self._sequences[0])

    def __getitem__(self, index: Any) -> Any:
        return self._function(*(sequence[index] for sequence in self._sequences))

    def __iter__(self) -> Iterator[Item]:
        return map(self._function, *self._sequences)


def _read(
    file: Any, lock: threading.Lock, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> np.ndarray:
    array = np.empty(shape, dtype)
    with lock:
        file.seek(offset)
        file.readinto(array.reshape(-1).data)
    return array
