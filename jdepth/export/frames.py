"""The frames on which an export is calibrated and measured."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from jdepth.data.streets.simulator import Streets
from jdepth.geometry.framing import FRAMINGS
from jdepth.runtime.model_folder import Card

WANTED, LEAST_FOR_INT8 = 40, 6
_MOST_MEASURING, _SIMULATED = 8, 3


@dataclasses.dataclass(frozen=True)
class Frames:
    """uint8 images at the network's size. Errors are measured on others than those that set int8's ranges."""

    origin: str
    measuring: list[np.ndarray]
    calibration: list[np.ndarray]


def split(images: Iterable[np.ndarray], card: Card, origin: str) -> Frames:
    small = [FRAMINGS[card.framing].resize_image(image, card.image_hw) for image in images]
    if len(small) < LEAST_FOR_INT8:
        return Frames(origin, small, [])
    count = min(len(small) // 3, _MOST_MEASURING)
    withheld = [(2 * step + 1) * len(small) // (2 * count) for step in range(count)]
    others = [image for index, image in enumerate(small) if index not in withheld]
    return Frames(origin, [small[index] for index in withheld], others)


def simulated(card: Card) -> Frames:
    """Good enough to check an export, but not to calibrate one for other surroundings."""
    streets = Streets(_SIMULATED, (0, 2), size_hw=card.image_hw)
    return Frames("simulated streets", [streets[index].image for index in range(_SIMULATED)], [])
