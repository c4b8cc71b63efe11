"""Reading where a LiDAR sits relative to the camera."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from jdepth import files
from jdepth.data import calibration_files as parsing
from jdepth.errors import UserError
from jdepth.geometry import rigid

KITTI_FILE, _KITTI_CAMERAS = "calib_velo_to_cam.txt", "calib_cam_to_cam.txt"
_FORMATS = (
    "Give a 4×4 or 3×4 matrix from the LiDAR's axes to the camera's, in metres, or KITTI's calibration."
)
_MATRIX_KEYS = (
    "lidartocamera",
    "lidartocam",
    "lidar2cam",
    "tcamlidar",
    "tcameralidar",
    "transform",
    "matrix",
)
_KITTI_LINE = re.compile(r"^[ \t]*(Tr_velo_to_cam|Tr|R)[ \t]*:[ \t]*[-+\d.]", re.IGNORECASE | re.MULTILINE)
_MAX_OFFSET_M = 20


def read(path: Path, camera_file: Path | None = None, kitti_camera: int = 2, raw: bool = False) -> np.ndarray:
    """4×4, to the camera's x right, y down and z ahead.

    Args:
        camera_file: Stands in for a calib_cam_to_cam.txt beside KITTI's file.
        raw: KITTI's images are the distorted ones.
    """
    text = files.read_text(path, parsing.MAX_BYTES)
    if _KITTI_LINE.search(text):
        transform = _kitti(path, camera_file, kitti_camera, raw)
    elif path.suffix.lower() in (".yaml", ".yml", ".json") and not text.lstrip().startswith("["):
        transform = _from_fields(parsing.yaml_fields(text, path), str(path))
    else:
        rows = parsing.number_rows(text, str(path), _FORMATS)
        if (lengths := [len(row) for row in rows]) not in ([4] * 3, [4] * 4, [12], [16], [1] * 12, [1] * 16):
            raise UserError(f"{path} has {sum(lengths)} numbers in {len(lengths)} rows. {_FORMATS}")
        transform = _from_numbers(parsing.numbers(rows, str(path), "the matrix"), str(path))
    if not rigid.is_rigid(transform):
        cause = (
            "It looks transposed."
            if rigid.is_rigid(transform.T)
            else "Check each number, and leave out the intrinsics."
        )
        raise UserError(f"{path} is not a rotation and a translation. {cause}")
    if (offset := np.linalg.norm(transform[:3, 3])) > _MAX_OFFSET_M:
        raise UserError(
            f"{path} puts the LiDAR {offset:.0f} m from the camera. Give the translation in metres."
        )
    return transform


def _from_numbers(numbers: np.ndarray, origin: str) -> np.ndarray:
    if len(numbers) not in (12, 16):
        raise UserError(f"{origin} has {len(numbers)} numbers, not 12 or 16 with decimal points. {_FORMATS}")
    return np.concatenate([numbers, [0, 0, 0, 1]])[:16].reshape(4, 4)


def _from_fields(fields: dict[str, Any], origin: str) -> np.ndarray:
    fields = {parsing.plain(key): value for key, value in fields.items()}
    if "rotation" in fields and "translation" in fields:
        translation = parsing.numbers(_listed(fields["translation"], "xyz"), origin, "translation", 3)
        rotation = parsing.numbers(_listed(fields["rotation"], "xyzw"), origin, "rotation")
        if len(rotation) == 9:
            return rigid.from_parts(rotation.reshape(3, 3), translation)
        named = _listed(fields["rotation"], "xyzw") is not fields["rotation"]
        if not named or len(rotation) != 4 or abs(np.linalg.norm(rotation) - 1) > 0.02:
            raise UserError(
                f"{origin} needs a rotation of 9 numbers, or a unit quaternion with its parts named, as in "
                "'rotation: {x: 0, y: 0, z: 0, w: 1}'. Tools disagree about their order."
            )
        return rigid.from_quaternion(rotation.tolist(), translation.tolist())
    for key in _MATRIX_KEYS:
        if isinstance(value := fields.get(key), dict) and "data" not in value:
            return _from_fields(value, origin)
        if value is not None:
            return _from_numbers(parsing.numbers(value, origin, key), origin)
    raise UserError(f"{origin} has neither lidar_to_camera, nor rotation and translation. {_FORMATS}")


def _listed(value: Any, names: str) -> Any:
    parts = {key.lower(): part for key, part in value.items()} if isinstance(value, dict) else {}
    return [parts[name] for name in names] if set(names) <= set(parts) else value


def _kitti(path: Path, camera_file: Path | None, camera: int, raw: bool) -> np.ndarray:
    """KITTI's transform ends at camera 0, before rectification. Other lines lead on from there."""
    sources = [source for source in (path.with_name(_KITTI_CAMERAS), camera_file, path) if source]
    entries = {
        key: (values, str(source))
        for source in sources
        if source.is_file()
        for key, values in parsing.kitti_entries(files.read_text(source, parsing.MAX_BYTES)).items()
    }

    def matrix(rows: int, columns: int, *keys: str) -> np.ndarray:
        for key in keys:
            if key.lower() in entries:
                return parsing.numbers(*entries[key.lower()], key, rows * columns).reshape(rows, columns)
        raise UserError(
            f"{path} needs a line {keys[0]}, in it or in a {_KITTI_CAMERAS} beside it. "
            "For a rig of your own, give a plain 4×4 matrix."
        )

    if "r" in entries:
        first = rigid.from_parts(matrix(3, 3, "R"), matrix(3, 1, "T"))
    else:
        first = _from_numbers(matrix(1, 12, "Tr_velo_to_cam", "Tr")[0], str(path))
    if raw:
        return rigid.from_parts(matrix(3, 3, f"R_0{camera}"), matrix(3, 1, f"T_0{camera}")) @ first
    rectifying = np.eye(3) if "tr" in entries else matrix(3, 3, "R_rect_00", "R0_rect")
    projection = matrix(3, 4, f"P_rect_0{camera}", f"P{camera}")
    offset = np.linalg.lstsq(projection[:, :3], projection[:, 3], rcond=None)[0]
    return rigid.from_parts(rectifying, offset) @ first
