"""Statistics of a stream of frames, and the faults that they show."""

import collections
import dataclasses
from typing import Any

import cv2
import numpy as np

from jdepth.data.recording import Frame
from jdepth.geometry.lens import Lens, field_of_view_degrees, undistortion
from jdepth.types import Camera, Sample

_DARK_LEVEL = 16  # Mean, of 255.
_REPEAT_LEVEL = 1  # The largest change in a thumbnail, whose averaging removes sensor noise.
_THUMBNAIL = (48, 32)
_STANDING_M_S = 0.1
_READINGS_KEPT = 256  # From each frame, for the median.


class Survey:
    """Keeps a few numbers from each frame.

    Attributes:
        problems: What would stop training or prediction.
        notes: Warnings from elsewhere.
        example: The first labelled sample.
    """

    def __init__(self) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self.example: Sample | None = None
        self._cameras: dict[tuple[Camera, Lens | None], None] = {}
        self._sizes: collections.Counter[str] = collections.Counter()
        self._dark: list[str] = []
        self._repeated: list[str] = []
        self._unlabelled: list[str] = []
        self._thumbnail: np.ndarray | None = None
        self._times: list[tuple[int, float]] = []
        self._speeds: list[float] = []
        self._coverage: list[float] = []
        self._readings: list[np.ndarray] = []
        self._extremes: list[float] = []

    def add_frame(self, frame: Frame) -> None:
        lens = frame.undistortion.lens if frame.undistortion else None
        self._add_image(frame.name, frame.image, frame.camera, lens)
        self._times += [] if frame.time_s is None else [(frame.index, frame.time_s)]
        self._speeds += [] if frame.speed_m_s is None else [frame.speed_m_s]

    def add_sample(self, sample: Sample, calibrated: bool = True) -> None:
        self._add_image(sample.name, sample.image, sample.camera if calibrated else None)
        if sample.depth is not None:
            readings = sample.depth[np.isfinite(sample.depth) & (sample.depth > 0)]
        elif sample.points is not None:
            readings = sample.points[:, 2]
        else:
            return
        self._coverage.append(readings.size / sample.image[..., 0].size)
        if not readings.size:
            self._unlabelled.append(sample.name)
            return
        self.example = self.example or sample
        self._extremes += [float(readings.min()), float(readings.max())]
        places = (np.arange(_READINGS_KEPT) + 0.5) / _READINGS_KEPT
        self._readings.append(np.sort(readings)[(places * len(readings)).astype(int)])

    def facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"frames_read": self._sizes.total(), "sizes": dict(self._sizes.most_common())}
        facts["cameras"] = [_describe(camera, lens) for camera, lens in self._cameras]
        if len(self._times) > 1 and (span_s := self._times[-1][1] - self._times[0][1]) > 0:
            facts["time"] = {"span_s": span_s, "rate_hz": (self._times[-1][0] - self._times[0][0]) / span_s}
        if self._speeds:
            facts["speed_m_s"] = _spread(self._speeds, self._speeds)
        if self._readings:
            facts["depth_m"] = _spread(self._extremes, np.concatenate(self._readings))
            facts["depth_coverage"] = float(np.mean(self._coverage))
        return facts

    def warnings(self) -> list[str]:
        kinds = {
            "Nearly black frames": self._dark,
            "Frames that repeat the one before": self._repeated,
            "Frames without a single depth reading": self._unlabelled,
        }
        found = self.notes + [
            f"{fault}: {len(names):,}, such as {names[0]}." for fault, names in kinds.items() if names
        ]
        if (np.diff([time for _, time in self._times]) < 0).any():
            found.append("The time stamps go backwards. The camera's clock may have been reset.")
        if self._speeds and max(self._speeds) < _STANDING_M_S:
            found.append("The recorded speed says that the camera never moves.")
        return found

    def _add_image(
        self, name: str, image: np.ndarray, camera: Camera | None, lens: Lens | None = None
    ) -> None:
        height, width = (lens.camera.height, lens.camera.width) if lens else image.shape[:2]
        self._sizes[f"{width}x{height}"] += 1
        if camera:
            self._cameras[camera, lens] = None
        thumbnail = cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_AREA)
        if thumbnail.mean() < _DARK_LEVEL:
            self._dark.append(name)
        elif self._thumbnail is not None and cv2.absdiff(thumbnail, self._thumbnail).max() <= _REPEAT_LEVEL:
            self._repeated.append(name)
        self._thumbnail = thumbnail


def _spread(extremes: list[float], typical: list[float] | np.ndarray) -> dict[str, float]:
    return {"min": min(extremes), "median": float(np.median(typical)), "max": max(extremes)}


def _describe(camera: Camera, lens: Lens | None) -> dict[str, Any]:
    described = dataclasses.asdict(camera) | {"field_of_view_degrees": field_of_view_degrees(camera)}
    if lens and lens.distorts:
        whole = np.ones((camera.height, camera.width), np.float32)
        described["share_of_input_in_view"] = float(undistortion(lens).restore(whole).mean())
    return described
