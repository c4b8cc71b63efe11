"""Virtual KITTI 2 and 1.3.1 on disk. Only the left camera is used."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jdepth.data import faults, images, rgbd, splits
from jdepth.errors import UserError
from jdepth.types import Camera, Sample

HELP = (
    "Get the colour and depth archives from "
    "https://europe.naverlabs.com/research/computer-vision/proxy-virtual-worlds-vkitti-2/; expected "
    "ROOT/[FOLDER/]Scene01/clone/frames/{rgb/Camera_0/rgb_00001.jpg,depth/Camera_0/depth_00001.png} "
    "(version 2) or ROOT/vkitti_1.3.1_{rgb,depthgt}/0001/clone/00000.png."
)
CAMERA = Camera(725.0, 725.0, 620.5, 187.0, 375, 1242)
CENTIMETRES = 100
_SKY_CM = 65535

Key = tuple[str, str, int]  # Scene, variation and frame number.


def is_present(root: Path) -> bool:
    return any(_version_2(root, "rgb")) or any(_version_1(root, "rgb"))


def split(root: Path, hold_out: bool = True) -> splits.Split[rgbd.Frame]:
    """A scene's variations share their geometry, so they are withheld together."""
    return splits.withhold(find_frames(root), "scenes", hold_out)


def find_frames(root: Path) -> list[rgbd.Frame]:
    new, old = dict(_version_2(root, "rgb")), dict(_version_1(root, "rgb"))
    if new and old:
        raise UserError(
            f"{root} holds both versions of Virtual KITTI, with the same scenes. Name a folder with one."
        )
    if not (new or old):
        raise UserError(f"There are no Virtual KITTI frames in {root}. {HELP}")
    colour, depth = (
        (new, dict(_version_2(root, "depth"))) if new else (old, dict(_version_1(root, "depthgt")))
    )
    faults.refuse(rgbd.unpaired(colour, depth), HELP)
    return [
        rgbd.Frame("{}/{}/{:05d}".format(*key), key[0], key[2], colour[key], depth[key])
        for key in sorted(colour)
    ]


def read(frame: rgbd.Frame) -> Sample:
    image, depth = rgbd.read_pair(frame, CENTIMETRES)
    depth[depth == 0] = np.inf  # Every pixel has a depth. What was read as none is the code for sky.
    return Sample(frame.name, image, CAMERA.resized(*depth.shape), depth)


def to_metres(depth_cm: np.ndarray) -> np.ndarray:
    metres = np.divide(depth_cm, np.float32(CENTIMETRES), dtype=np.float32)
    metres[depth_cm == _SKY_CM] = np.inf
    return metres


def _version_2(root: Path, kind: str) -> Iterator[tuple[Key, Path]]:
    for top in ("", "*/"):
        for folder in sorted(root.glob(f"{top}Scene*/*/frames/{kind}/Camera_0")):
            yield from _numbered(folder, folder.parts[-5], folder.parts[-4])


def _version_1(root: Path, kind: str) -> Iterator[tuple[Key, Path]]:
    for folder in sorted(root.glob(f"vkitti_1.3.1_{kind}/*/*")):
        if folder.is_dir():
            yield from _numbered(folder, folder.parent.name, folder.name)


def _numbered(folder: Path, scene: str, variation: str) -> Iterator[tuple[Key, Path]]:
    for path in images.list_images(folder):
        if (digits := path.stem.rpartition("_")[2]).isdecimal():
            yield (scene, variation, int(digits)), path
