"""Replays recorded walks under trigger policies, and weighs the energy spent against the obstacles found."""

import dataclasses
import itertools
import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jdepth.detection import matching
from jdepth.detection.boxes import GroundTruth
from jdepth.detection.energy import Power
from jdepth.detection.policy import CAMERAS, POLICIES, Decision, Policy, Settings, relevant_settings
from jdepth.detection.realtime import Sightings
from jdepth.detection.walk import Walk
from jdepth.errors import UserError

DEFAULT_SWEEP: Mapping[str, Sequence[float]] = {
    "trigger_m": (1.5, 2.0, 3.0, 4.0),
    "hold_s": (0.0, 1.0, 2.0),
    "keep_alive_s": (0.0, 2.0),
}
_DEFAULT_RATE_SHARES = (1.0, 0.5, 0.25, 0.125)
_MAX_DESIGNS, _MAX_SHOTS = 20_000, 50_000_000
_ECHO_TOLERANCE_M = 0.75
_EPSILON_S = 1e-6
_log = logging.getLogger(__name__)


def decide(policy: Policy, walk: Walk) -> list[Decision]:
    """Feeds a whole walk to a new policy, as the live sensor would."""
    brightness = itertools.repeat(None) if walk.brightness is None else walk.brightness.tolist()
    decisions = policy.feed(walk.start_s) if walk.start_s < walk.time_s[0] else []
    for reading in zip(walk.time_s.tolist(), walk.range_m.tolist(), brightness, strict=False):
        decisions += policy.feed(*reading)
    return decisions + policy.feed(walk.end_s)


@dataclass(frozen=True)
class Timeline:
    """Decisions as arrays; each holds from `time_s` to `until_s`."""

    time_s: np.ndarray
    until_s: np.ndarray
    camera: np.ndarray  # Names, or "" for off.
    reason: np.ndarray
    range_m: np.ndarray  # NaN where unknown.

    @classmethod
    def of(cls, policy: Policy, walk: Walk) -> "Timeline":
        time_s, camera, reason, range_m = zip(*decide(policy, walk), strict=True)
        times = np.array(time_s)
        cameras = np.array([name or "" for name in camera])
        return cls(
            times, np.append(times[1:], walk.end_s), cameras, np.array(reason), np.array(range_m, float)
        )

    def spells(self, camera: str) -> tuple[np.ndarray, np.ndarray]:
        """When each stretch with this camera on starts and ends."""
        edges = np.diff((self.camera == camera).astype(int), prepend=0, append=0)
        start_s, end_s = self.time_s[edges[:-1] > 0], self.until_s[edges[1:] < 0]
        within_walk = start_s < self.until_s[-1]
        return start_s[within_walk], end_s[within_walk]

    def seconds(self, where: np.ndarray) -> float:
        return float(np.sum((self.until_s - self.time_s)[where]))

    def at(self, time_s: np.ndarray) -> np.ndarray:
        return (np.searchsorted(self.time_s, time_s + _EPSILON_S, "right") - 1).clip(min=0)


