"""nuScenes on disk: its keyframes, their LiDAR points in a camera's pixels, and splits by scene."""

import dataclasses
import itertools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jdepth import files
from jdepth.data import faults, images, nuscenes_index, scans, splits
from jdepth.data.nuscenes_index import LIDAR, query
from jdepth.errors import UserError
from jdepth.geometry import lidar, rigid
from jdepth.types import Camera, Sample

HELP = (
    "Get it from https://www.nuscenes.org/download; "
    "expected ROOT/v1.0-trainval/sample_data.json (or v1.0-mini) and ROOT/samples/{CAM_FRONT,LIDAR_TOP}/."
)
CAMERAS = ("CAM_FRONT", "CAM_FRONT_RIGHT", "CAM_BACK_RIGHT", "CAM_BACK", "CAM_BACK_LEFT", "CAM_FRONT_LEFT")
WEATHERS = ("any", "clear", "rain", "night")
MAX_SWEEPS = 20
_MIN_DEPTH_M = 1.0  # Nearer returns are from the car itself.
_MAX_GAP_US = 100_000  # Between a keyframe's image and its sweep. The LiDAR turns once in 50 ms.
_TEST_EVERY = 5
_MAX_LIST_BYTES = 1 << 20
_CORNERS = np.array(list(itertools.product((-0.5, 0.5), repeat=3)))

log = logging.getLogger(__name__)


class Capture(NamedTuple):
    """One image or sweep. `pose` and `mount` are the tokens of the car's place and of the sensor's on it."""

    file: Path
    pose: str
    mount: str


@dataclasses.dataclass(frozen=True)
class Frame:
    """`sweeps` has the keyframe's own first, then earlier ones."""

    recording: str
    channel: str
    number: int
    sample: str
    description: str
    image: Capture
    sweeps: tuple[Capture, ...]
    index: Path
    labelled = True

    @property
    def name(self) -> str:
        return f"{self.recording}/{self.channel}/{self.number:03d}"

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.image.file, *(sweep.file for sweep in self.sweeps), self.index)


def is_present(root: Path) -> bool:
    return any(root.glob("*/sample_data.json"))


def split(
    root: Path,
    version: str = "",
    cameras: Sequence[str] = CAMERAS[:1],
    sweeps: int = 0,
    weather: str = "any",
    train_list: str | Path | None = None,
    test_list: str | Path | None = None,
    hold_out: bool = True,
) -> splits.Split[Frame]:
    """By whole scenes. A scene stays on its side whatever the cameras, the weather and the files present."""
    if weather not in WEATHERS:
        raise UserError(f"nuScenes has no weather {weather!r}. Choose from {', '.join(WEATHERS)}.")
    index = nuscenes_index.locate(_tables(root, version))
    scenes = [row[0] for row in query(index, "SELECT DISTINCT scene FROM capture WHERE is_key")]
    if train_list or test_list:
        train, test = (_listed(Path(path), scenes) if path else set() for path in (train_list, test_list))
        if both := train & test:
            raise UserError(f"{train_list} and {test_list} share {min(both)}. Withhold scored scenes.")
        train, test = train or set(scenes) - test, test or set(scenes) - train
    else:
        test = set(sorted(scenes, key=lambda name: files.digest([name]))[::_TEST_EVERY] if hold_out else ())
        train = set(scenes) - test
    frames = [frame for frame in _frames(root, index, cameras, sweeps) if _has_weather(frame, weather)]
    if not frames:
        raise UserError(f"No scene in {root} is described as {weather}. Choose another weather.")
    sides = ([frame for frame in frames if frame.recording in side] for side in (train, test))
    return splits.Split(next(sides), next(sides), f"whole scenes ({len(test)} of {len(scenes)} withheld)")


def read(frame: Frame) -> Sample:
    return read_with_rings(frame)[0]


def read_with_rings(frame: Frame) -> tuple[Sample, np.ndarray]:
    image, _ = faults.read_all(
        lambda: images.read_image(frame.image.file), lambda: scans.read_bin(frame.sweeps[0].file, "nuscenes")
    )
    camera = camera_of(frame, *image.shape[:2])
    points, rings = read_points(frame, camera)
    return Sample(frame.name, image, camera, points=points), rings


def camera_of(frame: Frame, height: int, width: int) -> Camera:
    matrix = json.loads(_placement(frame.index, frame.image.mount)["intrinsics"])
    return Camera.from_matrix(np.array(matrix), height, width)


def lidar_to_camera(frame: Frame, sweep: Capture) -> np.ndarray:
    """4×4, by way of the world: the car moves between the sweep and the image."""
    return np.linalg.inv(_to_world(frame.index, frame.image)) @ _to_world(frame.index, sweep)


