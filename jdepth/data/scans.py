"""Reading one LiDAR scan: raw floats, PCD, PLY, NumPy or a ROS PointCloud2 message."""

import io
import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from jdepth.data import arrays
from jdepth.errors import UserError

SUFFIXES = (".bin", ".npy", ".pcd", ".ply")
BIN_FORMATS = {"kitti": 4, "nuscenes": 5, "xyz": 3}  # Floats a point.
MAX_BYTES = 256 << 20
MAX_POINTS = 5_000_000
_BIN_HELP = "Give --lidar-format: kitti (x, y, z, intensity), nuscenes (those and the ring) or xyz."
_ONE_SCAN = "Give one scan for each frame, not a map."
_MAX_PCD_HEADER_LINES = 100
_MAX_PLY_HEADER_BYTES = 1 << 16
_ROS_FLOATS = {7: "f4", 8: "f8"}


def stem(path: Path) -> str:
    return path.stem[:-4] if path.stem.lower().endswith(".pcd") else path.stem


def read(path: Path, bin_format: str | None = None) -> np.ndarray:
    """[N, 3] metres in the LiDAR's own axes. Points without a return may be NaN."""
    suffix = path.suffix.lower()
    if suffix == ".bin":
        return read_bin(path, bin_format or _named_format(path))[:, :3]
    _check_size(path)
    try:
        with np.errstate(all="ignore"):  # What float32 cannot hold becomes a point without a return.
            return {".npy": _npy, ".pcd": _pcd, ".ply": _ply}[suffix](path).astype(np.float32)
    except (ValueError, KeyError, IndexError, TypeError, EOFError, OverflowError) as error:
        raise UserError(
            f"Cannot read x, y and z from the scan {path} ({str(error)[:120]}). Replace or remove it."
        ) from None


def read_bin(path: Path, bin_format: str) -> np.ndarray:
    """[N, floats a point]. The length can fit a wrong format too, so the values are checked as well."""
    floats, size = BIN_FORMATS[bin_format], path.stat().st_size
    _check_count(size // (4 * floats), path)
    if size % (4 * floats) == 0:
        scan = np.fromfile(path, "<f4").reshape(-1, floats)
        # Under a wrong format, the columns of intensity and ring fill with coordinates. A stride
        # of 1 modulo 60 meets every column of 3, 4 or 5 floats.
        extra = scan[:: 1 + len(scan) // 2000 // 60 * 60, 3:]
        with np.errstate(invalid="ignore"):
            if not ((extra < 0).sum() > 0.01 * len(extra) or (extra[:, 1:] % 1 > 0).any()):
                return scan
    raise UserError(
        f"{path} is cut short, or is not a {bin_format} scan of {floats} floats a point. {_BIN_HELP}"
    )


def from_message(message: Any, subject: str) -> np.ndarray:
    """A sensor_msgs/PointCloud2 as [N, 3] metres."""
    fields, order = {field.name.lower(): field for field in message.fields}, "<>"[bool(message.is_bigendian)]
    if not message.width * message.height:
        return np.empty((0, 3), np.float32)
    _check_count(message.width * message.height, subject)
    try:
        shape, steps = (message.height, message.width), (message.row_step, message.point_step)
        columns = [
            np.ndarray(shape, order + _ROS_FLOATS[field.datatype], message.data, field.offset, steps).ravel()
            for field in map(fields.__getitem__, "xyz")
        ]
    except (KeyError, TypeError, ValueError):
        raise UserError(
            f"{subject} is cut short, or lacks x, y and z as floats. Choose another topic."
        ) from None
    return np.column_stack(columns).astype(np.float32)


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"{path} is larger than {MAX_BYTES >> 20} MB. {_ONE_SCAN}")


def _check_count(points: int, subject: object) -> None:
    if points > MAX_POINTS:
        raise UserError(f"{subject} has more than {MAX_POINTS:,} points. {_ONE_SCAN}")


def _named_format(path: Path) -> str:
    if path.stem.lower().endswith(".pcd"):
        return "nuscenes"
    folder = path.absolute().parent
    if folder.match("velodyne_points/data") or folder.name == "velodyne":
        return "kitti"
    raise UserError(f"{path} does not say how many floats a point has. {_BIN_HELP}")


def _coordinates(records: np.ndarray) -> np.ndarray:
    names = {name.lower(): name for name in records.dtype.names or ()}
    return np.column_stack([records[names[axis]].ravel() for axis in "xyz"])


def _npy(path: Path) -> np.ndarray:
    array = arrays.open_npy(path)
    _check_count(array.size if array.dtype.names else math.prod(array.shape[:-1]), path)
    if array.dtype.names:
        return _coordinates(array)
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= 16 or array.dtype.kind != "f":
        raise ValueError(f"it holds {array.dtype} {array.shape}, not floats with a row for each point")
    return array.reshape(-1, array.shape[-1])[:, :3]


def _ply(path: Path) -> np.ndarray:
    import plyfile

    with path.open("rb") as file:  # plyfile would allocate whatever the header states.
        header, end, _ = file.read(_MAX_PLY_HEADER_BYTES).partition(b"end_header")
    if not end:
        raise ValueError("it has no PLY header")
    _check_count(sum(map(int, re.findall(rb"element\s+\S+\s+(\d+)", header))), path)
    try:
        return _coordinates(plyfile.PlyData.read(path)["vertex"].data)
    except plyfile.PlyParseError as error:
        raise ValueError(error) from None


def _pcd(path: Path) -> np.ndarray:
    header: dict[str, list[str]] = {}
    with path.open("rb") as file:
        for _ in range(_MAX_PCD_HEADER_LINES):
            key, *values = file.readline(4096).decode("utf-8-sig", "replace").lower().split() or [""]
            header[key] = values
            if key == "data":
                break
        body = file.read()
    names, points = header["fields"], int(header["points"][0])
    counts = [int(count) for count in header.get("count", "1" * len(names))]
    axes = [names.index(axis) for axis in "xyz"]
    _check_count(max(points, body.count(b"\n") - 1 if header["data"] == ["ascii"] else 0), path)
    if any(counts[axis] != 1 for axis in axes):
        raise ValueError("each must be a single number")
    if not points:
        return np.empty((0, 3))
    if points < 0 or not body.strip():
        raise ValueError(f"it has none of {points} points")
    if header["data"] == ["ascii"]:
        xyz = np.loadtxt(io.BytesIO(body), usecols=[sum(counts[:axis]) for axis in axes], ndmin=2)
        if len(xyz) != points:
            raise ValueError(f"it has {len(xyz)} of {points} points")
        return xyz
    if header["data"] != ["binary"]:
        raise UserError(f"{path} is compressed. Convert it with `pcl_convert_pcd_ascii_binary IN OUT 1`.")
    kinds = zip(header["type"], header["size"], counts, strict=True)
    layout = np.dtype([(f"f{n}", f"<{kind}{size}", (count,)) for n, (kind, size, count) in enumerate(kinds)])
    records = np.frombuffer(body, layout, points)
    return np.column_stack([records[f"f{axis}"] for axis in axes])
