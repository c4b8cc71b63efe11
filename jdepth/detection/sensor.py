"""MaxBotix range finders on a serial port: `R`, a fixed number of digits, a carriage return."""

import contextlib
import logging
import math
import queue
import re
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from jdepth.errors import UserError

_POLL_S = 0.02
_RECONNECT_S = 0.25
_BYTES_BEFORE_WARNING = 60
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sensor:
    digits: int
    metres_per_unit: float
    no_target: int  # Readings from here up mean that nothing echoed.
    baud: int = 9600

    @property
    def max_range_m(self) -> float:
        return self.no_target * self.metres_per_unit


SENSORS = {
    "hr": Sensor(4, 0.001, 5000),
    "hr-10m": Sensor(4, 0.001, 9999),
    "xl": Sensor(3, 0.01, 765),
    "xl-10m": Sensor(4, 0.01, 1068),
    "lv": Sensor(3, 0.0254, 254),
}


class Parser:
    """Finds readings in a stream of bytes, however it is cut up and whatever lies between them."""

    def __init__(self, sensor: Sensor) -> None:
        self._sensor = sensor
        # Exactly so many digits: with one lost, 4500 mm would read as 450. USB models add a space.
        self._pattern = re.compile(rb"R(\d{%d}) ?[\r\n]" % sensor.digits)
        self._rest = b""
        self.bytes_since_reading = 0

    def feed(self, data: bytes) -> list[float]:
        """The ranges that `data` completes, in metres; infinite where nothing echoed."""
        buffer, sensor = self._rest + data, self._sensor
        *pieces, rest = self._pattern.split(buffer)
        readings = [int(digits) for digits in pieces[1::2]]
        self._rest = rest[-(sensor.digits + 2) :]
        self.bytes_since_reading = 0 if readings else self.bytes_since_reading + len(data)
        return [
            math.inf if value >= sensor.no_target else round(value * sensor.metres_per_unit, 9)
            for value in readings
            if value
        ]


@contextlib.contextmanager
def listen(
    port: str, sensor: Sensor, wait_for_port: bool = False
) -> Iterator["queue.Queue[tuple[float, float]]"]:
    """Yields a queue of (`time.monotonic()`, metres). A thread fills it, and reopens a lost port.

    The thread stamps readings as they arrive, so a slow consumer does not make the sensor look silent.
    """
    try:
        import serial
    except ImportError:
        raise UserError("The live sensor needs pyserial. Install it with: pip install pyserial") from None

    def connect() -> Any:
        # Two readers of one port would each get half of the bytes.
        return serial.Serial(port, sensor.baud, timeout=_POLL_S, exclusive=True)

    try:
        connection = connect()
    except (OSError, ValueError) as error:
        if not wait_for_port:
            raise UserError(
                f"Cannot open {port} ({error}). Check its name and your access, or pass --wait-for-port."
            ) from None
        connection = None
    readings: queue.Queue[tuple[float, float]] = queue.Queue()
    stop = threading.Event()

    def read(connection: Any) -> None:
        while not stop.is_set():
            try:
                connection = connection or connect()
                with connection:
                    _pump(connection, Parser(sensor), readings, stop)
            except Exception as error:  # Unplugging raises OSError or termios.error, by driver and moment.
                if connection is not None:
                    _log.warning("Lost %s (%s). Trying to reopen it.", port, error)
                connection = None
                stop.wait(_RECONNECT_S)

    thread = threading.Thread(target=read, args=(connection,), daemon=True)
    thread.start()
    try:
        yield readings
    finally:
        stop.set()
        thread.join(1.0)


def _pump(
    connection: Any, parser: Parser, readings: "queue.Queue[tuple[float, float]]", stop: threading.Event
) -> None:
    warned = False
    while not stop.is_set():
        for range_m in parser.feed(connection.read(connection.in_waiting or 1)):
            readings.put((time.monotonic(), range_m))
        if parser.bytes_since_reading > _BYTES_BEFORE_WARNING and not warned:
            warned = True
            _log.warning(
                "%s sends bytes but no readings. Check --sensor, and that an RS232-style output is inverted.",
                connection.port,
            )
