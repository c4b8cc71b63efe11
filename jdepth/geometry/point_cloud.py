"""From a depth map to coloured points."""

import math
from typing import BinaryIO

import numpy as np

from jdepth.types import Camera

# A network blurs each edge into a ramp that runs along the line of sight. Level ground is seen this
# obliquely only from 19 camera heights away.
_MAX_SLANT_DEGREES = 87
RANGE_LIMIT = 0.98  # Of the model's range. Sky and everything too far to measure pile up there.


def trusted(depth: np.ndarray, camera: Camera, max_depth_m: float) -> np.ndarray:
    """[H, W] bool: pixels with a depth short of the range limit, and not on a jump between two surfaces."""
    keep = (depth > 0) & (depth < RANGE_LIMIT * max_depth_m)
    with np.errstate(divide="ignore", invalid="ignore"):
        log_depth = np.log(depth)
        steepest = math.tan(math.radians(_MAX_SLANT_DEGREES))
        down = np.abs(np.diff(log_depth, axis=0)) * camera.fy <= steepest
        across = np.abs(np.diff(log_depth, axis=1)) * camera.fx <= steepest
    keep[:-1] &= down
    keep[1:] &= down
    keep[:, :-1] &= across
    keep[:, 1:] &= across
    return keep


def unproject(depth: np.ndarray, camera: Camera, keep: np.ndarray) -> np.ndarray:
    """[N, 3] metres for the kept pixels, row by row: x right, y down, z ahead."""
    rows, columns = np.nonzero(keep)
    z = depth[rows, columns]
    return np.column_stack([(columns - camera.cx) / camera.fx * z, (rows - camera.cy) / camera.fy * z, z])


def write_ply(file: BinaryIO, points: np.ndarray, colours: np.ndarray) -> None:
    """Binary PLY from [N, 3] metres and [N, 3] uint8 RGB."""
    import plyfile

    fields = [(axis, "<f4") for axis in "xyz"] + [(channel, "u1") for channel in ("red", "green", "blue")]
    vertices = np.rec.fromarrays([*points.T, *colours.T], dtype=fields)
    comments = ["metres; x right, y down, z ahead"]
    plyfile.PlyData(
        [plyfile.PlyElement.describe(vertices, "vertex")], byte_order="<", comments=comments
    ).write(file)
