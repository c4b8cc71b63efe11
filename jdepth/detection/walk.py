"""A recorded walk: ultrasonic ranges, annotated frames, and what each camera's detector found in them."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from jdepth.detection import tables
from jdepth.detection.boxes import MAX_FRAME, Detections, GroundTruth
from jdepth.detection.detection_files import read_detections
from jdepth.detection.policy import CAMERAS
from jdepth.detection.truth_files import TABLE_SUFFIXES, read_ground_truth
from jdepth.errors import UserError

SIMULATED_MARK = "SIMULATED.txt"
_MAX_DURATION_S = 7 * 24 * 3600
_MAX_RANGE_M = 100
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_TIME_HEADINGS = {unit: {word + unit for word in ("time", "t", "timestamp", "stamp")} for unit in _SECONDS}
_TIME_HEADINGS["s"] |= {"time", "t", "timestamp", "stamp", "seconds"}
_RANGE_HEADINGS = {unit: {word + unit for word in ("range", "distance")} for unit in _METRES}
_OTHER_HEADINGS = {"brightness": {"brightness", "luminance", "lux"}, "frame": {"frame", "frameid"}}


@dataclass(frozen=True, eq=False)
class Walk:
    """All times are seconds on one clock. Both cameras' detections are in the frames of `truth`."""

    time_s: np.ndarray  # [readings]
    range_m: np.ndarray  # [readings] infinite without an echo, NaN without a reading
    frame_time_s: np.ndarray  # [frames] from the first frame of `truth`'s one video
    truth: GroundTruth
    detections: Mapping[str, Detections]  # By camera.
    brightness: np.ndarray | None = None  # [readings]
    name: str = "walk"
    simulated: bool = False

    def __post_init__(self) -> None:
        for name in ("time_s", "range_m", "frame_time_s", "brightness"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, np.asarray(getattr(self, name), float))
        columns = (self.time_s, self.range_m, self.brightness)
        if len({len(column) for column in columns if column is not None}) > 1:
            raise UserError(
                f"{self.name}: every reading needs a time, a range and, if any has one, a brightness."
            )
        for what, times in (("ranges", self.time_s), ("frames", self.frame_time_s)):
            if len(times) < 2 or not np.isfinite(times).all() or np.any(np.diff(times) < 0):
                raise UserError(f"{self.name} needs at least two {what}, with times that never fall.")
        if len(self.truth.videos) > 1 or not set(self.detections) <= set(CAMERAS):
            raise UserError(
                f"{self.name}: a walk has one video, and its cameras are {' and '.join(CAMERAS)}."
            )
        self.truth.track_ids()
        first = self.truth.videos[0].first_frame
        last = max(int(boxes.frame.max(initial=0)) for boxes in (self.truth, *self.detections.values()))
        if last - first >= len(self.frame_time_s):
            raise UserError(
                f"{self.name} has boxes in frame {last}, which has no time. List every frame's time."
            )
        shared_s = min(self.time_s[-1], self.frame_time_s[-1]) - max(self.time_s[0], self.frame_time_s[0])
        if not 0 < self.end_s - self.start_s <= min(_MAX_DURATION_S, 10 * shared_s):
            raise UserError(
                f"{self.name}: the ranges run from {self.time_s[0]:.12g} to {self.time_s[-1]:.12g} s "
                f"and the frames from {self.frame_time_s[0]:.12g} to {self.frame_time_s[-1]:.12g} s. "
                "They must cover the same stretch, of at most a week, on one clock."
            )

    @property
    def start_s(self) -> float:
        return float(min(self.time_s[0], self.frame_time_s[0]))

    @property
    def end_s(self) -> float:
        return float(max(self.time_s[-1], self.frame_time_s[-1]))


