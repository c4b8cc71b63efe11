"""A simulated walk from day into night, to try the trigger on and to show the files that it reads."""

import json
from pathlib import Path

import numpy as np

from jdepth import files
from jdepth.detection.walk import SIMULATED_MARK

_DURATION_S = 600
_VIDEO_FPS, _SENSOR_HZ = 10, 6
_SPEED_M_S = 1.2
_FOCAL_PX, _CAMERA_HEIGHT_M = 450.0, 1.2
_SIZES_M = {"person": (0.5, 1.7), "pole": (0.2, 2.4), "bicycle": (0.7, 1.1), "dog": (0.6, 0.6)}
_NOTE = "Simulated by jdepth. No sensor, camera, detector or power meter was involved."
_POWER = {
    "note": "Made-up figures for the simulated walk. Measure your own device.",
    "static_w": 1.3,
    "ultrasonic_w": 0.015,
    "battery_wh": 37.0,
    "rgb": {"active_w": 3.3, "fps": 4.0, "wake_j": 0.3, "wake_s": 0.2},
    "infrared": {"active_w": 5.3, "fps": 4.0, "wake_j": 0.4, "wake_s": 0.2},
}


def write_example(folder: Path, seed: int = 0) -> None:
    """Writes the walk into a new or empty folder."""
    random = np.random.RandomState(seed)  # Its stream, unlike a Generator's, is the same in every NumPy.
    passed_s = np.cumsum(4 + random.exponential(10, 60))
    passed_s = passed_s[passed_s < _DURATION_S - 1]
    # One obstacle in eight is beside the path, where only a camera can see it.
    side_m = np.where(random.rand(len(passed_s)) < 0.125, 1.4, 0.3) * random.uniform(0.7, 1, len(passed_s))
    side_m *= random.choice([-1, 1], len(passed_s))
    kinds = random.choice(list(_SIZES_M), len(passed_s)).tolist()

    frame_s = np.arange(_DURATION_S * _VIDEO_FPS + 1) / _VIDEO_FPS
    truth = []
    for frame, time_s in enumerate(frame_s):
        distance_m = (passed_s - time_s) * _SPEED_M_S
        for index in np.flatnonzero((distance_m < 7) & (distance_m > np.maximum(0.8, 1.6 * np.abs(side_m)))):
            box = _project(side_m[index], distance_m[index], *_SIZES_M[kinds[index]])
            truth.append((frame, index, kinds[index], *box, round(distance_m[index], 2)))

    daylight = _brightness(frame_s) / 140
    tables = {
        "ranges.csv": [("time_s", "range_m", "brightness"), *_ranges(random, passed_s, side_m)],
        "frames.csv": [("frame", "time_s"), *enumerate(frame_s)],
        "gt.csv": [("frame", "track", "class", "xmin", "ymin", "xmax", "ymax", "distance_m"), *truth],
        "rgb.csv": _detect(random, truth, 0.9 * np.clip(3 * daylight - 0.25, 0.01, 1)),
        "infrared.csv": _detect(random, truth, np.full(len(frame_s), 0.75)),
    }
    with files.filling_empty(folder, last="gt.csv") as partial:
        partial.mkdir()
        for name, rows in tables.items():
            (partial / name).write_text(
                f"# {_NOTE}\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
            )
        (partial / "power.json").write_text(json.dumps(_POWER, indent=2) + "\n")
        (partial / SIMULATED_MARK).write_text(f"{_NOTE}\nReports say so for as long as this file is here.\n")


def _brightness(time_s: np.ndarray) -> np.ndarray:
    return np.interp(time_s, [0.5 * _DURATION_S, 0.6 * _DURATION_S], [140, 8])


def _project(side_m: float, distance_m: float, width_m: float, height_m: float) -> list[int]:
    corners_m = [side_m - width_m / 2, _CAMERA_HEIGHT_M - height_m, side_m + width_m / 2, _CAMERA_HEIGHT_M]
    pixels = np.array(corners_m) * _FOCAL_PX / distance_m + [320, 240] * 2
    return pixels.clip(0, [639, 479] * 2).round().astype(int).tolist()


def _ranges(random: np.random.RandomState, passed_s: np.ndarray, side_m: np.ndarray) -> list[tuple]:
    time_s = np.arange(_DURATION_S * _SENSOR_HZ + 1) / _SENSOR_HZ
    distance_m = (passed_s - time_s[:, None]) * _SPEED_M_S
    in_beam = (distance_m > 0.5) & (distance_m < 5) & (np.abs(side_m) < 0.5)
    range_m = np.where(in_beam, distance_m, np.inf).min(axis=1) + random.normal(0, 0.02, len(time_s))
    range_m[random.rand(len(time_s)) < 0.05] = np.inf
    stray = random.rand(len(time_s)) < 0.01
    range_m[stray] = random.uniform(0.5, 5, stray.sum())
    brightness = (_brightness(time_s) + random.normal(0, 2, len(time_s))).clip(0).round().astype(int)
    rows = zip(time_s.round(3), range_m.round(3), brightness, strict=True)
    return [row for row in rows if not 200 < row[0] < 204]  # A loose cable.


def _detect(random: np.random.RandomState, truth: list[tuple], skill: np.ndarray) -> list[tuple]:
    """A detector that finds near obstacles with the chance `skill[frame]`, and far ones less often."""
    rows = []
    for frame, _, kind, *box, distance_m in truth:
        if random.rand() < skill[frame] * min(1.0, (8 - distance_m) / 5):
            jitter = random.normal(0, 0.04, 4) * ([box[2] - box[0], box[3] - box[1]] * 2)
            rows.append((frame, kind, round(random.uniform(0.5, 1), 2), *(box + jitter).round().astype(int)))
    for frame in np.flatnonzero(random.rand(len(skill)) < 0.01):
        left, top = random.randint(0, 400, 2)
        rows.append((frame, "person", round(random.uniform(0.3, 0.7), 2), left, top, left + 40, top + 70))
    return [("frame", "class", "score", "xmin", "ymin", "xmax", "ymax"), *sorted(rows)]
