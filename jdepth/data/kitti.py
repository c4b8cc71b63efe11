"""KITTI raw on disk: its layout, calibration, scans and split lists."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from jdepth import files
from jdepth.data import calibration_files, faults, images, scans, splits
from jdepth.errors import UserError
from jdepth.geometry import lidar
from jdepth.types import Camera, Sample

HELP = (
    "Get the synced+rectified drives and their calibration from "
    "https://www.cvlibs.net/datasets/kitti/raw_data.php; "
    "expected ROOT/2011_09_26/calib_{cam_to_cam,velo_to_cam}.txt and "
    "ROOT/2011_09_26/2011_09_26_drive_0005_sync/{image_02/data/0000000000.png,velodyne_points/data/0000000000.bin}."
)
EIGEN_HELP = (
    "For Eigen's split, get eigen_train_files.txt and eigen_test_files.txt from "
    "https://github.com/mrharicot/monodepth/tree/master/utils/filenames, and give them as "
    "--spec.target.train_list=FILE and --spec.target.test_list=FILE."
)
EIGEN_RULE = "Eigen's 697 test frames, with training frames from a list of other drives"
_EIGEN_TEST_DIGEST = "4820de8dd497b08e"  # Of the list's sorted keys.
_LEFT, _RIGHT = 2, 3
_MAX_LIST_BYTES = 64 << 20
_MAX_LIST_ROWS = 1_000_000

_DRIVE = r"(?P<drive>\d{4}_\d\d_\d\d_drive_\d{4}_sync)"
# monodepth and BTS lists start with an image's path; monodepth2 gives drive, frame and side.
_PATH_LINE = re.compile(_DRIVE + r"/image_0(?P<camera>[23])/data/(?P<number>\d{1,10})\.")
_SIDE_LINE = re.compile(_DRIVE + r"/?[\s,;]+(?P<number>\d{1,10})[\s,;]+(?P<camera>[lr23])\b")

Key = tuple[str, int, int]  # Drive, camera and frame number.


@dataclasses.dataclass(frozen=True)
class Frame:
    recording: str
    camera: int
    number: int
    image: Path
    scan: Path | None
    calibration: Path  # The date's folder.

    @property
    def name(self) -> str:
        return f"{self.recording}/image_0{self.camera}/{self.number:010d}"

    @property
    def labelled(self) -> bool:
        return self.scan is not None

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.image, *filter(None, [self.scan]), *_calibration_files(self.calibration))


def find_drives(root: Path) -> list[Path]:
    """`root` may hold the dates, be one of them, or be one drive."""
    candidates = [root, *root.glob("*_sync"), *root.glob("*/*_sync")]
    return sorted(path for path in candidates if (path / "image_02" / "data").is_dir())


def split(
    root: Path,
    train_list: Path | str | None = None,
    test_list: Path | str | None = None,
    hold_out: bool = True,
) -> splits.Split[Frame]:
    """By the user's lists. With one list, the other side is the drives that it does not name."""
    frames = find_frames(root)
    left = [frame for frame in frames.values() if frame.camera == _LEFT]
    if not (train_list or test_list):
        return splits.withhold(left, "drives", hold_out)
    train, test = (_listed(Path(path), frames, root) if path else [] for path in (train_list, test_list))
    named = {frame.recording for frame in train + test}
    others = [frame for frame in left if frame.recording not in named]
    train.sort(key=lambda frame: frame.name)  # Some lists are shuffled, and motion needs time order.
    train, test = train or others, test or [frame for frame in others if frame.labelled]

    if no_scan := [frame for frame in test if not frame.labelled]:
        raise UserError(
            f"{test_list} names {len(no_scan)} frames with no scan, such as {no_scan[0].name}. {HELP}"
        )
    moments = {(frame.recording, frame.number) for frame in train}
    if both := [frame for frame in test if (frame.recording, frame.number) in moments]:
        raise UserError(
            f"{train_list} and {test_list} share {len(both)} frames, such as {both[0].name}. "
            "Scored frames must be withheld from training."
        )
    if train_list and _is_eigens(train, test):
        return splits.Split(train, test, EIGEN_RULE)
    sides = (Path(path).name if path else "the other drives" for path in (train_list, test_list))
    return splits.Split(train, test, "lists (training: {}; scoring: {})".format(*sides))


def read_list(path: Path) -> list[Key]:
    """Reads a split list in the spelling of monodepth, monodepth2 or BTS. Repeats count once."""
    keys: dict[Key, None] = {}
    lines = files.read_text(path, _MAX_LIST_BYTES).split("\n", _MAX_LIST_ROWS)
    if len(lines) > _MAX_LIST_ROWS:
        raise UserError(f"{path} has {_MAX_LIST_ROWS:,} rows or more, and KITTI has far fewer frames.")
    for line_number, text in enumerate(lines, 1):
        line = text.lower().replace("\\", "/").replace('"', " ").strip(" \t,;")
        if not line or line.startswith("#"):
            continue
        if match := _PATH_LINE.search(line) or _SIDE_LINE.search(line):
            keys[match["drive"], _LEFT if match["camera"] in "l2" else _RIGHT, int(match["number"])] = None
        elif keys or "_drive_" in line:  # Other text above the first frame is a title.
            raise UserError(
                f"{path}, line {line_number}: {text[:80]!r} names no frame. Expected 'DATE/DRIVE_sync 69 l' "
                "or 'DATE/DRIVE_sync/image_02/data/0000000069.png'."
            )
    if not keys:
        raise UserError(f"{path} names no KITTI frames. Expected lines such as 'DATE/DRIVE_sync 69 l'.")
    return list(keys)


