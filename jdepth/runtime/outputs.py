"""A recording's depth as files."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from jdepth.data import images
from jdepth.data.recording import Frame
from jdepth.geometry import point_cloud
from jdepth.onboard import pixels
from jdepth.onboard.outputs import VIDEO
from jdepth.runtime.output_folder import SUFFIXES
from jdepth.types import Camera

FORMATS = (*SUFFIXES, "video")


class Writer:
    """Several threads may write at once. A video is finished when the `with` block ends."""

    def __init__(self, folder: Path, formats: tuple[str, ...], max_depth_m: float) -> None:
        self._folder, self._formats, self._max_depth_m, self._video = folder, formats, max_depth_m, None
        if "video" in formats:
            from jdepth.runtime.video_output import VideoOutput  # FFmpeg is slow to load.

            self._video = VideoOutput(folder / VIDEO)

    def __enter__(self) -> "Writer":
        return self

    def __exit__(self, *_: object) -> None:
        if self._video:
            self._video.close()

    def write(self, frame: Frame, depth: np.ndarray, camera: Camera, limit_m: float) -> None:
        """`depth` and `camera` are those of `frame.image`; `limit_m` is the model's range with them."""
        restored = frame.at_input_pixels(depth)
        if self._video or "preview" in self._formats:
            colours = pixels.colourise(restored, self._max_depth_m)
        if self._video:
            self._video.add(frame.index, colours, frame.time_s)
        for name in SUFFIXES.keys() & self._formats:
            with (self._folder / (frame.name + SUFFIXES[name])).open("xb") as file:
                if name == "npy":
                    _write_npy(file, np.ascontiguousarray(restored, np.float32))
                elif name == "png16":
                    codes = pixels.to_png16(restored, pixels.png_scale(self._max_depth_m))
                    file.write(images.encode(codes, "PNG", compress_level=1))
                elif name == "preview":
                    file.write(images.encode(colours, "JPEG", quality=90))
                else:
                    keep = point_cloud.trusted(depth, camera, limit_m)
                    point_cloud.write_ply(file, point_cloud.unproject(depth, camera, keep), frame.image[keep])

    def describe(self) -> dict[str, Any]:
        """For the manifest: what the numbers in each kind of file mean."""
        meanings = pixels.meanings(self._max_depth_m)
        meanings["ply"] = {"unit": "metre", "axes": "x right, y down, z ahead"}
        return {
            name: ({"suffix": SUFFIXES[name]} if name in SUFFIXES else {"file": VIDEO}) | meanings[name]
            for name in self._formats
        }


def _write_npy(file: BinaryIO, array: np.ndarray) -> None:
    """`np.save` would report a full disk as a bare count of bytes."""
    np.lib.format.write_array_header_1_0(file, np.lib.format.header_data_from_array_1_0(array))
    file.write(array.data)
