"""Any data set as frames in time order whose returns have ring numbers, so that rings can be withheld."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from jdepth import files
from jdepth.data import kitti, nuscenes, public, splits
from jdepth.data.simulated_lidar import Scanner
from jdepth.data.streets import simulator
from jdepth.distill_settings import Trial
from jdepth.errors import UserError
from jdepth.geometry import lidar
from jdepth.pipeline import catalogue
from jdepth.pipeline.dataset import Dataset
from jdepth.types import Camera, Sample

_INDOOR_RANGE_M = 20
_INDOOR_SCANNER = Scanner(64, 22.5, -22.5, 0.35, origin=(0, -0.05, 0))
_BAND_DEG = 0.42


class Swept(NamedTuple):
    """`sample.points` has a ring number each. `boxes` is [K, 4] left, top, right and bottom."""

    sample: Sample
    rings: np.ndarray
    scene: str
    boxes: np.ndarray = np.empty((0, 4))
    classes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class LidarSet:
    title: str
    rule: str
    fingerprint: str
    count: int
    read: Callable[[int], Swept]


def open_set(config: ConfigDict, trial: Trial, assume: Callable[[int, int], Camera]) -> LidarSet:
    """The spec's target."""
    data, everything = config.target.copy_and_resolve_references(), trial.frames == "all"
    data.hold_out = data.hold_out and not everything
    dataset = catalogue.open_dataset(data, config.model, "target")
    if data.name == "streets":
        found = _streets(data, dataset)
    elif data.name in ("kitti", "nuscenes"):
        split = public.SETS[data.name].split_as(data)
        frames = [frame for frame in split.train * everything + split.test if frame.labelled]
        read = _kitti(frames) if data.name == "kitti" else _nuscenes(frames)
        found = LidarSet(dataset.title, split.rule, splits.fingerprint(frames), len(frames), read)
    else:
        found = _with_depth(dataset.all_scored() if everything else dataset, assume, config.model.max_depth_m)
    if not found.count:
        raise UserError(f"{found.title} has no {'withheld ' * (not everything)}frames with depth to score.")
    found = dataclasses.replace(found, rule="every frame" if everything else found.rule)
    return _with_boxes(found, Path(trial.boxes).expanduser()) if trial.boxes else found


def _streets(data: ConfigDict, dataset: Dataset) -> LidarSet:
    streets = simulator.Streets(
        data.test_frames,
        (data.seed, 1),
        data.condition,
        data.drive,
        data.varied_cameras,
        cache=files.cache_dir() / "streets",
    )

    def read(index: int) -> Swept:
        return _scanned(streets[index], Scanner(), "")

    rule = "a drive along another street" if data.drive else dataset.rule
    return LidarSet(f"{dataset.title}, simulated LiDAR", rule, streets.fingerprint, len(streets), read)


def _kitti(frames: list[kitti.Frame]) -> Callable[[int], Swept]:
    """From the files, since ring numbers follow from the order of the whole scan."""
    frames = sorted(frames, key=lambda frame: frame.name)

    def read(index: int) -> Swept:
        frame = frames[index]
        assert frame.scan
        sample, scan = kitti.read(dataclasses.replace(frame, scan=None)), kitti.read_scan(frame.scan)
        _, projection, size_hw = kitti.read_calibration(frame.calibration, frame.camera)
        points, kept = lidar.project_numbered(scan, projection, *size_hw)
        return Swept(
            dataclasses.replace(sample, points=points), lidar.rings_by_order(scan)[kept], frame.recording
        )

    return read


def _nuscenes(frames: list[nuscenes.Frame]) -> Callable[[int], Swept]:
    def read(index: int) -> Swept:
        frame = frames[index]
        sample, rings = nuscenes.read_with_rings(frame)
        boxes, classes = nuscenes.read_boxes(frame, sample.camera)
        return Swept(sample, rings, frame.recording, boxes, tuple(classes))

    return read


def _with_depth(dataset: Dataset, assume: Callable[[int, int], Camera], range_m: float) -> LidarSet:
    """Dense depth is scanned by a simulated LiDAR. In sparse depth, bands of elevation stand for rings."""
    samples = dataset.test(assume)

    def read(index: int) -> Swept:
        sample = samples[index]
        scene = sample.name.rpartition("/")[0]
        if sample.points is None:
            return _scanned(sample, _INDOOR_SCANNER if range_m <= _INDOOR_RANGE_M else Scanner(), scene)
        across, down, _ = sample.camera.rays(sample.points[:, :2]).T
        return Swept(
            sample, (np.degrees(np.arctan2(down, np.hypot(across, 1))) // _BAND_DEG).astype(int), scene
        )

    title = f"{dataset.title}, simulated rings"
    return LidarSet(title, dataset.rule, dataset.fingerprint, dataset.test_count, read)


def _scanned(sample: Sample, scanner: Scanner, scene: str) -> Swept:
    assert sample.depth is not None
    points, rings = scanner.scan(sample.depth, sample.camera)
    return Swept(dataclasses.replace(sample, points=points), rings, scene)


def _with_boxes(found: LidarSet, path: Path) -> LidarSet:
    """A box belongs to the frame whose name ends in its frame number, or that its COCO image names."""
    from jdepth.detection.truth_files import read_ground_truth

    truth = read_ground_truth(path)
    named = {
        Path(file).stem: (number, frame)
        for number, video in enumerate(truth.videos)
        for frame, file in (video.image_files or {}).items()
    }

    def read(index: int) -> Swept:
        swept = found.read(index)
        folder, _, stem = swept.sample.name.rpartition("/")
        videos = [n for n, video in enumerate(truth.videos) if len(truth.videos) == 1 or video.name in folder]
        numbers = re.findall(r"\d+", stem)
        by_number = (videos[0], int(numbers[-1])) if videos and numbers and not named else (-1, -1)
        video, frame = named.get(stem, by_number)
        rows = (truth.video == video) & (truth.frame == frame)
        return swept._replace(
            boxes=truth.xyxy[rows], classes=tuple(truth.classes[n] for n in truth.label[rows])
        )

    fingerprint = files.digest(
        [found.fingerprint, truth.xyxy.tobytes(), truth.image.tobytes(), truth.label.tobytes()]
    )
    return dataclasses.replace(found, read=read, fingerprint=fingerprint)
