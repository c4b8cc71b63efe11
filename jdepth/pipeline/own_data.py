"""The data set named `folder`: the user's own frames, video or bag, with or without depth images."""

import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from jdepth import files
from jdepth.data import folder, splits
from jdepth.data.recording import Recording, open_recording
from jdepth.data.stills import Stills
from jdepth.pipeline.dataset import Assume, Dataset, Selection, Shot
from jdepth.types import Camera, Sample

log = logging.getLogger(__name__)


class _Still(NamedTuple):
    name: str
    number: int
    labelled: bool
    recording: str = ""
    files: tuple[Path, ...] = ()


class _Guess:
    """Stands in for a missing calibration, and says so once."""

    def __init__(self) -> None:
        self._said = False

    def camera(self, assume: Assume, size_hw: tuple[int, ...]) -> Camera:
        camera = assume(*size_hw[:2])
        if not self._said:
            self._said = True
            log.warning(camera.assumption)
        return camera


@dataclasses.dataclass(frozen=True)
class _Footage:
    recording: Recording
    length: int
    guess: _Guess
    assume: Assume

    def __len__(self) -> int:
        return self.length

    def shots(self, indices: Sequence[int]) -> Iterator[Shot]:
        for frame in self.recording.frames(indices):
            camera = frame.camera or self.guess.camera(self.assume, frame.image.shape)
            yield Shot(frame.name, frame.image, camera, frame.time_s, frame.speed_m_s)


def open_own(data: ConfigDict, with_depth: bool) -> Dataset:
    """Without `with_depth`, depth images are not even opened. With it, the last fifth is withheld."""
    root, camera_file, guess = Path(data.root), Path(data.camera) if data.camera else None, _Guess()
    recording = open_recording(root, camera_file, data.topic or None)
    labelled, positions, stills = None, {}, [_Still("", number, False) for number in range(len(recording))]
    if with_depth and isinstance(recording, Stills) and folder.has_depth_images(root):
        labelled = folder.open_labelled(root, camera_file, data.depth_scale)
        positions = {name: position for position, name in enumerate(labelled.names)}
        stills = [_Still(path.stem, n, path.stem in positions) for n, path in enumerate(recording.files)]
        recording.notes = labelled.notes
    recording.announce()
    split = splits.withhold(stills, "frames", data.hold_out)
    train, test = (
        [positions[still.name] for still in side if still.labelled] for side in (split.train, split.test)
    )

    def read(indices: list[int], assume: Assume) -> Selection:
        def calibrate(sample: Sample) -> Sample:
            if recording.calibrated:
                return sample
            return dataclasses.replace(sample, camera=guess.camera(assume, sample.image.shape))

        return Selection(labelled, indices, calibrate)

    return Dataset(
        title=root.name,
        identity={"name": "folder", "folder": root.name},
        rule=split.rule,
        fingerprint=files.digest([recording.fingerprint, labelled and labelled.fingerprint]),
        labelled_count=len(train),
        footage_count=len(split.train),
        test_count=len(test),
        labelled=lambda assume: read(train, assume),
        footage=lambda assume: _Footage(recording, len(split.train), guess, assume),
        test=lambda assume: read(test, assume),
    )
