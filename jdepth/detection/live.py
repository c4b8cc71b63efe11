"""Runs a trigger policy on a real sensor, and calls the user's functions."""

import contextlib
import logging
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from jdepth.detection.policy import POLICIES, Decision, Policy
from jdepth.detection.sensor import SENSORS, Sensor, listen
from jdepth.errors import UserError

_TICK_S = 0.02
_LOG_SILENCE_S = 1.0
_log = logging.getLogger(__name__)


def run_live(
    policy: Policy,
    port: str,
    on_change: Callable[[Decision], object] | None = None,
    *,
    on_frame: Callable[[Decision], object] | None = None,
    brightness: Callable[[], float] | None = None,
    sensor: Sensor = SENSORS["hr"],
    record: Path | None = None,
    duration_s: float = math.inf,
    stop: threading.Event | None = None,
    wait_for_port: bool = False,
) -> None:
    """Feeds the sensor's readings to `policy` until `duration_s` has passed or `stop` is set.

    Times count from the start. The functions are called in this thread, and what they raise ends the run.

    Args:
        on_change: called whenever the camera or the reason changes.
        on_frame: gets the newest decision while a camera is on, up to `camera_fps` (or 50) times a second.
        brightness: asked at each reading; `triggered-auto` needs it.
        record: a new file for the readings, which replays to the same decisions.
        wait_for_port: treat a port that cannot be opened at the start as a silent sensor, not as a mistake.
    """
    settings = policy.settings
    if len(POLICIES[policy.name]) > 1 and brightness is None:
        raise UserError(f"The policy {policy.name} needs the brightness. Pass --brightness MODULE:FUNCTION.")
    if policy.uses_sensor and settings.trigger_m > sensor.max_range_m:
        raise UserError(
            f"This sensor sees {sensor.max_range_m:g} m at most. Lower --trigger-m, or check --sensor."
        )
    period_s = 1 / settings.camera_fps if settings.camera_fps else _TICK_S
    stop = stop or threading.Event()
    with listen(port, sensor, wait_for_port) as readings, _recorder(record, brightness is not None) as write:
        start, next_frame_s = time.monotonic(), 0.0
        run = _Run(policy, on_change, brightness, write)
        try:
            run.feed(0.0)
            while run.now_s < duration_s and not stop.is_set():
                wait_s = next_frame_s - run.now_s if on_frame and run.latest.camera else _TICK_S
                for stamp, range_m in _waiting(readings, min(_TICK_S, max(0.0, wait_s))):
                    run.feed(stamp - start, range_m)
                if readings.empty():
                    run.feed(time.monotonic() - start)
                # A camera that was turned on takes a frame, however soon it was turned off again.
                woken, run.woken = run.woken, None
                if on_frame and (woken or (run.latest.camera and run.now_s >= next_frame_s)):
                    next_frame_s = run.now_s + period_s if woken else max(next_frame_s + period_s, run.now_s)
                    on_frame(woken if woken and not run.latest.camera else run.latest)
        finally:
            write(run.now_s, None, None)


@dataclass
class _Run:
    policy: Policy
    on_change: Callable[[Decision], object] | None
    brightness: Callable[[], float] | None
    write: Callable[..., object]
    now_s: float = 0.0
    logged_s: float = -math.inf
    latest: Decision = Decision(0.0, None, "", None)  # noqa: RUF009
    woken: Decision | None = None

    def feed(self, time_s: float, range_m: float | None = None) -> None:
        # The policy gets exactly what is recorded, so that a replay decides the same.
        self.now_s, light = max(self.now_s, round(time_s, 4)), None
        if range_m is not None or self.now_s - self.logged_s >= _LOG_SILENCE_S:
            light = float(self.brightness()) if self.brightness else None
            self.logged_s = self.now_s
            self.write(self.now_s, range_m, light)
        for decision in self.policy.feed(self.now_s, range_m, light):
            previous, self.latest = self.latest, decision
            if decision.camera and decision.camera != previous.camera:
                self.woken = decision
            if self.on_change and (decision.camera, decision.reason) != (previous.camera, previous.reason):
                self.on_change(decision)


def _waiting(readings: "queue.Queue[tuple[float, float]]", wait_s: float) -> list[tuple[float, float]]:
    try:
        return [readings.get(timeout=wait_s), *(readings.get() for _ in range(readings.qsize()))]
    except queue.Empty:
        return []


@contextlib.contextmanager
def _recorder(path: Path | None, with_brightness: bool) -> Iterator[Callable[..., object]]:
    if path is None:
        yield lambda *_: None
        return
    if path.exists():
        raise UserError(f"{path} exists already. Record to a new file.")
    path.parent.mkdir(parents=True, exist_ok=True)
    columns = 3 if with_brightness else 2
    # A line at a time, so that a flat battery loses nothing that was recorded.
    with path.open("xb", buffering=0) as file:

        def write(*row: object) -> None:
            if file.closed:
                return
            line = ",".join("" if cell is None else str(cell) for cell in row[:columns]).encode() + b"\n"
            start = file.tell()
            try:
                while line:
                    line = line[file.write(line) :]
            except OSError as error:  # Someone relies on the camera, so a full disk must not stop it.
                _log.warning("Recording to %s has stopped: %s. The trigger goes on.", path, error.strerror)
                with contextlib.suppress(OSError), file:
                    file.truncate(start)  # Half of 4.5 would be read as 4.

        write("time_s", "range_m", "brightness")
        yield write