def read_points(frame: Frame, camera: Camera, visible_only: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """[N, 3] column, row and depth, and the [N] ring of each."""
    parts = []
    for sweep in frame.sweeps:
        scan, transform = scans.read_bin(sweep.file, "nuscenes"), lidar_to_camera(frame, sweep)
        scan = scan[np.abs(scan[:, :2]).max(axis=1) > _MIN_DEPTH_M]  # The roof, as seen by earlier sweeps.
        projection = camera.matrix @ transform[:3]
        points, kept = lidar.project_numbered(scan[:, :3], projection, camera.height, camera.width)
        parts.append((points, scan[kept, 4].astype(np.int32), np.tile(transform[:3, 3], (len(kept), 1))))
    points, rings, origins = map(np.concatenate, zip(*parts, strict=True))
    far = points[:, 2] > _MIN_DEPTH_M
    points, rings, origins = points[far], rings[far], origins[far]
    keep = lidar.is_visible(points, origins, camera) if visible_only else slice(None)
    return points[keep], rings[keep]


def read_boxes(frame: Frame, camera: Camera) -> tuple[np.ndarray, list[str]]:
    """[K, 4] left, top, right and bottom around each annotated object wholly ahead, and its class."""
    from_world, boxes, classes = np.linalg.inv(_to_world(frame.index, frame.image)), [], []
    for row in query(frame.index, "SELECT * FROM box WHERE sample = ?", frame.sample):
        width, length, height = json.loads(row["size"])
        transform = (from_world @ _transform(row))[:3]
        corners = camera.matrix @ (
            transform[:, :3] @ (_CORNERS * (length, width, height)).T + transform[:, 3:]
        )
        if (corners[2] > 0).all():
            pixels, limits = corners[:2] / corners[2], (camera.width, camera.height)
            low, high = pixels.min(axis=1).clip(0, limits), pixels.max(axis=1).clip(0, limits)
            if (high > low).all():
                boxes.append([*low, *high])
                classes.append(".".join(row["category"].split(".")[:2]))
    return np.array(boxes, np.float32).reshape(-1, 4), classes


def _tables(root: Path, version: str) -> Path:
    found = {path.parent.name: path.parent for path in sorted(root.glob("*/sample_data.json"))}
    if not found:
        raise UserError(f"There are no nuScenes tables in {root}. {HELP}")
    name = version or (min(found) if len(found) == 1 else "v1.0-trainval")
    if name in found:
        return found[name]
    raise UserError(
        f"{root} holds {' and '.join(found)}. Choose one, as in --spec.target.version={min(found)}."
    )


def _frames(root: Path, index: Path, cameras: Sequence[str], sweeps: int) -> list[Frame]:
    """By scene, then camera, then time, so that each camera's frames are a recording."""
    channels = dict.fromkeys(CAMERAS if tuple(cameras) == ("all",) else map(_channel, cameras))
    if not channels or not 0 <= sweeps <= MAX_SWEEPS:
        raise UserError(f"nuScenes needs at least one camera, and from 0 to {MAX_SWEEPS} extra sweeps.")
    every = "" if sweeps else "AND is_key"
    turns = {
        row["token"]: row for row in query(index, f"SELECT * FROM capture WHERE channel = ? {every}", LIDAR)
    }
    keyframes = {row["sample"]: row for row in turns.values() if row["is_key"]}
    frames = []
    for channel in channels:
        rows = query(
            index, "SELECT * FROM capture WHERE channel = ? AND is_key ORDER BY scene, time_us", channel
        )
        for scene, of_scene in itertools.groupby(rows, lambda row: row["scene"]):
            for number, row in enumerate(of_scene):
                turn = keyframes.get(row["sample"])
                if turn and abs(turn["time_us"] - row["time_us"]) <= _MAX_GAP_US:
                    chain = [turn]
                    while len(chain) <= sweeps and chain[-1]["previous"] in turns:
                        chain.append(turns[chain[-1]["previous"]])
                    image, *used = (Capture(root / r["file"], r["pose"], r["mount"]) for r in (row, *chain))
                    about = row["sample"], row["description"]
                    frames.append(Frame(scene, channel, number, *about, image, tuple(used), index))
    # The full set comes in ten archives, of which many users fetch only some.
    present = [frame for frame in frames if all(path.is_file() for path in frame.files[:2])]
    if not present:
        raise UserError(f"{root} has no image of {', '.join(channels)} with its LiDAR sweep. {HELP}")
    if len(present) < len(frames):
        log.warning(
            "%d of %d frames lack their files in %s, and are left out.",
            len(frames) - len(present),
            len(frames),
            root,
        )
    for sweep in {sweep.file for frame in present for sweep in frame.sweeps[1:]}:
        if not sweep.is_file():
            raise UserError(
                f"{sweep} is missing. Extra sweeps need the full archives, not the keyframes alone."
            )
    return sorted(present, key=lambda frame: frame.recording)


def _channel(name: str) -> str:
    channel = "CAM_" + str(name).upper().removeprefix("CAM_")
    if channel not in CAMERAS:
        raise UserError(f"nuScenes has no camera {name!r}. Choose from {', '.join(CAMERAS)}, or all.")
    return channel


def _has_weather(frame: Frame, weather: str) -> bool:
    """By the scene's description. "After rain" is not rain, and neither is a train."""
    text = frame.description.lower()
    found = {"rain": re.search(r"(?<!after )\brain", text), "night": re.search(r"\bnight", text)}
    return weather == "any" or (not any(found.values()) if weather == "clear" else bool(found[weather]))


def _listed(path: Path, scenes: Sequence[str]) -> set[str]:
    text = re.sub(r"#.*", "", files.read_text(path, _MAX_LIST_BYTES).lower())
    names = set(re.findall(r"scene-\d+", text))
    if not names & set(scenes):
        raise UserError(f"{path} names no scene of this data set. Expected names such as {scenes[0]}.")
    if absent := names - set(scenes):
        log.warning("%d scenes of %s are not in this data set, such as %s.", len(absent), path, min(absent))
    return names & set(scenes)


def _placement(index: Path, token: str) -> Any:
    for row in query(index, "SELECT * FROM placement WHERE token = ?", token):
        return row
    raise UserError(f"nuScenes' ego_pose.json has no row {token}. Unpack its metadata again.")


def _transform(row: Any) -> np.ndarray:
    w, x, y, z = json.loads(row["rotation"])
    return rigid.from_quaternion((x, y, z, w), json.loads(row["translation"]))


def _to_world(index: Path, capture: Capture) -> np.ndarray:
    return _transform(_placement(index, capture.pose)) @ _transform(_placement(index, capture.mount))