def read(frame: Frame) -> Sample:
    """With its LiDAR points, if it has a scan."""
    (intrinsics, projection, size_hw), image, scan = faults.read_all(
        lambda: read_calibration(frame.calibration, frame.camera),
        lambda: images.read_image(frame.image),
        lambda: read_scan(frame.scan) if frame.scan else None,
    )
    if image.shape[:2] != size_hw:
        raise UserError(
            f"{frame.image} is {image.shape[1]}×{image.shape[0]}, but its calibration is for "
            f"{size_hw[1]}×{size_hw[0]}. Use the synced+rectified images at their own size."
        )
    points = None if scan is None else lidar.project(scan, projection, *size_hw)
    return Sample(frame.name, image, Camera.from_matrix(intrinsics, *size_hw), points=points)


def read_calibration(folder: Path, camera: int = _LEFT) -> tuple[np.ndarray, np.ndarray, tuple[int, int]]:
    """The rectified camera's 3×3 intrinsics, 3×4 projection of LiDAR points, and image height and width."""
    cameras, mount = map(_matrices, _calibration_files(folder))
    projection = cameras(f"P_rect_0{camera}", 3, 4)
    width, height = cameras(f"S_rect_0{camera}", 1, 2)[0]
    lidar_to_camera = np.hstack([mount("R", 3, 3), mount("T", 3, 1)])
    rectified = np.vstack([cameras("R_rect_00", 3, 3) @ lidar_to_camera, [0, 0, 0, 1]])
    return projection[:, :3], projection @ rectified, (round(height), round(width))


def read_scan(path: Path) -> np.ndarray:
    """[N, 3] metres: forward, left, up."""
    size = path.stat().st_size
    if size == 0 or size % 16 or size > 16 * scans.MAX_POINTS:
        raise UserError(
            f"{path} is not a KITTI scan: {size:,} bytes, at four floats a point. Replace or remove it."
        )
    return np.fromfile(path, "<f4").reshape(-1, 4)[:, :3]


def _calibration_files(folder: Path) -> tuple[Path, Path]:
    return folder / "calib_cam_to_cam.txt", folder / "calib_velo_to_cam.txt"


def _matrices(path: Path) -> Callable[[str, int, int], np.ndarray]:
    entries = calibration_files.kitti_entries(files.read_text(path, calibration_files.MAX_BYTES))

    def matrix(key: str, rows: int, columns: int) -> np.ndarray:
        if key.lower() not in entries:
            raise UserError(f"{path} needs a line '{key}:'. Use KITTI's own file.")
        return calibration_files.numbers(entries[key.lower()], str(path), key, rows * columns).reshape(
            rows, -1
        )

    return matrix


def find_frames(root: Path) -> dict[Key, Frame]:
    frames: dict[Key, Frame] = {}
    drives = find_drives(root)
    needed = (path for drive in drives for path in _calibration_files(drive.parent))
    faults.refuse((f"{path} is missing." for path in needed if not path.is_file()), HELP)
    for drive in drives:
        scan_files = {
            int(path.stem): path for path in drive.glob("velodyne_points/data/*.bin") if path.stem.isdecimal()
        }
        for camera in (_LEFT, _RIGHT):
            folder = drive / f"image_0{camera}" / "data"
            for path in images.list_images(folder) if folder.is_dir() else []:
                # Where a JPEG copy lies beside its PNG, the PNG comes last and wins.
                if path.stem.isdecimal():
                    key = (drive.name, camera, int(path.stem))
                    frames[key] = Frame(*key, path, scan_files.get(key[2]), drive.parent)
    if not frames:
        raise UserError(f"There are no KITTI drives in {root}. {HELP}")
    return frames


def _is_eigens(train: list[Frame], test: list[Frame]) -> bool:
    keys = sorted((frame.recording, frame.camera, frame.number) for frame in test)
    apart = {frame.recording for frame in train}.isdisjoint(frame.recording for frame in test)
    return apart and files.digest(keys) == _EIGEN_TEST_DIGEST


def _listed(path: Path, frames: dict[Key, Frame], root: Path) -> list[Frame]:
    keys = read_list(path)
    if missing := [key for key in keys if key not in frames]:
        drive, camera, number = missing[0]
        raise UserError(
            f"{len(missing)} of the {len(keys)} frames in {path} are not in {root}, such as "
            f"{drive}/image_0{camera}/data/{number:010d}. {HELP}"
        )
    return [frames[key] for key in keys]
