"""When to run which camera. Replay and the live sensor drive this same object."""

import collections
import math
from dataclasses import dataclass
from typing import NamedTuple

from jdepth.errors import UserError

CAMERAS = ("rgb", "infrared")
# Each policy, and the cameras that it needs.
POLICIES = {
    "ultrasonic": (),
    "rgb": ("rgb",),
    "infrared": ("infrared",),
    "triggered-rgb": ("rgb",),
    "triggered-infrared": ("infrared",),
    "triggered-auto": CAMERAS,
}
_TIME_TOLERANCE_S = 1e-6  # Time stamps are decimals: 2.3 − 1.3 must count as a whole second.


@dataclass(frozen=True)
class Settings:
    """The trigger's thresholds. Brightness is from 0 to 255, or in any unit that the two limits share."""

    trigger_m: float = 3.0
    release_margin_m: float = 0.3
    hold_s: float = 1.0
    median_of: int = 3
    keep_alive_s: float = 0.0  # Look this often though nothing is in range; 0 for never.
    silence_s: float = 0.6
    dark_below: float = 40.0
    light_margin: float = 10.0
    camera_fps: float | None = None  # None for the rate at which the camera's power was measured.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            positive = name in ("trigger_m", "median_of", "silence_s", "camera_fps")
            if value is not None and not (0 <= value <= 1e6 and (value > 0 or not positive)):
                least = "above 0" if positive else "0 or more"
                raise UserError(
                    f"The setting {name} is {value:g}, but must be {least} and at most a million."
                )


class Decision(NamedTuple):
    """What holds from `time_s` until the next decision."""

    time_s: float
    camera: str | None  # "rgb", "infrared", or None for off
    reason: str  # "obstacle", "clear", "keep-alive", "silent" or "always"
    range_m: float | None  # The filtered range; infinite without an echo, None without a sensor.


class Policy:
    """Turns a stream of ranges into decisions. It keeps state, so use a new one for each walk."""

    def __init__(self, name: str = "triggered-rgb", settings: Settings | None = None) -> None:
        if name not in POLICIES:
            raise UserError(f"There is no policy {name!r}. Choose from {', '.join(POLICIES)}.")
        self.name, self.settings = name, settings or Settings()
        self.uses_sensor = name not in CAMERAS
        self._release_m = round(self.settings.trigger_m + self.settings.release_margin_m, 9)
        self._recent: collections.deque[float] = collections.deque(maxlen=self.settings.median_of)
        self._started = self._silent = self._near = False
        self._dark = True  # Until the brightness is known: infrared also works by day.
        self._heard_s = self._looked_s = 0.0
        self._clear_since_s: float | None = None

    def feed(
        self, time_s: float, range_m: float | None = None, brightness: float | None = None
    ) -> list[Decision]:
        """Takes a reading, infinite if there was no echo; or, without one, notes that time has passed.

        Returns:
            The decisions that fell due: one for the start, one for a silence, and one for the reading.
        """
        decisions = []
        if range_m is not None and math.isnan(range_m):
            range_m = None
        if not self._started:
            self._started, self._heard_s, self._looked_s = True, time_s, time_s
            if range_m is None or not self.uses_sensor:
                decisions.append(self._decide(time_s, "clear" if self.uses_sensor else "always", None))
        if not self.uses_sensor:
            return decisions
        deadline_s = self._heard_s + self.settings.silence_s
        if not self._silent and time_s > deadline_s + _TIME_TOLERANCE_S:
            # Knowing nothing is treated as an obstacle, which a clear view must then outlast.
            self._silent, self._near, self._clear_since_s = True, True, None
            self._recent.clear()
            decisions.append(self._decide(deadline_s, "silent", None))
        was_dark = self._dark
        if brightness is not None and not math.isnan(brightness):
            self._dark = brightness < self.settings.dark_below + self._dark * self.settings.light_margin
        if range_m is not None:
            decisions.append(self._read(time_s, range_m))
        elif self._silent and self._dark != was_dark:
            decisions.append(self._decide(time_s, "silent", None))
        return decisions

    def _read(self, time_s: float, range_m: float) -> Decision:
        settings = self.settings
        self._heard_s, self._silent = time_s, False
        self._recent.append(range_m)
        filtered = sorted(self._recent)[(len(self._recent) - 1) // 2]  # The low median.
        if filtered < settings.trigger_m:
            self._near = True
        if filtered <= self._release_m:
            self._clear_since_s = None
        elif self._clear_since_s is None:
            self._clear_since_s = time_s
        if self._clear_since_s is not None and self._has_passed(settings.hold_s, self._clear_since_s, time_s):
            self._near = False
        if self._near:
            return self._decide(time_s, "obstacle", filtered)
        due = settings.keep_alive_s and self._has_passed(settings.keep_alive_s, self._looked_s, time_s)
        return self._decide(time_s, "keep-alive" if due and POLICIES[self.name] else "clear", filtered)

    def _decide(self, time_s: float, reason: str, range_m: float | None) -> Decision:
        cameras = POLICIES[self.name]
        if reason == "clear" or not cameras:
            return Decision(time_s, None, reason, range_m)
        self._looked_s = time_s
        return Decision(time_s, cameras[-1] if self._dark else cameras[0], reason, range_m)

    @staticmethod
    def _has_passed(duration_s: float, since_s: float, now_s: float) -> bool:
        return now_s - since_s >= duration_s - _TIME_TOLERANCE_S


def relevant_settings(name: str) -> list[str]:
    """The fields of `Settings` that change what a policy does."""
    if name in CAMERAS:
        return ["camera_fps"]
    keys = ["trigger_m", "release_margin_m", "hold_s", "median_of", "silence_s"]
    keys += ["keep_alive_s", "camera_fps"] if POLICIES[name] else []
    return keys + (["dark_below", "light_margin"] if len(POLICIES[name]) > 1 else [])
