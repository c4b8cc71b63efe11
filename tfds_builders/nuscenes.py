"""nuScenes as a TFDS data set."""

from typing import Any

import numpy as np
import tensorflow_datasets as tfds

from jdepth.data import nuscenes
from jdepth.tfds_builders import encoding
from jdepth.tfds_builders.local import LocalBuilder, Record
from jdepth.types import Camera, Sample


class JdepthNuscenes(LocalBuilder):
    """nuScenes keyframes with the LiDAR points that the camera sees (Caesar et al. 2020; CC BY-NC-SA 4.0)."""

    HOMEPAGE = "https://www.nuscenes.org"

    _split = staticmethod(nuscenes.split)

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),  # Scene, camera and keyframe.
            "description": tfds.features.Text(),
            "image": tfds.features.Image(shape=(None, None, 3)),
            "intrinsics": tfds.features.Tensor(shape=(3, 3), dtype=np.float32),
            # Column, row and metres.
            "points": tfds.features.Tensor(shape=(None, 3), dtype=np.float32, encoding="bytes"),
            "rings": tfds.features.Tensor(shape=(None,), dtype=np.int32, encoding="bytes"),
            # Left, top, right and bottom, and the classes with spaces between them.
            "boxes": tfds.features.Tensor(shape=(None, 4), dtype=np.float32, encoding="bytes"),
            "classes": tfds.features.Text(),
        }

    def _record(self, frame: nuscenes.Frame) -> Record:
        sample, rings = nuscenes.read_with_rings(frame)
        boxes, classes = nuscenes.read_boxes(frame, sample.camera)
        return {
            "name": frame.name,
            "description": frame.description,
            "image": encoding.colour(frame.image.file, sample.image),
            "intrinsics": sample.camera.matrix.astype(np.float32),
            "points": sample.points,
            "rings": rings,
            "boxes": boxes,
            "classes": " ".join(classes),
        }

    @staticmethod
    def to_sample(record: Record) -> Sample:
        camera = Camera.from_matrix(record["intrinsics"], *record["image"].shape[:2])
        return Sample(record["name"].decode(), record["image"], camera, points=record["points"])
