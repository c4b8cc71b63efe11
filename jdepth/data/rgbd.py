"""What the data sets of colour images and 16-bit depth images share."""

import dataclasses
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jdepth.data import depth_images, faults, images
from jdepth.errors import UserError

MILLIMETRES = 1000


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    recording: str
    number: int
    image: Path
    depth: Path
    labelled: bool = True

    @property
    def files(self) -> tuple[Path, ...]:
        return self.image, self.depth


def unpaired(colour: Mapping[Any, Path], depth: Mapping[Any, Path]) -> Iterator[str]:
    """A fault for each file whose partner, under the same key, is missing."""
    sides: list[tuple[Mapping[Hashable, Path], Mapping[Hashable, Path], str]]
    sides = [(colour, depth, "depth"), (depth, colour, "colour")]
    for own, other, kind in sides:
        yield from (
            f"The {kind} image of {path} is missing." for key, path in own.items() if key not in other
        )


def read_pair(frame: Frame, depth_scale: float) -> tuple[np.ndarray, np.ndarray]:
    """The colour image, and its depth in metres with 0 for no reading."""
    colour, (depth, _) = faults.read_all(
        lambda: images.read_image(frame.image), lambda: depth_images.read_depth(frame.depth, depth_scale)
    )
    size_hw = colour.shape[:2]
    if depth.shape != size_hw:
        raise UserError(
            f"{frame.depth} is {depth.shape[1]}×{depth.shape[0]}, but its colour image is "
            f"{size_hw[1]}×{size_hw[0]}. Replace or remove the pair."
        )
    return colour, depth
