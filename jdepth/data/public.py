"""The public data sets: how each is recognised, split and read."""

import dataclasses
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jdepth.data import diml, kitti, nuscenes, nyu, splits, vkitti
from jdepth.types import Sample

_OUTDOOR_PROTOCOLS = ("eigen_garg", "paper", "full")
_INDOOR_PROTOCOLS = ("paper_indoor", "full")


@dataclasses.dataclass(frozen=True)
class PublicSet:
    """`split` takes the root, and the keywords named in `options`. `truth` says what its depth is."""

    title: str
    help: str
    is_present: Callable[[Path], object]
    split: Callable[..., splits.Split]
    options: tuple[str, ...]
    read: Callable[[Any], Sample]
    camera_origin: str
    truth: str
    protocols: tuple[str, ...] = ("full",)
    camera_height_m: float | None = None

    def split_as(self, data: Mapping[str, Any]) -> splits.Split:
        """`data` is a spec's source or target."""
        return self.split(Path(data["root"]), **{name: data[name] for name in self.options})


SETS = {
    "nuscenes": PublicSet(
        "nuScenes",
        nuscenes.HELP,
        nuscenes.is_present,
        nuscenes.split,
        ("version", "cameras", "sweeps", "weather", "train_list", "test_list", "hold_out"),
        nuscenes.read,
        "its calibrated_sensor table",
        "LiDAR points that the camera can see",
    ),
    "kitti": PublicSet(
        "KITTI raw",
        kitti.HELP,
        kitti.find_drives,
        kitti.split,
        ("train_list", "test_list", "hold_out"),
        kitti.read,
        "P_rect_02 in each date's calib_cam_to_cam.txt",
        "raw LiDAR scans, not the improved depth maps",
        _OUTDOOR_PROTOCOLS,
        camera_height_m=1.65,  # Geiger et al. 2013.
    ),
    "nyu": PublicSet(
        "NYU Depth v2",
        nyu.HELP,
        nyu.is_present,
        nyu.split,
        ("hold_out", "depth_scale"),
        nyu.read,
        "NYU's published intrinsics",
        "Kinect depth",
        _INDOOR_PROTOCOLS,
    ),
    "diml": PublicSet(
        "DIML/CVL",
        diml.HELP,
        diml.is_present,
        diml.split,
        ("hold_out",),
        diml.read,
        "NYU's vertical angle, as DIML has no calibration",
        "filled Kinect depth",
        _INDOOR_PROTOCOLS,
    ),
    "vkitti": PublicSet(
        "Virtual KITTI",
        vkitti.HELP,
        vkitti.is_present,
        vkitti.split,
        ("hold_out",),
        vkitti.read,
        "the data set's published intrinsics",
        "rendered depth",
        _OUTDOOR_PROTOCOLS,
    ),
}


def name_of(root: Path) -> str | None:
    return next((name for name, known in SETS.items() if known.is_present(root)), None)
