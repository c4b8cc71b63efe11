"""Each frame's LiDAR returns, from sparse depth images, scan files or a bag's point clouds."""

import abc
import dataclasses
import functools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jdepth.data import depth_images, extrinsics, images, layout, scans
from jdepth.data.recording import Frame, Recording
from jdepth.data.stills import Stills
from jdepth.errors import UserError
from jdepth.geometry import lidar

MAX_GAP_S = 0.06  # A little over half a turn at 10 Hz.
NO_RETURNS = np.empty((0, 3), np.float32)


@dataclasses.dataclass(frozen=True)
class Options:
    """`lidar` is a file, a folder, or a bag's topic."""

    sparse_depth: Path | None = None
    depth_scale: float | None = None
    lidar: str | None = None
    lidar_to_camera: Path | None = None
    lidar_format: str | None = None
    camera_file: Path | None = None


class Ranging(abc.ABC):
    """`origin` says where the returns come from, and `indices` which frames may have any."""

    origin: str
    indices: Sequence[int]

    @abc.abstractmethod
    def paired(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        """Each frame with [N, 3] column, row and depth in its `image`: none, if nothing was measured then."""


def open_ranging(recording: Recording, options: Options) -> Ranging:
    if options.sparse_depth:
        return _SparseDepth(recording, options.sparse_depth, options.depth_scale)
    if not recording.calibrated:
        raise UserError(
            f"Projecting LiDAR into {recording.path} needs the camera's intrinsics. Give --camera."
        )
    if recording.kind == "bag" and not Path(options.lidar or "").is_dir():
        return _Clouds(recording, options)
    return _ScanFiles(recording, options)


class _SparseDepth(Ranging):
    def __init__(self, recording: Recording, path: Path, depth_scale: float | None) -> None:
        depth_images.check_scale(depth_scale)
        if layout.holds_predictions(path):
            raise UserError(f"{path} holds predictions, not measurements. Name the LiDAR's depth images.")
        found = _list(path, (".png", ".npy", ".tif", ".tiff", ".pgm"), "depth images")
        if isinstance(recording, Stills):  # Colour and depth may share a folder.
            pictures = {file.resolve() for file in recording.files}
            found = [file for file in found if file.resolve() not in pictures]
        self._files, self._scale, self.origin = _pair(recording, path, found), depth_scale, str(path)
        self.indices = sorted(self._files)
        depth_images.read_depth(next(iter(self._files.values())), depth_scale)  # A missing unit shows now.

    def paired(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        for frame in frames:
            points = NO_RETURNS
            if path := self._files.get(frame.index):
                depth = depth_images.read_upright(path, self._scale, frame.input_hw, frame.turn)
                points = lidar.from_depth_map(depth, *frame.input_hw)
            yield frame, frame.undistortion.points(points) if frame.undistortion else points


class _ScanFiles(Ranging):
    def __init__(self, recording: Recording, options: Options) -> None:
        path = Path(options.lidar or "")
        inner = [path / "data", path / "velodyne_points" / "data"]
        path = next((folder for folder in inner if folder.is_dir()), path)
        self._files = _pair(recording, path, _list(path, scans.SUFFIXES, "scans"))
        first = next(iter(self._files.values()))
        of_date = [folder / extrinsics.KITTI_FILE for folder in first.absolute().parents[3:4]]
        mount = options.lidar_to_camera or next(filter(Path.is_file, of_date), None)
        if not mount:
            raise UserError(
                f"Projecting the scans in {path} needs --lidar-to-camera FILE, such as a 4×4 matrix."
            )
        self._transform = _read_mount(mount, recording, options)
        self._format, self.origin = options.lidar_format, f"{path}, placed by {mount}"
        self.indices = sorted(self._files)
        scans.read(first, self._format)

    def paired(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        for frame in frames:
            path = self._files.get(frame.index)
            yield frame, _seen(scans.read(path, self._format), self._transform, frame) if path else NO_RETURNS


class _Clouds(Ranging):
    def __init__(self, recording: Recording, options: Options) -> None:
        from jdepth.data.bag import Bag

        assert isinstance(recording, Bag)
        topic = recording.cloud_topic(options.lidar or "")
        if options.lidar_to_camera:
            self._transform = _read_mount(options.lidar_to_camera, recording, options)
        else:
            self._transform = recording.cloud_to_camera(topic)
        self._clouds, self.indices = functools.partial(recording.clouds, topic), range(len(recording))
        self.origin = f"{topic}, placed by {options.lidar_to_camera or '/tf_static'}"

    def paired(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, np.ndarray]]:
        clouds = self._clouds()
        near = [next(clouds)]  # The last before the frame, and the first after it.
        for frame in frames:
            time_s = frame.time_s or 0.0
            while near[-1][0] < time_s and (cloud := next(clouds, None)):
                near = [near[-1], cloud]
            gap_s, read = min(((abs(at - time_s), read) for at, read in near), key=lambda pair: pair[0])
            yield frame, _seen(read(), self._transform, frame) if gap_s <= MAX_GAP_S else NO_RETURNS


def _read_mount(path: Path, recording: Recording, options: Options) -> np.ndarray:
    first = next(recording.frames([0]))
    picture = recording.files[0].absolute().as_posix() if isinstance(recording, Stills) else ""
    number = re.search(r"/image_0([0-3])/data/[^/]+$", picture)
    raw = bool(first.undistortion and first.undistortion.lens.distorts)
    return extrinsics.read(path, options.camera_file, int(number[1]) if number else 2, raw)


def _seen(scan: np.ndarray, lidar_to_camera: np.ndarray, frame: Frame) -> np.ndarray:
    """Like the intrinsics, the transform describes the pixels as they are stored, before any turn."""
    assert frame.camera
    turn = frame.turn
    upright = lidar_to_camera[[1, 0, 2, 3] if turn.transpose else [0, 1, 2, 3]]
    signs = np.array([[1 - 2 * turn.mirror_x], [1 - 2 * turn.mirror_y], [1], [1]])
    return lidar.seen_by(frame.camera, scan, signs * upright)


def _list(path: Path, suffixes: tuple[str, ...], what: str) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist. Name the folder of {what}.")
    found = images.list_images(path, suffixes) if path.is_dir() else [path]
    if not found or found[0].suffix.lower() not in suffixes:
        raise UserError(f"There are no {what} ({', '.join(suffixes)}) in {path}. Name their folder.")
    return found


def _pair(recording: Recording, source: Path, found: list[Path]) -> dict[int, Path]:
    """The file of each frame that has one."""
    if len(recording) == 1 and found == [source]:
        return {0: source}
    is_stills = isinstance(recording, Stills)
    names = [f"{index:06d}" for index in range(len(recording))]
    names = [file.stem for file in recording.files] if isinstance(recording, Stills) else names
    stems = [scans.stem(file) for file in found]
    matches = layout.match_names(names, stems, source, MAX_GAP_S)
    if not matches:
        raise UserError(
            f"No file in {source} is named like a frame of {recording.path}, such as {names[0]}. "
            "Give each the stem of its image" + ("." if is_stills else ", or its frame's number from 0.")
        )
    return {index: found[position] for index, position in matches.items()}