class Replay:
    """Scores policies on one or more walks, pooled. The boxes are matched once."""

    def __init__(self, walks: Walk | Sequence[Walk], power: Power, iou: float = 0.3) -> None:
        self.walks, self.power = [walks] if isinstance(walks, Walk) else list(walks), power
        self._recordings = [_Recording(walk, iou) for walk in self.walks]
        self.duration_s = sum(walk.end_s - walk.start_s for walk in self.walks)
        if any(self.duration_s * camera.fps > _MAX_SHOTS for camera in power.cameras.values()):
            raise UserError(
                f"A camera would take over {_MAX_SHOTS:,} frames. Check its fps, and the walk's times."
            )
        self.obstacles = sum(len(recording.persistence_s) for recording in self._recordings)
        self._latest: tuple[Any, list[Timeline]] = (None, [])

    def lacks(self, name: str) -> str | None:
        """What a policy needs and does not have, if anything."""
        for camera in POLICIES[Policy(name).name]:
            if camera not in self.power.cameras:
                return f"the power of the {camera} camera"
            if not all(camera in walk.detections for walk in self.walks):
                return f"{camera}.csv, the detections of that camera"
        if len(POLICIES[name]) > 1 and any(
            walk.brightness is None or np.isnan(walk.brightness).all() for walk in self.walks
        ):
            return "a brightness column in ranges.csv or frames.csv"
        return None

    def timelines(self, name: str, settings: Settings) -> list[Timeline]:
        key = (name, dataclasses.replace(settings, camera_fps=None))  # A sweep varies the rate fastest.
        if key != self._latest[0]:
            self._latest = (key, [Timeline.of(Policy(name, settings), walk) for walk in self.walks])
        return self._latest[1]

    def score(self, name: str, settings: Settings | None = None) -> dict[str, Any]:
        """The energy and accuracy of one design: a policy with its settings."""
        settings = settings or Settings()
        if missing := self.lacks(name):
            raise UserError(f"The policy {name} needs {missing}.")
        frames: Counter[str] = Counter()
        wake_ups: Counter[str] = Counter()
        ranges, false_positives, camera_s = [], 0, 0.0
        for recording, timeline in zip(self._recordings, self.timelines(name, settings), strict=True):
            shots = {}
            for camera in POLICIES[name]:
                measured = self.power.cameras[camera]
                start_s, end_s = timeline.spells(camera)
                fps = min(settings.camera_fps or math.inf, measured.fps)
                shots[camera] = _shot_times(start_s + measured.wake_s, end_s, fps)
                frames[camera] += len(shots[camera])
                wake_ups[camera] += len(start_s)
            found_m, false = recording.seen(shots) if shots else (recording.echoed(timeline, settings), 0)
            ranges.append(found_m)
            false_positives += false
            camera_s += timeline.seconds(timeline.camera != "")

        parts = self.power.energy_j(self.duration_s, name not in CAMERAS, frames, wake_ups)
        energy_j, found_m = sum(parts.values()), np.concatenate(ranges)
        known_m, battery_wh = found_m[np.isfinite(found_m)], self.power.battery_wh
        return {
            "policy": name,
            "settings": dataclasses.asdict(settings),
            "energy_j": energy_j,
            "energy_parts_j": parts,
            "mean_power_w": energy_j / self.duration_s,
            "battery_life_h": battery_wh * self.duration_s / energy_j if battery_wh and energy_j else None,
            "frames": dict(frames),
            "wake_ups": dict(wake_ups),
            "camera_on_share": camera_s / self.duration_s,
            "obstacles_found": len(found_m),
            "recall": len(found_m) / self.obstacles,
            "false_positives": false_positives if POLICIES[name] else None,
            "median_first_range_m": float(np.median(known_m)) if len(known_m) else None,
            "min_first_range_m": float(known_m.min()) if len(known_m) else None,
        }

    def study(
        self,
        settings: Settings | None = None,
        policies: Sequence[str] | None = None,
        sweep: Mapping[str, Sequence[float]] | None = None,
        min_recall: float = 0.9,
    ) -> dict[str, Any]:
        """Scores each policy at `settings`, sweeps around them, and picks the cheapest design that is enough.

        Args:
            policies: by default, all that the walks and powers allow.
            sweep: values to try for fields of `Settings`; by default `DEFAULT_SWEEP` and four camera rates.
        """
        settings = settings or Settings()
        if not 0 <= min_recall <= 1:
            raise UserError(f"The required recall is a share from 0 to 1, not {min_recall:g}.")
        skipped = {} if policies else {name: why for name in POLICIES if (why := self.lacks(name))}
        names = list(dict.fromkeys(policies or [name for name in POLICIES if name not in skipped]))
        scored = [self.score(name, settings) for name in names]
        plan = [(name, other) for name in names for other in self._variations(name, settings, sweep)]
        designs = scored + [self.score(name, other) for name, other in plan if other != settings]
        always_on = [self.score(camera) for camera in CAMERAS if not self.lacks(camera)]
        baseline = max(always_on, key=lambda design: design["energy_j"], default=None)
        for design in designs:
            design |= _savings(design, baseline)
        front = _front(designs)
        return {
            "simulated": any(walk.simulated for walk in self.walks),
            "duration_s": self.duration_s,
            "obstacles": self.obstacles,
            **self._surroundings(settings),
            "power": dataclasses.asdict(self.power),
            "baseline": baseline and baseline["policy"],
            "policies": scored,
            "skipped": skipped,
            "designs": designs,
            "front": front,
            "min_recall": min_recall,
            "cheapest": next((design for design in front if design["recall"] >= min_recall - 1e-12), None),
        }

    def _variations(
        self, name: str, settings: Settings, sweep: Mapping[str, Sequence[float]] | None
    ) -> list[Settings]:
        fastest = max((self.power.cameras[camera].fps for camera in POLICIES[name]), default=1.0)
        if sweep is None:
            rates = [None if share == 1 else fastest * share for share in _DEFAULT_RATE_SHARES]
            grid: dict[str, Sequence[Any]] = {**DEFAULT_SWEEP, "camera_fps": rates}
        else:
            grid = dict(sweep)
        for key in grid:
            if key not in vars(settings):
                raise UserError(f"Cannot sweep {key!r}. The settings are {', '.join(vars(settings))}.")
        keys = sorted(
            (key for key in grid if key in relevant_settings(name)), key=lambda key: key == "camera_fps"
        )
        if math.prod(len(grid[key]) for key in keys) > _MAX_DESIGNS:
            raise UserError(
                f"The sweep has more than {_MAX_DESIGNS:,} designs for one policy. Try fewer values."
            )
        return [
            dataclasses.replace(settings, **dict(zip(keys, values, strict=True)))
            for values in itertools.product(*(dict.fromkeys(grid[key]) for key in keys))
        ]

    def _surroundings(self, settings: Settings) -> dict[str, float]:
        timelines = self.timelines("ultrasonic", settings)
        silent = sum(line.seconds(line.reason == "silent") for line in timelines) / self.duration_s
        if silent > 0.2:
            _log.warning(
                "The sensor is silent for %.0f%% of the time, which keeps the camera on. "
                "If it reads less often than every %g s, raise --silence-s; write inf for no echo.",
                100 * silent,
                settings.silence_s,
            )
        persistence_s = np.concatenate([recording.persistence_s for recording in self._recordings])
        return {
            "occupancy": sum(line.seconds(line.range_m < settings.trigger_m) for line in timelines)
            / self.duration_s,
            "silent_share": silent,
            "mean_persistence_s": float(persistence_s.mean()),
            "median_persistence_s": float(np.median(persistence_s)),
            "min_persistence_s": float(persistence_s.min()),
        }


