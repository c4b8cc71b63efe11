"""Depth as a video on the fixed colour scale, with the input's timing."""

import contextlib
import threading
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

_TICK_S = Fraction(1, 90_000)
_UNTIMED_GAP_S = 0.1
_LONGEST_GAP_S = 1.0  # Photos can be days apart.
_BT601 = 6  # What FFmpeg converts to. Without the tag, players take large videos for BT.709.


class VideoOutput:
    """Frames, numbered from 0, may come from several threads and out of order."""

    def __init__(self, path: Path) -> None:
        self._container = av.open(f"file:{path.absolute()}", "w", format="mp4")
        self._stream: Any = None
        self._lock = threading.Lock()
        self._waiting: dict[int, tuple[np.ndarray, float | None]] = {}
        self._next, self._shown_s = 0, 0.0
        self._last_s: float | None = None
        self._gap_ticks = round(_UNTIMED_GAP_S / _TICK_S)

    def add(self, index: int, colours: np.ndarray, time_s: float | None) -> None:
        with self._lock, _plain_errors():
            self._waiting[index] = colours, time_s
            while self._next in self._waiting:
                self._encode(*self._waiting.pop(self._next))
                self._next += 1

    def close(self) -> None:
        with _plain_errors(), self._container:
            if self._stream:
                self._mux(None)

    def _encode(self, colours: np.ndarray, time_s: float | None) -> None:
        if self._stream:
            gap_s = _UNTIMED_GAP_S if time_s is None or self._last_s is None else time_s - self._last_s
            gap_s = min(gap_s, _LONGEST_GAP_S) if gap_s > 2 * _TICK_S else _UNTIMED_GAP_S
            self._shown_s, self._gap_ticks = self._shown_s + gap_s, round(gap_s / _TICK_S)
        else:
            self._start(*colours.shape[:2])
        self._last_s = time_s
        colours = cv2.resize(colours, self._size, interpolation=cv2.INTER_NEAREST)
        frame = av.VideoFrame.from_ndarray(np.asarray(colours, np.uint8), "rgb24")
        frame.pts, frame.time_base = round(self._shown_s / _TICK_S), _TICK_S
        self._mux(frame)

    def _start(self, height: int, width: int) -> None:
        options = {"preset": "veryfast", "crf": "18", "bf": "0"}
        self._stream = stream = self._container.add_stream("libx264", options=options)
        self._size = (width + width % 2, height + height % 2)  # Colour is stored at half size.
        codec = stream.codec_context
        (codec.width, codec.height), codec.pix_fmt, codec.colorspace = self._size, "yuv420p", _BT601
        stream.time_base = codec.time_base = _TICK_S

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._gap_ticks  # Only the last one's counts; the others follow from the times.
            self._container.mux(packet)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    """PyAV's kind of OSError cannot be given the name of the user's folder."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror) from None
