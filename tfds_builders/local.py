"""What the builders share: they read a folder on this machine and need neither TensorFlow nor a network."""

import abc
import contextlib
import functools
import itertools
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import filelock
import tensorflow_datasets as tfds
from array_record.python.array_record_module import ArrayRecordWriter
from tqdm import tqdm

from jdepth import files
from jdepth.data import faults, parallel, splits
from jdepth.errors import UserError
from jdepth.types import Sample

_SHARD_FRAMES = 512  # A reader keeps every shard open.

Record = dict[str, Any]

log = logging.getLogger(__name__)


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would look our name up in its public bucket, and wait for a board that has no network."""


class _ZstdWriter(tfds.core.writer.ExampleWriter):
    """It packs depth nearly as well as PNG, and unpacks several times as fast as that or TFDS's Brotli."""

    def write(self, path: Any, examples: Iterable[tuple[Any, bytes]]) -> None:
        try:
            with contextlib.closing(ArrayRecordWriter(os.fspath(path), "group_size:1,zstd:1")) as writer:
                for _, serialised in examples:
                    writer.write(serialised)
        except RuntimeError as error:  # How it reports a full disk.
            raise UserError(
                f"Cannot write the prepared data set ({error}). Make room, or move JDEPTH_CACHE."
            ) from None


class LocalBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Frames in time order, as ArrayRecord files. `GeneratorBasedBuilder` needs TensorFlow past 1 GB.

    The prepared folder's name is a hash of the source files, so a changed source is prepared anew.
    """

    VERSION = tfds.core.Version("2.0.0")
    HOMEPAGE: ClassVar[str]
    _split: ClassVar[Callable[..., splits.Split]]  # From a root folder and options to the frames.

    def __init__(
        self,
        frames: Mapping[str, Sequence[splits.Frame]] | None = None,
        data_dir: str | Path | None = None,
        *,
        root: str | Path | None = None,
        file_format: Any = "array_record",
        **options: Any,
    ) -> None:
        """Give the data's `root`, with any `options` of its split, or else the `frames` of each split."""
        if frames is None:
            if root is None:
                raise UserError(f"{self.name} reads a folder on this machine. Name it with root=FOLDER.")
            found = type(self)._split(Path(root).expanduser().resolve(), **options)
            frames = {"train": found.train, "test": found.test}
        self._frames = {split: listed for split, listed in frames.items() if listed}
        self._other_frames: Sequence[splits.Frame] = ()
        named = [(split, one.name, one.files[0]) for split, listed in self._frames.items() for one in listed]
        self._versions = Path(data_dir or files.cache_dir() / "datasets") / files.digest([self.name, named])
        self._version_dir = self._versions / splits.fingerprint(*self._frames.values())
        super().__init__(data_dir=self._version_dir, file_format=file_format)

    def __getstate__(self) -> dict[str, Any]:
        """What TFDS makes the builder from again, as when a loader sends a data source to its workers."""
        return {
            "frames": self._frames,
            "data_dir": self._versions.parent,
            "file_format": self.info.file_format,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        LocalBuilder.__init__(self, **state)

    @abc.abstractmethod
    def _features(self) -> dict[str, Any]: ...

    @abc.abstractmethod
    def _record(self, frame: Any) -> Record: ...

    @staticmethod
    @abc.abstractmethod
    def to_sample(record: Record) -> Sample: ...

    def prepare(self, other_frames: Sequence[splits.Frame] = ()) -> None:
        """`download_and_prepare`, safe beside other processes. It removes what earlier sources left.

        If a file is bad, the `other_frames` of the data set are checked too, to count all such files.
        """
        self._other_frames = other_frames
        with filelock.FileLock(self._versions.with_suffix(".lock")):
            if not self.is_prepared():
                shutil.rmtree(self._versions, ignore_errors=True)
                self.download_and_prepare()
            elif not self.info.splits:  # Another process has prepared it since this one looked.
                self.info.read_from_directory(self.data_dir)

    def is_prepared(self) -> bool:
        """TFDS's own check warns whenever the answer is no."""
        return (self.data_path / "dataset_info.json").exists()

    def download_and_prepare(self, **options: Any) -> None:
        options.setdefault("download_config", tfds.download.DownloadConfig(try_download_gcs=False))
        super().download_and_prepare(**options)

    def _example_writer(self) -> Any:
        file_format = self.info.file_format
        return _ZstdWriter(file_format) if file_format.value == "array_record" else super()._example_writer()

    def _log_download_bytes(self) -> None:
        """Nothing is downloaded, and standard output may be carrying JSON."""

    _log_download_done = _log_download_bytes

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict(self._features())
        return _OfflineInfo(
            builder=self,
            description=self.__doc__,
            features=features,
            homepage=self.HOMEPAGE,
            disable_shuffling=True,
        )

    def _shard_iterators_per_split(self, dl_manager: object) -> dict[str, list[Any]]:
        total = sum(map(len, self._frames.values()))
        bar = tqdm(desc=f"preparing {self.name}", total=total, unit="frame", disable=None, leave=False)
        written = itertools.count()

        def shard(frames: Sequence[splits.Frame], start: int) -> Iterator[tuple[int, Record]]:
            attempts = self._attempts(frames[start : start + _SHARD_FRAMES])
            for index, (record, found) in enumerate(attempts, start):
                if found:
                    bar.close()
                    self._refuse(found, next(written))
                yield index, record
                record.clear()  # TFDS keeps a whole shard's records, only to count them.
                next(written)
                bar.update()
            if bar.n == total:
                bar.close()

        return {
            split: [functools.partial(shard, frames, start) for start in range(0, len(frames), _SHARD_FRAMES)]
            for split, frames in self._frames.items()
        }

    def _attempts(self, frames: Sequence[splits.Frame]) -> Iterator[tuple[Record, tuple[str, ...]]]:
        """Each frame's record or faults. Decoding, which is most of the work, runs on several cores."""
        return parallel.in_order(faults.attempt, (functools.partial(self._record, one) for one in frames))

    def _refuse(self, found: tuple[str, ...], written: int) -> None:
        rest = [*itertools.chain(*self._frames.values()), *self._other_frames][written + 1 :]
        log.info("A file is bad. Checking the other %d frames, to report all such files at once.", len(rest))
        attempts = tqdm(self._attempts(rest), "checking", len(rest), leave=False, unit="frame", disable=None)
        faults.refuse([*found, *(fault for _, more in attempts for fault in more)])
