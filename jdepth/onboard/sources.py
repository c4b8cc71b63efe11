"""Pictures from files or from a camera, through the board's own OpenCV."""

import collections
import contextlib
import itertools
import logging
import re
import threading
import time
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any, Callable, Iterator, List, NamedTuple, Optional

import cv2
import numpy as np

from .errors import RunnerError

PATIENCE_S = 15.0
_LEAST_SHARE = 0.95  # Of a video's stated length. Its sound may run on for a moment.
_IMAGE_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_CSI = (
    "nvarguscamerasrc sensor-id={} ! video/x-raw(memory:NVMM),width=1280,height=720"
    " ! nvvidconv ! video/x-raw,format=BGRx"
)
# If the network is slower than the camera, a queue would make every frame older than the last.
_SINK = " ! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"

log = logging.getLogger(__name__)


class Picture(NamedTuple):
    name: str
    image: np.ndarray  # [H, W, 3] uint8 RGB.
    time_s: Optional[float]


class Source(NamedTuple):
    pictures: Iterator[Picture]
    live: bool = False
    fps: float = 10.0


def open_source(text: str) -> Source:
    """An image, a folder, a video, `csi:N`, `/dev/videoN`, or a GStreamer pipeline."""
    path = Path(text)
    if path.is_dir():
        return Source(_stills(_listed(path)))
    if path.is_file():
        if path.suffix.lower() in _IMAGE_SUFFIXES:
            return Source(_stills([path]))
        capture = cv2.VideoCapture(str(path.resolve()))
        return _stream(capture, text, "video", "Name an image, or a video that this OpenCV can decode.")
    if re.fullmatch(r"/dev/(video\d+|v4l/.+)", text):
        capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_V4L2)
        capture.set(cv2.CAP_PROP_BUFFERSIZE, 1)
        return _stream(capture, text, "camera", "Check the cable, and that you are in the group `video`.")
    csi = re.fullmatch(r"csi:(?://)?(\d+)", text)
    # A pipeline is usually pasted from a command line, whose program and quotes are no part of it.
    pasted = re.sub(r"^\s*gst-launch-1\.0(\s+-\w+)*\s+|'|\\\n", "", text)
    pipeline = _CSI.format(csi.group(1)) if csi else pasted
    if "!" not in pipeline:
        raise RunnerError(
            f"{text} does not exist. Name an image, a folder, a video, csi:0, /dev/video0 or a "
            "GStreamer pipeline."
        )
    if not has_gstreamer():
        raise RunnerError(
            f"This OpenCV, {cv2.__file__}, was built without GStreamer, as all of pip's are. "
            "Run `pip3 uninstall opencv-python opencv-python-headless` to get JetPack's own back."
        )
    remedy, whole = "Try the pipeline with gst-launch-1.0.", pipeline + _SINK * ("appsink" not in pipeline)
    capture = _Patience(f"{pipeline} does not start. {remedy}").call(
        cv2.VideoCapture, whole, cv2.CAP_GSTREAMER
    )
    return _stream(capture, pipeline, "camera" if csi else "pipeline", remedy)


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()))


class _Patience:
    """OpenCV can wait for ever, deaf to Ctrl-C, if a pipeline lacks an element or a camera stalls."""

    def __init__(self, complaint: str) -> None:
        self._complaint, self._idle = complaint, threading.Event()
        self._idle.set()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        outcome: Future[Any] = Future()

        def work() -> None:
            try:
                outcome.set_result(function(*arguments))
            except BaseException as error:
                outcome.set_exception(error)
            self._idle.set()

        self._idle.wait()
        self._idle.clear()
        threading.Thread(target=work, daemon=True).start()
        if not wait([outcome], PATIENCE_S).done:
            raise RunnerError(self._complaint)
        return outcome.result()

    def is_idle(self) -> bool:
        return self._idle.wait(1)


def _listed(folder: Path) -> List[Path]:
    def natural(path: Path) -> List[Any]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", path.name)]

    paths = [
        path for path in folder.iterdir() if path.suffix.lower() in _IMAGE_SUFFIXES and path.name[0] != "."
    ]
    if not paths:
        raise RunnerError(f"{folder} holds no images. Name the folder that has the frames.")
    stem, count = collections.Counter(path.stem for path in paths).most_common(1)[0]
    if count > 1:
        raise RunnerError(
            f"{folder} has {count} images named {stem}, whose depth would share a file. Keep one."
        )
    return sorted(paths, key=natural)


def _stills(paths: List[Path]) -> Iterator[Picture]:
    for path in paths:
        content = path.read_bytes()
        # OpenCV fills the rest of a JPEG that has no end marker with grey.
        cut = content.startswith(b"\xff\xd8") and content.rfind(b"\xff\xd9") < content.rfind(b"\xff\xda")
        image = None
        with contextlib.suppress(cv2.error):  # It is empty, or claims more pixels than OpenCV takes.
            image = None if cut else cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
        if image is None:
            raise RunnerError(f"{path} is cut short or not an image. Replace or remove it.")
        yield Picture(path.stem, cv2.cvtColor(image, cv2.COLOR_BGR2RGB), None)


def _stream(capture: Any, name: str, kind: str, remedy: str) -> Source:
    """`kind` is "video", "camera", which never ends, or "pipeline", which may."""
    if not capture.isOpened():
        raise RunnerError(f"Cannot open {name}. {remedy}")
    fps, stated = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
    fps, live = fps if 0 < fps <= 1000 else 30.0, kind != "video"

    def pictures() -> Iterator[Picture]:
        start_s, patience = None, _Patience(f"{name} has stopped giving frames. {remedy}")
        try:
            for index in itertools.count():
                found, image = patience.call(capture.read) if live else capture.read()
                if not found:
                    break
                now_s = time.monotonic() if live else capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                start_s = now_s if start_s is None else start_s
                rgb = _as_rgb(image, capture.get(cv2.CAP_PROP_FRAME_HEIGHT), name)
                yield Picture(f"{index:06d}", rgb, now_s - start_s)
        finally:
            if patience.is_idle():
                capture.release()  # A CSI camera that is left open needs its daemon restarted.
        if not index:
            raise RunnerError(f"{name} gave no frames. {remedy}")
        if kind == "camera":
            raise RunnerError(f"{name} stopped after {index} frames, which are kept. {remedy}")
        # A stated count can be an estimate from the duration, so the last frame's time is a witness too.
        if not live and max(index, now_s * fps + 1) < _LEAST_SHARE * stated - 1:
            raise RunnerError(f"{name} is cut short after {index} of {stated:.0f} frames. Copy it again.")
        if live or index < stated - 2:
            log.warning("%s ended after %d frames%s.", name, index, "" if live else f" of {stated:.0f}")

    return Source(pictures(), live, fps)


def _as_rgb(image: np.ndarray, stated_height: float, name: str) -> np.ndarray:
    # OpenCV hands on NV12 and I420 as a grey picture with the colour planes below it.
    if (
        image.dtype != np.uint8
        or image.shape[2:] == (2,)
        or (image.ndim == 2 and 0 < stated_height < len(image))
    ):
        raise RunnerError(f"{name} gives frames that are not BGR or grey. Leave out its appsink.")
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB if image.ndim == 2 else cv2.COLOR_BGR2RGB)
