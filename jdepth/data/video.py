"""A video file as a recording."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from jdepth import files
from jdepth.data import calibration, images
from jdepth.data.recording import Frame, Recording
from jdepth.errors import UserError
from jdepth.geometry.orientation import BY_DEGREES_ANTICLOCKWISE

# FFmpeg picks a reader by content, and its playlist readers would go on to open other files and URLs.
_LOCAL_ONLY = {
    "protocol_whitelist": "file",
    "format_whitelist": "asf,avi,flv,h264,hevc,jpeg_pipe,matroska,mjpeg,mov,mpeg,mpegts,mpegvideo",
}
_UNTIMED_FORMATS = ("h264", "hevc", "jpeg_pipe", "mjpeg")  # Bare streams, for which FFmpeg makes up a rate.
_MIN_SEEK_FRAMES = 16
_EBML, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"
_REMEDY = "Copy it again, or save what is left with `ffmpeg -i FILE repaired.mp4`."


class Video(Recording):
    kind = "video"

    def __init__(self, path: Path, camera_file: Path | None) -> None:
        self.path = path
        lenses = calibration.read_calibration(camera_file) if camera_file else None
        self.optics = calibration.Optics(lenses)
        self.fingerprint = files.digest([files.signature(path), self.optics.intrinsics])
        with self._opened() as (container, stream):
            self._times, ticks, key_ticks = self._frame_times(container, stream)
            # Only these formats have an index that leads to an exact frame.
            seeks = container.format.name.startswith(("mov", "matroska")) and (np.diff(ticks) > 0).all()
            self._ticks, self._keys = ticks, np.flatnonzero(np.isin(ticks, np.array(key_ticks)) & seeks)

    def __len__(self) -> int:
        return len(self._times)

    def _read(self, indices: Sequence[int]) -> Iterator[Frame]:
        index, converter = -1, VideoReformatter()  # One for all frames, since it takes a while to set up.
        with self._opened() as (container, stream):
            stream.codec_context.thread_type = "SLICE"  # Frame threads can let a decoding error pass.
            pictures: Iterator[tuple[int, av.VideoFrame]] = enumerate(container.decode(stream))
            for wanted in indices:
                keys_before = np.searchsorted(self._keys, wanted, "right")
                start = self._keys[keys_before - 1] if keys_before else 0
                if start > index + _MIN_SEEK_FRAMES:
                    container.seek(int(self._ticks[start]), stream=stream)
                    pictures = (
                        (int(np.searchsorted(self._ticks, p.pts or 0)), p) for p in container.decode(stream)
                    )
                for index, picture in pictures:
                    if picture.is_corrupt:
                        raise UserError(f"{self.path} is damaged at frame {index}. {_REMEDY}")
                    if index >= wanted:
                        break
                if index != wanted:
                    raise UserError(
                        f"{self.path} is damaged: frame {wanted} of {len(self)} does not decode. {_REMEDY}"
                    )
                time_s = float(self._times[index])
                yield self._frame(
                    f"{index:06d}",
                    index,
                    self._photo(picture, converter),
                    None if math.isnan(time_s) else time_s,
                )

    def _photo(self, picture: av.VideoFrame, converter: VideoReformatter) -> images.Photo:
        turn = BY_DEGREES_ANTICLOCKWISE[round(picture.rotation / 90) % 4 * 90]
        return images.Photo(turn.apply(converter.reformat(picture, format="rgb24").to_ndarray()), turn)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[tuple[InputContainer, av.VideoStream]]:
        name = f"file:{self.path.absolute()}"
        try:
            with av.open(name, container_options=_LOCAL_ONLY) as container:
                stream = container.streams.best("video")
                if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                    raise UserError(
                        f"{self.path} has no video stream that can be decoded. Convert it to H.264."
                    )
                images.check_size(stream.codec_context.height, stream.codec_context.width, self.path)
                yield container, stream
        except (av.FFmpegError, UnicodeError) as error:  # PyAV before 19 may fail on a tag's text.
            cause = getattr(error, "strerror", error)
            raise UserError(
                f"{self.path} is cut short, damaged or not a video ({cause}). {_REMEDY}"
            ) from None

    def _frame_times(
        self, container: InputContainer, stream: av.VideoStream
    ) -> tuple[np.ndarray, np.ndarray, list[int | None]]:
        """Seconds from the first frame, or NaN; the frames' time stamps; and those of the key frames.

        They are read from the packets, since a header can outlive a cut.
        """
        is_avi = container.format.name == "avi"  # Its only clock is the count of packets, dropped ones too.
        ticks: list[int | None] = []
        key_ticks: list[int | None] = []
        first_key: float | None = None
        stored, end_s, damaged = 0, 0.0, False
        for packet in container.demux():
            if not packet.size:
                continue
            if packet.pts is not None and packet.time_base:
                end_s = max(end_s, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream_index != stream.index:
                continue
            tick = packet.dts if is_avi else packet.pts
            stored = (tick or 0) + 1 if is_avi else stored + 1
            damaged |= packet.is_corrupt
            if first_key is None and packet.is_keyframe:
                first_key = -math.inf if tick is None else tick
            # Frames before the first key frame do not decode, and those trimmed by an edit list are hidden.
            if first_key is not None and (tick is None or tick >= first_key) and not packet.is_discard:
                ticks.append(tick)
                key_ticks += [tick] * packet.is_keyframe

        stated_s = (container.duration or 0) / av.time_base
        slack_s = 0.1 + 2 / float(stream.average_rate or 1)
        ends_early = 0 < end_s < stated_s - slack_s
        # An edit list can leave out stored frames, so there the duration is the better witness.
        too_few = stored < stream.frames and (is_avi or end_s < stated_s - 1e-3)
        if damaged or ends_early or too_few or _matroska_is_cut(self.path):
            raise UserError(f"{self.path} is cut short or damaged after about {len(ticks)} frames. {_REMEDY}")
        if not ticks:
            raise UserError(f"{self.path} holds no frames. Record it again.")
        if None in ticks or container.format.name in _UNTIMED_FORMATS or not stream.time_base:
            return np.full(len(ticks), np.nan), np.zeros(len(ticks)), []
        shown = np.sort(np.array(ticks))
        return (
            (shown - shown[0]) * stream.time_base.numerator / stream.time_base.denominator,
            shown,
            key_ticks,
        )


def _matroska_is_cut(path: Path) -> bool:
    """By the size in its header, which FFmpeg does not check. The duration would miss the last few frames."""
    with path.open("rb") as file:
        head = file.read(256)
    before, found, rest = head.partition(_SEGMENT)
    if not (head.startswith(_EBML) and found and len(rest) >= 8):
        return False
    length = 9 - rest[0].bit_length()
    unknown = (1 << 7 * length) - 1  # As a live recording leaves it.
    size = int.from_bytes(rest[:length], "big") & unknown
    return size != unknown and path.stat().st_size < len(before + found) + length + size
