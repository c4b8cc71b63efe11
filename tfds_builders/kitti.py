"""KITTI raw as a TFDS data set."""

from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jdepth.data import kitti
from jdepth.tfds_builders import encoding
from jdepth.tfds_builders.local import LocalBuilder, Record
from jdepth.types import Camera, Sample


class JdepthKitti(LocalBuilder):
    """Rectified KITTI colour images with their LiDAR points (Geiger et al. 2013; CC BY-NC-SA 3.0)."""

    HOMEPAGE = "https://www.cvlibs.net/datasets/kitti/raw_data.php"

    _split = staticmethod(kitti.split)

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(shape=(None, None, 3)),
            "intrinsics": tfds.features.Tensor(shape=(3, 3), dtype=np.float32),
            # Column, row and metres. A frame without a scan has none.
            "points": tfds.features.Tensor(shape=(None, 3), dtype=np.float32, encoding="bytes"),
        }

    def _record(self, frame: kitti.Frame) -> Record:
        sample = kitti.read(frame)
        return {
            "name": frame.name,
            "image": encoding.colour(frame.image, sample.image),
            "intrinsics": sample.camera.matrix.astype(np.float32),
            "points": np.empty((0, 3), np.float32) if sample.points is None else sample.points,
        }

    @staticmethod
    def to_sample(record: Record) -> Sample:
        camera = Camera.from_matrix(record["intrinsics"], *record["image"].shape[:2])
        return Sample(record["name"].decode(), record["image"], camera, points=record["points"])
