"""A device's measured powers, and the energy that follows from what its cameras did."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jdepth import files
from jdepth.detection.policy import CAMERAS
from jdepth.errors import UserError


@dataclass(frozen=True)
class CameraPower:
    active_w: float  # The whole device, with this camera and the detector running at `fps`.
    fps: float
    wake_j: float = 0.0  # Above the static power.
    wake_s: float = 0.0  # From the trigger to the first frame.


@dataclass(frozen=True)
class Power:
    static_w: float  # The whole device when idle.
    ultrasonic_w: float  # What the sensor adds to that.
    rgb: CameraPower | None = None
    infrared: CameraPower | None = None
    battery_wh: float | None = None

    def __post_init__(self) -> None:
        numbers = {"static_w": self.static_w, "ultrasonic_w": self.ultrasonic_w}
        if self.battery_wh is not None:
            numbers["battery_wh"] = self.battery_wh
        for name, camera in self.cameras.items():
            numbers |= {f"{name}.{key}": value for key, value in vars(camera).items()}
        for key, value in numbers.items():
            if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= 1e6:
                raise UserError(f"{key} is {value!r:.40}, but must be a number from 0 to a million.")
        for name, camera in self.cameras.items():
            if not 0.001 <= camera.fps <= 1000:
                raise UserError(f"{name}.fps must be from 0.001 to 1000.")
            if camera.active_w < self.static_w:
                raise UserError(f"{name}.active_w is below static_w. Give the power of the whole device.")

    @property
    def cameras(self) -> dict[str, CameraPower]:
        return {name: getattr(self, name) for name in CAMERAS if getattr(self, name) is not None}

    def energy_j(
        self, duration_s: float, uses_sensor: bool, frames: Mapping[str, int], wake_ups: Mapping[str, int]
    ) -> dict[str, float]:
        """The energy of each part: static, ultrasonic, and each camera's frames and wake-ups."""
        parts = {
            "static": self.static_w * duration_s,
            "ultrasonic": self.ultrasonic_w * duration_s * uses_sensor,
        }
        for name, camera in self.cameras.items():
            frame_j = (camera.active_w - self.static_w) / camera.fps
            parts[name] = frames.get(name, 0) * frame_j + wake_ups.get(name, 0) * camera.wake_j
        return parts


def read_power(path: Path) -> Power:
    """Reads a JSON object with the fields of `Power`, and an optional `note`."""
    try:
        content = files.read_json(path, 1 << 20)
    except UserError as error:
        if path.exists():
            raise
        raise UserError(
            f"{error} Pass your measured powers with --power; `jdepth trigger example` writes a sample."
        ) from None
    try:
        fields = _fields(Power, content, "The file")
        for name in CAMERAS:
            if fields.get(name) is not None:
                fields[name] = CameraPower(**_fields(CameraPower, fields[name], name))
        return Power(**fields)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None


def _fields(kind: Any, content: Any, name: str) -> dict[str, Any]:
    known = [field.name for field in dataclasses.fields(kind)]
    if not isinstance(content, dict):
        raise UserError(f"{name} must be an object with the keys {', '.join(known)}.")
    given = {key.strip().lower(): value for key, value in content.items() if key != "note"}
    for key in given:
        if key not in known:
            raise UserError(f"{name} has the unknown key {key[:40]!r}. The keys are {', '.join(known)}.")
    for field in dataclasses.fields(kind):
        if field.default is dataclasses.MISSING and field.name not in given:
            raise UserError(f"{name} lacks {field.name}. Add it.")
    return given