def read_walk(
    folder: Path | str,
    video_fps: float | None = None,
    read_truth: Callable[[Path], GroundTruth] = read_ground_truth,
    read_camera: Callable[[Path, GroundTruth], Detections] = read_detections,
) -> Walk:
    """Reads `ranges`, `gt`, `rgb`, `infrared` and `frames`, each a table or, for boxes, COCO JSON.

    Args:
        video_fps: in place of `frames`, for a video that starts with the first range.
    """
    folder = Path(folder)
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. `jdepth trigger example DIR` writes a walk to go by.")
    parts: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        name = path.stem.lower()
        usable = path.is_dir() or path.suffix.lower() in (*TABLE_SUFFIXES, ".json")
        if usable and name in ("ranges", "gt", "frames", *CAMERAS) and (name == "gt" or path.is_file()):
            if name in parts:
                raise UserError(f"{folder} has both {parts[name].name} and {path.name}. Keep one.")
            parts[name] = path
    for name in ("ranges", "gt"):
        if name not in parts:
            raise UserError(
                f"{folder} has no {name}.csv. `jdepth trigger example DIR` writes a walk to go by."
            )

    time_s, range_m, brightness = read_ranges(parts["ranges"])
    truth = read_truth(parts["gt"])
    if "frames" in parts:
        first, frame_time_s, frame_brightness = _read_frames(parts["frames"])
        if truth.frame.min() < first:
            raise UserError(
                f"{parts['frames']} starts at frame {first}, after {parts['gt']} does. List all frames."
            )
        video = dataclasses.replace(truth.videos[0], first_frame=first, num_frames=None)
        truth = dataclasses.replace(truth, videos=(video, *truth.videos[1:]))
        if brightness is None and frame_brightness is not None:
            brightness = frame_brightness[(np.searchsorted(frame_time_s, time_s, "right") - 1).clip(min=0)]
    detections = {camera: read_camera(parts[camera], truth) for camera in CAMERAS if camera in parts}
    if "frames" not in parts:
        fps = video_fps or truth.videos[0].fps
        if not fps:
            raise UserError(
                f"{folder} has no frames.csv with each frame's time. Add it, or pass --video-fps."
            )
        boxes = max(int(boxes.frame.max(initial=0)) for boxes in (truth, *detections.values()))
        span_s = min(time_s[-1] - time_s[0], _MAX_DURATION_S)
        if not 0 <= span_s * fps < MAX_FRAME:
            raise UserError(f"{folder} would have {span_s * fps:.3g} frames. Check --video-fps.")
        count = max(boxes + 1 - truth.videos[0].first_frame, int(span_s * fps) + 1)
        frame_time_s = time_s[0] + np.arange(count) / fps
    simulated = (folder / SIMULATED_MARK).exists()
    return Walk(time_s, range_m, frame_time_s, truth, detections, brightness, str(folder), simulated)


def read_ranges(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Returns seconds, metres and, if the file has it, brightness. Headings give the units."""
    table = tables.Table(path)
    if not len(table):
        raise table.not_a_table()
    time_at, seconds = _column(table, _TIME_HEADINGS, _SECONDS, "time_s")
    range_at, metres = _column(table, _RANGE_HEADINGS, _METRES, "range_m, range_cm, range_mm or range_in")
    columns = {
        "time": time_at,
        "range": range_at,
        **table.find({"brightness": _OTHER_HEADINGS["brightness"]}),
    }
    read = table.read(columns, optional=("range", "brightness"))
    with np.errstate(over="ignore"):  # Some drivers write the largest float for no echo.
        range_m = np.round(read["range"] * metres, 9)
    # Many drivers write 0 or −1 for a failed reading.
    range_m[range_m <= 0] = np.nan
    too_far = np.isfinite(range_m) & (range_m > _MAX_RANGE_M)
    if too_far.any():
        cause = f"a range of {range_m[too_far][0]:g} m. Check the unit in the heading; write inf for no echo."
        raise table.error(int(too_far.argmax()), cause)
    return _rising(table, read["time"] * seconds), range_m, read.get("brightness")


def _read_frames(path: Path) -> tuple[int, np.ndarray, np.ndarray | None]:
    table = tables.Table(path)
    time_at, seconds = _column(table, _TIME_HEADINGS, _SECONDS, "time_s")
    columns = {"time": time_at, **table.find(_OTHER_HEADINGS)}
    if "frame" not in columns or not len(table):
        raise UserError(f"{path} needs the columns frame and time_s, and a row for each frame.")
    read = table.read(columns, optional=("brightness",))
    frame = read["frame"]
    skips = frame != np.floor(np.clip(frame[0], 0, 1e9)) + np.arange(len(frame))
    if skips.any():
        raise table.error(int(skips.argmax()), "frame numbers must rise in steps of 1. List every frame.")
    return int(frame[0]), _rising(table, read["time"] * seconds), read.get("brightness")


def _column(
    table: tables.Table, headings: Mapping[str, set[str]], factors: Mapping[str, float], wanted: str
) -> tuple[int, float]:
    found = table.find(headings)
    if len(found) != 1:
        raise UserError(f"{table.path} needs a header with one column named {wanted}, which gives the unit.")
    ((unit, position),) = found.items()
    return position, factors[unit]


def _rising(table: tables.Table, time_s: np.ndarray) -> np.ndarray:
    wrong = ~np.isfinite(time_s) | (time_s < np.append(time_s[:1], time_s[:-1]))
    if wrong.any():
        raise table.error(int(wrong.argmax()), "the time is missing or falls. Sort the rows by time.")
    return time_s
