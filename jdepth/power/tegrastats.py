"""A Jetson's power through NVIDIA's `tegrastats`, where sysfs does not give it."""

import re
import shutil
import subprocess
import threading
import time

from jdepth.power import rails
from jdepth.power.sensor import Sensor, Unreadable

_INTERVAL_MS = 100
_PATIENCE_S = 3.0
_STALE_S = 1.0
# A name and then now/average[/peak], with or without mW. Every other field has another unit, or no slash.
_RAIL = re.compile(
    r"(?<!\S)(?!RAM|SWAP)([A-Z][A-Z0-9_]*) (\d{1,6})(?:mW|(?:mW)?(?:/\d+(?:mW)?){1,2})(?!\S)", re.A
)


def parse(line: str) -> dict[str, float]:
    """Each rail's watts now. The printed averages are not used: Thor's first is half the truth."""
    return {name: int(milliwatts) / 1000 for name, milliwatts in _RAIL.findall(line)}


def open_tegrastats() -> Sensor | None:
    if not (program := shutil.which("tegrastats")):
        return None
    stream = _Stream(program)
    try:
        names = rails.of_board(stream.latest(), "tegrastats")
    except Unreadable:
        stream.close()
        raise

    def read() -> float:
        watts = stream.latest()
        if missing := [name for name in names if name not in watts]:
            raise Unreadable(f"tegrastats no longer shows {missing[0]}.")
        return sum(watts[name] for name in names)

    return Sensor(f"tegrastats, {' + '.join(names)}", "board", read, close=stream.close)


class _Stream:
    def __init__(self, program: str) -> None:
        try:
            self._process = subprocess.Popen(
                [program, "--interval", str(_INTERVAL_MS)],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                errors="replace",
            )
        except OSError as error:
            raise Unreadable(f"Cannot start {program}: {error.strerror}.") from None
        self._last: tuple[float, str] | None = None
        self._heard = threading.Event()
        threading.Thread(target=self._listen, name="tegrastats", daemon=True).start()
        self._heard.wait(_PATIENCE_S)

    def latest(self) -> dict[str, float]:
        last = self._last
        if last is None or time.monotonic() - last[0] > _STALE_S:
            raise Unreadable("tegrastats is silent.")
        return parse(last[1])

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                if "RAM" in line:  # It can print warnings too.
                    self._last = time.monotonic(), line
                    self._heard.set()
        self._last = None
        self._heard.set()