class _Recording:
    """One walk with its boxes matched. Both scores give the range of each obstacle when first found."""

    def __init__(self, walk: Walk, iou: float) -> None:
        self.walk, self.objects = walk, walk.truth.counted()
        self.first_frame = walk.truth.videos[0].first_frame
        self.sightings = {
            name: Sightings.match(walk.truth, found, iou) for name, found in walk.detections.items()
        }
        self.period_s = float(np.median(np.diff(walk.frame_time_s)))
        self.persistence_s = np.unique(self.objects.track_ids(), return_counts=True)[1] * self.period_s

    def seen(self, shots: Mapping[str, np.ndarray]) -> tuple[np.ndarray, int]:
        """By the cameras, with their false positives. A shot sees the latest recorded frame."""
        frame_time_s, boxes, false = self.walk.frame_time_s, [], 0
        for camera, time_s in shots.items():
            sightings = self.sightings[camera]
            frames = np.searchsorted(frame_time_s, time_s + _EPSILON_S, "right") - 1
            taken = np.zeros(len(frame_time_s), bool)
            taken[frames[(frames >= 0) & (time_s < frame_time_s[-1] + self.period_s)]] = True
            examined = taken[sightings.detections.frame - self.first_frame]
            boxes.append(sightings.box[sightings.first_hits(examined)])
            false += int(np.count_nonzero(examined & sightings.false))
        return self._first_ranges(self.walk.truth.take(np.sort(np.concatenate(boxes)))), false

    def echoed(self, timeline: Timeline, settings: Settings) -> np.ndarray:
        """By the sensor alone: one obstacle a frame, while the filtered range is below the trigger."""
        objects = self.objects
        decision = timeline.at(self.walk.frame_time_s[objects.frame - self.first_frame])
        range_m = timeline.range_m[decision]
        possible = range_m < settings.trigger_m
        if objects.distance_m is None:
            mismatch = -objects.xyxy[:, 3]  # The lowest box is the nearest.
        else:
            mismatch = np.abs(objects.distance_m - range_m)
            possible &= mismatch <= _ECHO_TOLERANCE_M
        rows = np.flatnonzero(possible)
        rows = rows[np.lexsort((mismatch[rows], objects.frame[rows]))]
        return self._first_ranges(objects.take(rows[matching.run_starts(objects.frame[rows])]))

    def _first_ranges(self, hits: GroundTruth) -> np.ndarray:
        first = hits.take(np.unique(hits.track_ids(), return_index=True)[1])
        if first.distance_m is not None:
            return first.distance_m
        time_s = self.walk.frame_time_s[first.frame - self.first_frame]
        return np.append(np.nan, self.walk.range_m)[np.searchsorted(self.walk.time_s, time_s + _EPSILON_S)]


def _shot_times(ready_s: np.ndarray, end_s: np.ndarray, fps: float) -> np.ndarray:
    """A camera shoots from when it is ready until it is turned off, and at least once."""
    counts = np.maximum(1, np.ceil((end_s - ready_s - _EPSILON_S) * fps)).astype(np.int64)
    spell, shot = matching.expand(np.zeros_like(counts), counts)
    return ready_s[spell] + shot / fps


def _savings(design: dict[str, Any], baseline: dict[str, Any] | None) -> dict[str, float | None]:
    savings: dict[str, float | None] = {}
    for key, left_out_j in (("saving", 0.0), ("saving_without_static", design["energy_parts_j"]["static"])):
        reference_j = baseline["energy_j"] - left_out_j if baseline else 0.0
        savings[key] = 1 - (design["energy_j"] - left_out_j) / reference_j if reference_j > 0 else None
    return savings


def _front(designs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The designs that no other beats on both energy and recall, cheapest first."""
    front: list[dict[str, Any]] = []
    for design in sorted(designs, key=lambda design: (design["energy_j"], -design["recall"])):
        if not front or design["recall"] > front[-1]["recall"]:
            front.append(design)
    return front
