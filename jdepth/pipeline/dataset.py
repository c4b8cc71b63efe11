"""What the stages see of any data set."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from jdepth.data import parallel
from jdepth.types import Camera, Sample, Samples

# From an image's height and width to the camera that stands in where there is no calibration.
Assume = Callable[[int, int], Camera]


class Shot(NamedTuple):
    """A frame as label-free adaptation sees it. It has no place for depth."""

    name: str
    image: np.ndarray
    camera: Camera
    time_s: float | None = None
    speed_m_s: float | None = None


class Footage(Protocol):
    """Unlabelled frames in time order, as far as there is one."""

    def __len__(self) -> int: ...

    def shots(self, indices: Sequence[int]) -> Iterator[Shot]: ...


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`labelled` and `footage` are the training frames, with depth and without; `test` is withheld.

    Attributes:
        identity: What a model pretrained on it remembers of it.
        rule: How it was split, in words.
        truth: What its depth is, in words.
        prepare: Finds any bad file now. Its argument says whether the training frames will be read.
        protocols: Those that apply unless the spec names others.
        nominal_camera: Stands for the frames' cameras, where theirs are not at the sensor's own size.
    """

    title: str
    identity: dict[str, Any]
    rule: str
    fingerprint: str
    labelled_count: int
    footage_count: int
    test_count: int
    labelled: Callable[[Assume], Samples]
    footage: Callable[[Assume], Footage]
    test: Callable[[Assume], Samples]
    prepare: Callable[[bool], None] = lambda training: None
    protocols: tuple[str, ...] = ("full",)
    camera_height_m: float | None = None
    nominal_camera: Camera | None = None
    truth: str = "depth images"

    def all_scored(self) -> "Dataset":
        """The same data, with the labelled training frames ahead of the withheld ones in `test`."""
        first, count = self.labelled_count, self.labelled_count + self.test_count

        def test(assume: Assume) -> Samples:
            train, withheld = self.labelled(assume), self.test(assume)
            return Selection(
                range(count), range(count), lambda n: train[n] if n < first else withheld[n - first]
            )

        return dataclasses.replace(self, test=test, test_count=count)


@dataclasses.dataclass(frozen=True)
class Selection:
    """Some of the items of a sequence, converted as they are read."""

    items: Any
    indices: Sequence[int]
    convert: Callable[[Any], Sample] = lambda sample: sample

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Sample:
        return self.convert(self.items[self.indices[index]])

    def shots(self, indices: Sequence[int]) -> Iterator[Shot]:
        samples = parallel.in_order(self.__getitem__, indices)
        return (Shot(sample.name, sample.image, sample.camera) for sample in samples)


def spread(length: int, count: int) -> list[int]:
    """Up to `count` evenly spaced indices."""
    return np.linspace(0, length - 1, min(length, count)).round().astype(int).tolist()
