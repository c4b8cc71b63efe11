"""What the two indoor data sets share: a colour image, and depth in millimetres."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from jdepth.data import rgbd
from jdepth.tfds_builders import encoding
from jdepth.tfds_builders.local import LocalBuilder, Record
from jdepth.types import Camera, Sample


class IndoorBuilder(LocalBuilder, skip_registration=True):  # type: ignore[call-arg]
    _read: ClassVar[Callable[..., Sample]]

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(shape=(None, None, 3)),
            "intrinsics": tfds.features.Tensor(shape=(3, 3), dtype=np.float32),
            "depth_mm": encoding.depth_feature(),  # 0 for no reading.
        }

    def _record(self, frame: rgbd.Frame) -> Record:
        sample = type(self)._read(frame)
        assert sample.depth is not None
        return {
            "name": frame.name,
            "image": encoding.colour(frame.image, sample.image),
            "intrinsics": sample.camera.matrix.astype(np.float32),
            "depth_mm": encoding.depth(sample.depth, rgbd.MILLIMETRES),
        }

    @staticmethod
    def to_sample(record: Record) -> Sample:
        camera = Camera.from_matrix(record["intrinsics"], *record["image"].shape[:2])
        depth = record["depth_mm"] / np.float32(rgbd.MILLIMETRES)
        return Sample(record["name"].decode(), record["image"], camera, depth)
