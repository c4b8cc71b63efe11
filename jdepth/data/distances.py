"""A few distances that someone has measured, as a table."""

import collections
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jdepth.data.recording import Frame, Recording
from jdepth.data.stills import Stills
from jdepth.detection.tables import Table
from jdepth.errors import UserError
from jdepth.geometry import lidar
from jdepth.types import Camera

MAX_BYTES = 1 << 20
_LIKELY_M = (0.01, 1000)
_HEADINGS = {
    "frame": ("frame", "image", "file", "filename", "name"),
    "x": ("x", "xpx", "column", "u"),
    "y": ("y", "ypx", "row", "v"),
    "distance": ("distance", "distancem", "range", "rangem"),
    "depth": ("depth", "depthm", "z", "zm"),
}


class Distances:
    """Points on the upright input's own pixels, as a viewer shows them."""

    def __init__(self, path: Path, recording: Recording) -> None:
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is larger than {MAX_BYTES:,} bytes. Give many points as --sparse-depth.")
        self._table = table = Table(path)
        found = table.find(_HEADINGS)
        needed = {"x", "y"} | ({"frame"} if len(recording) > 1 else set())
        if not (len(table) and needed <= found.keys() and ("distance" in found) != ("depth" in found)):
            raise UserError(
                f"{path} needs the header `frame,x,y,distance_m`, and a row for each point. For metres "
                "along the optical axis, write depth_m in place of distance_m."
            )
        self._along_ray = "distance" in found
        columns = table.read(found, text=["frame"])
        metres = columns["distance" if self._along_ray else "depth"]
        for row in np.flatnonzero(~((metres >= _LIKELY_M[0]) & (metres <= _LIKELY_M[1]))).tolist():
            raise table.error(row, f"{metres[row]:g} is not a likely distance. Give it in metres.")
        self._points = np.column_stack([columns["x"], columns["y"], metres])
        words = columns.get("frame")
        names = [words.names[code] for code in words.codes] if words else [""] * len(table)
        self._rows: dict[int, list[int]] = collections.defaultdict(list)
        for row, index in enumerate(self._frame_indices(names, recording)):
            self._rows[index].append(row)

    @property
    def indices(self) -> list[int]:
        return sorted(self._rows)

    def points(self, frame: Frame, camera: Camera) -> np.ndarray:
        """[N, 3] column, row and z-depth in `frame.image`, whose camera is `camera`."""
        (height, width), placed = frame.input_hw, []
        for row in self._rows[frame.index]:
            point = lidar.inside(self._points[row : row + 1], height, width)
            if not len(point := frame.undistortion.points(point) if frame.undistortion else point):
                raise self._table.error(
                    row, f"the point is outside the view of {frame.name}, {width}×{height}. Choose another."
                )
            placed.append(point)
        points = np.concatenate(placed)
        if self._along_ray:
            points[:, 2] /= np.linalg.norm(camera.rays(points[:, :2]), axis=1)
        return points

    def _frame_indices(self, names: list[str], recording: Recording) -> Iterator[int]:
        def key(name: str) -> str:
            return name.casefold().replace(",", ".").lstrip("0")  # A spreadsheet makes 7 of 0007.

        known = collections.defaultdict(set)
        for index in range(len(recording)):
            path = recording.files[index] if isinstance(recording, Stills) else Path(str(index))
            for name in (path.name, path.stem):
                known[key(name)].add(index)
        for row, name in enumerate(names):
            matches = known[key(name)] if name else {0} if len(recording) == 1 else set()
            if len(matches) != 1:
                raise self._table.error(
                    row,
                    f"{name[:80]!r} is not one frame of {recording.path}. Give its name or number.",
                )
            yield min(matches)
