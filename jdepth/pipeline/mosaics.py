"""Training frames made of upright strips of others, with source frames replayed among them."""

import dataclasses
from collections.abc import Sequence

import cv2
import numpy as np

from jdepth.types import Sample

_MIXED_SHARE = 0.8
_STRIPS = 3


@dataclasses.dataclass(frozen=True)
class Mosaics:
    """A short recording shows few places, which a network would otherwise learn by heart.

    A strip keeps its rows, and so its ground. All samples have one size and dense depth.

    Attributes:
        replay: The share of frames, and of strips, that come from `source`.
    """

    target: Sequence[Sample]
    source: Sequence[Sample]
    replay: float
    length: int
    seed: int

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> Sample:
        rng = np.random.default_rng((self.seed, index))

        def draw() -> tuple[Sample, bool]:
            replayed = bool(self.source) and rng.random() < self.replay
            pool = self.source if replayed else self.target
            return pool[int(rng.integers(len(pool)))], replayed

        base, replayed = draw()
        if replayed or rng.random() > _MIXED_SHARE:
            return base
        assert base.depth is not None
        image, depth, width = base.image.copy(), base.depth.copy(), base.camera.width
        for _ in range(_STRIPS):
            other, _ = draw()
            assert other.depth is not None
            size = rng.integers(width // 8, width // 2)
            start, place = rng.integers(width - size, size=2)
            strips = [array[:, start : start + size] for array in (other.image, other.depth)]
            if rng.choice([-1, 1]) < 0:
                strips = [cv2.flip(strip, 1) for strip in strips]
            image[:, place : place + size] = strips[0]
            depth[:, place : place + size] = strips[1] * (base.camera.fy / other.camera.fy)
        return dataclasses.replace(base, image=image, depth=depth)
