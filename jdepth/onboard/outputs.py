"""The folder that the runner fills."""

import json
import shutil
from pathlib import Path
from typing import Any, Dict, List, Sequence

import cv2
import numpy as np

from . import pixels
from .errors import RunnerError
from .sources import Picture, Source

SUFFIXES = {"npy": ".npy", "png16": ".png", "preview": ".preview.jpg"}
FORMATS = (*SUFFIXES, "video")
VIDEO, _MANIFEST, _FRAMES = "depth.mp4", "prediction.json", "frames.jsonl"
_SPARE_BYTES = 100 << 20  # A board whose disk is full does not boot to its desktop.


def check_empty(folder: Path) -> None:
    if folder.exists() and (
        not folder.is_dir() or any(path.name != "lost+found" for path in folder.glob("[!.]*"))
    ):
        raise _not_empty(folder)


def _not_empty(folder: Path) -> RunnerError:
    return RunnerError(f"{folder} is not empty. Give --out a new or empty folder.")


class Outputs:
    """Each frame's files appear as it is done, so that a camera's can be read while it runs."""

    def __init__(
        self, folder: Path, formats: Sequence[str], source: Source, max_depth_m: float, about: Dict[str, Any]
    ) -> None:
        self._folder, self._formats, self._source, self._max_depth_m = folder, formats, source, max_depth_m
        # An MP4 file that was never closed does not play, and a camera's run can end with a flat battery.
        self._video_path = folder / ("depth.mkv" if source.live else VIDEO)
        self._partial = folder / ".jdepth-partial"
        self._removable: List[Path] = [self._partial, self._video_path, folder / _FRAMES, folder / _MANIFEST]
        self._video: Any = None
        self._video_frames, self._video_size = 0, (0, 0)
        self.count = 0
        places = {
            name: {"suffix": SUFFIXES[name]} if name in SUFFIXES else {"file": self._video_path.name}
            for name in formats
        }
        self._manifest = {
            "format": "jdepth-runner-prediction",
            "format_version": 1,
            **about,
            "depth": "metric z-depth: distance along the optical axis",
            "max_depth_m": max_depth_m,
            "outputs": {name: {**places[name], **pixels.meanings(max_depth_m)[name]} for name in formats},
            "frames": _FRAMES,
        }
        check_empty(folder)
        self._created = not folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        try:  # Of two runs that both found the folder empty, only one can make this file.
            self._frames = (folder / _FRAMES).open("xb", buffering=0)
        except FileExistsError:
            raise _not_empty(folder) from None

    def add(self, picture: Picture, depth: np.ndarray) -> None:
        if shutil.disk_usage(str(self._folder)).free < _SPARE_BYTES:
            raise RunnerError(
                f"The disk of {self._folder} is nearly full. Use --format png16, or another disk."
            )
        if not self.count:
            self._describe(complete=False)
        if "preview" in self._formats or "video" in self._formats:
            colours = cv2.cvtColor(pixels.colourise(depth, self._max_depth_m), cv2.COLOR_RGB2BGR)
        for name in self._formats:
            if name == "video":
                self._film(colours, picture)
                continue
            path = self._folder / (picture.name + SUFFIXES[name])
            if not (self._source.live and self.count):
                self._removable.append(path)
            if name == "npy":
                content = pixels.to_npy(depth)
            else:
                scale = pixels.png_scale(self._max_depth_m)
                image = colours if name == "preview" else pixels.to_png16(depth, scale)
                content = cv2.imencode(path.suffix, image)[1].tobytes()
            self._partial.write_bytes(content)
            self._partial.replace(path)
        self._frames.write(json.dumps({"name": picture.name, "time_s": picture.time_s}).encode() + b"\n")
        self.count += 1

    def finish(self, complete: bool) -> None:
        """What is incomplete is removed, unless it came from a camera and so cannot be made again."""
        self._frames.close()
        if self._video is not None:
            self._video.release()
        if complete and self.count:
            self._describe(complete)
            return
        for path in [self._partial] if self._source.live and self.count else self._removable:
            if path.exists():
                path.unlink()
        if self._created and not any(self._folder.iterdir()):
            self._folder.rmdir()

    def _describe(self, complete: bool) -> None:
        self._partial.write_text(json.dumps({**self._manifest, "complete": complete}, indent=2) + "\n")
        self._partial.replace(self._folder / _MANIFEST)

    def _film(self, colours: np.ndarray, picture: Picture) -> None:
        if self._video is None:
            self._video_size = tuple(side + side % 2 for side in colours.shape[1::-1])
            codec = cv2.VideoWriter_fourcc(*"mp4v")  # type: ignore[attr-defined]
            path = str(self._video_path.resolve())  # FFmpeg would take the `12:` of `12:30/` for a protocol.
            self._video = cv2.VideoWriter(path, codec, self._source.fps, self._video_size)
            if not self._video.isOpened():
                raise RunnerError("This OpenCV cannot write MPEG-4 video. Use --format preview.")
        colours = cv2.resize(colours, self._video_size, interpolation=cv2.INTER_NEAREST)
        # Frames that a camera dropped are filled in, so that the video plays in real time.
        due = round((picture.time_s or 0) * self._source.fps) if self._source.live else 0
        for _ in range(max(1, due + 1 - self._video_frames)):
            self._video.write(colours)
            self._video_frames += 1
