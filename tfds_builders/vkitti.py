"""Virtual KITTI as a TFDS data set."""

from typing import Any

import tensorflow_datasets as tfds

from jdepth.data import rgbd, vkitti
from jdepth.tfds_builders import encoding
from jdepth.tfds_builders.local import LocalBuilder, Record
from jdepth.types import Sample


class JdepthVkitti(LocalBuilder):
    """Left frames of Virtual KITTI 2 (Cabon et al. 2020) or 1.3.1 (Gaidon et al. 2016); CC BY-NC-SA 3.0."""

    HOMEPAGE = "https://europe.naverlabs.com/research/computer-vision/proxy-virtual-worlds-vkitti-2/"

    _split = staticmethod(vkitti.split)

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "image": tfds.features.Image(shape=(None, None, 3)),
            "depth_cm": encoding.depth_feature(),
        }

    def _record(self, frame: rgbd.Frame) -> Record:
        sample = vkitti.read(frame)
        assert sample.depth is not None
        return {
            "name": frame.name,
            "image": encoding.colour(frame.image, sample.image),
            "depth_cm": encoding.depth(sample.depth, vkitti.CENTIMETRES),
        }

    @staticmethod
    def to_sample(record: Record) -> Sample:
        camera = vkitti.CAMERA.resized(*record["image"].shape[:2])
        return Sample(record["name"].decode(), record["image"], camera, vkitti.to_metres(record["depth_cm"]))
