"""Reading the intrinsics that a calibration file states, whichever tool wrote it."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from jdepth import files
from jdepth.errors import UserError

MAX_BYTES = 1 << 20
_MAX_NUMBER = 1e9
_FORMATS = "Give ROS camera_info YAML, OpenCV YAML, KITTI calibration or a 3×3 matrix as text."
_PINHOLE_MODELS = ("plumbbob", "rationalpolynomial", "rational", "radtan", "brownconrady", "pinhole", "none")
_FISHEYE_MODELS = ("equidistant", "fisheye", "equi", "kannalabrandt")

# Keys are compared in lower case, without anything but letters and digits.
_MATRIX_KEYS = ("cameramatrix", "k", "intrinsicmatrix", "mtx")
_KITTI_LINE = re.compile(r"^[ \t]*(P_rect_0\d|K_0\d|P2)[ \t]*:", re.IGNORECASE | re.MULTILINE)
_DISTORTION_LINE = re.compile(r"\s*(d|dist[\w ]*)[:=].*\d", re.IGNORECASE)
_NUMBER = re.compile(r"[-+]?((\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_YAML_KEY = re.compile(r"""(?:^|[{,])[ \t]*["']?([A-Za-z_][\w -]{0,40})["']?:""", re.MULTILINE)


@dataclasses.dataclass(frozen=True)
class Intrinsics:
    """One camera as its calibration states it. `size_hw` is None where that names no image size."""

    label: str
    fx_fy_cx_cy: tuple[float, float, float, float]
    size_hw: tuple[int, int] | None
    distortion: tuple[float, ...] = ()
    fisheye: bool = False


def read(path: Path, kitti_camera: int = 2, rectified: bool = False) -> list[Intrinsics]:
    """The cameras that the images may be from, the likeliest first.

    Args:
        kitti_camera: Which of a KITTI file's four cameras took the images.
        rectified: The images have already been through ROS's rectification.
    """
    text = files.read_text(path, MAX_BYTES)
    if _KITTI_LINE.search(text):
        return _kitti(text, str(path), kitti_camera)
    keys = [plain(key) for key in _YAML_KEY.findall(text)]
    named_yaml = path.suffix.lower() in (".yaml", ".yml", ".json")
    if (keys and named_yaml) or (len(keys) > 1 and not set(keys).isdisjoint(_MATRIX_KEYS)):
        return [from_fields(yaml_fields(text, path), str(path), rectified)]
    return [_bare_matrix(text, str(path))]


def from_fields(fields: dict[str, Any], origin: str, rectified: bool = False) -> Intrinsics:
    """From the top level of a YAML file, or from the fields of a CameraInfo message."""
    fields = {plain(key): value for key, value in fields.items()}

    def first(*keys: str) -> Any:
        return next((fields[key] for key in keys if key in fields), None)

    if (matrix := first(*_MATRIX_KEYS)) is None:
        raise UserError(f"{origin} has no camera_matrix. {_FORMATS}")
    width, height = first("imagewidth", "width"), first("imageheight", "height")
    size = first("imagesize", "resolution") if width is None and height is None else [width, height]
    size_hw = None if size is None else _size(numbers(size, origin, "the image width and height", 2), origin)

    if rectified:
        projection = first("projectionmatrix", "p")
        values = np.zeros(12) if projection is None else numbers(projection, origin, "projection_matrix", 12)
        matrix = values.reshape(3, 4)[:, :3].ravel().tolist() if values.any() else matrix
    pinhole = _pinhole(numbers(matrix, origin, "camera_matrix", 9), origin)
    if rectified:
        return Intrinsics("rectified", pinhole, size_hw)

    named = [key for key in fields if re.match(r"dist(?!ance|.*(model|type))", key)]
    listed = first("distortioncoefficients", "d", *named)
    coefficients = np.zeros(0) if listed is None else numbers(listed, origin, "the distortion coefficients")
    model = first("distortionmodel", "distortiontype", "cameramodel", "model") or ""
    if first("fisheyemodel") in ("1", "true", "True"):  # As OpenCV's calibration tutorial writes it.
        model = "fisheye"
    model = model if isinstance(model, str) else "?"
    return Intrinsics("", pinhole, size_hw, *_distortion(coefficients, model, origin))


def plain(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "", word.lower())


def yaml_fields(text: str, path: Path) -> dict[str, Any]:
    text = re.sub(r"^%YAML.*", "", text, flags=re.MULTILINE).expandtabs(2)  # OpenCV's directive is not YAML.
    try:
        # BaseLoader builds only strings, lists and dicts. `ros2 topic echo` writes many documents.
        fields = next(filter(None, yaml.load_all(text, yaml.BaseLoader)), None)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{path}, line {mark.line + 1}," if mark else path
        raise UserError(
            f"{where} is not valid YAML ({getattr(error, 'problem', 'unreadable')}). {_FORMATS}"
        ) from None
    return fields if isinstance(fields, dict) else {}


def numbers(value: Any, origin: str, name: str, count: int | None = None) -> np.ndarray:
    value = value.get("data") if isinstance(value, dict) else value
    try:
        rows = (
            [row if isinstance(row, list) else [row] for row in value[:17]]
            if isinstance(value, list)
            else None
        )
        found = np.asarray_chkfinite([float(item) for row in rows for item in row], np.float64)  # type: ignore[union-attr]
    except (TypeError, ValueError):
        found = None
    if found is None or count not in (None, len(found)):
        raise UserError(
            f"{origin} needs {count or 'a list of'} finite numbers for {name}, with decimal points."
        )
    if (np.abs(found) > _MAX_NUMBER).any():
        raise UserError(f"{origin} has implausible numbers for {name}. Calibrate again.")
    return found


def _size(width_height: np.ndarray, origin: str) -> tuple[int, int]:
    width, height = (round(value) for value in width_height.tolist())
    if min(width, height) < 2:
        raise UserError(
            f"{origin} gives an image size of {width}×{height}. State the size that was calibrated."
        )
    return height, width


def _pinhole(values: np.ndarray, origin: str) -> tuple[float, float, float, float]:
    (fx, skew, cx), (zero, fy, cy), bottom = values.reshape(3, 3).tolist()
    if min(fx, fy) > 0 and abs(skew) < 0.01 * fx and np.allclose([zero, *bottom], [0, 0, 0, 1], atol=1e-6):
        return fx, fy, cx, cy
    remedy = (
        "It looks transposed."
        if cx == cy == 0 and bottom[0]
        else "Check its order; fx and fy must be positive."
    )
    raise UserError(f"{origin} is not a camera matrix with rows 'fx 0 cx', '0 fy cy' and '0 0 1'. {remedy}")


def _distortion(coefficients: np.ndarray, model: str, origin: str) -> tuple[tuple[float, ...], bool]:
    count, name = len(coefficients), plain(model)
    if name in _FISHEYE_MODELS:
        if count < 4 or coefficients[4:].any():
            raise UserError(f"{origin} has {count} distortion coefficients, but a fisheye has k1 to k4.")
        return tuple(coefficients[:4].tolist()), True
    if model and name not in _PINHOLE_MODELS:
        raise UserError(
            f"{origin} uses the lens model {model[:40]!r}, which is not supported. "
            "Calibrate as plumb_bob, rational_polynomial or equidistant."
        )
    if not coefficients.any():
        return (), False
    if count == 4 and not model:
        raise UserError(
            f"{origin} has four distortion coefficients, which may describe a fisheye or an ordinary lens. "
            "Add the line 'distortion_model: equidistant' or 'distortion_model: plumb_bob'."
        )
    if count < 4 or coefficients[8:].any():
        raise UserError(
            f"{origin} has {count} distortion coefficients. Calibrate with 4, 5 or 8 "
            "(k1 k2 p1 p2 k3 k4 k5 k6): thin-prism and tilt terms are not supported."
        )
    return tuple(coefficients[:8].tolist()), False


@functools.lru_cache(maxsize=16)  # A data set reads its calibration for every frame.
def kitti_entries(text: str) -> dict[str, list[str]]:
    lines = (line.partition(":") for line in text.splitlines())
    return {name.strip().lower(): _cells(values) for name, _, values in lines}


def _kitti(text: str, origin: str, camera: int) -> list[Intrinsics]:
    entries = kitti_entries(text)

    def entry(key: str, count: int) -> np.ndarray:
        return numbers(entries.get(key.lower()), origin, key, count)

    found = []
    for key, size in ((f"P_rect_0{camera}", f"S_rect_0{camera}"), (f"P{camera}", "none")):
        if key.lower() in entries:
            size_hw = _size(entry(size, 2), origin) if size.lower() in entries else None
            found.append(Intrinsics(key, _pinhole(entry(key, 12).reshape(3, 4)[:, :3], origin), size_hw))
    if f"k_0{camera}" in entries:
        pinhole, size_hw = (
            _pinhole(entry(f"K_0{camera}", 9), origin),
            _size(entry(f"S_0{camera}", 2), origin),
        )
        found.append(Intrinsics(f"K_0{camera}", pinhole, size_hw, tuple(entry(f"D_0{camera}", 5).tolist())))
    if not found:
        raise UserError(f"{origin} has no line P_rect_0{camera}. Use KITTI's own calib_cam_to_cam.txt.")
    return found


def _cells(line: str) -> list[str]:
    line = line.partition("#")[0].replace("−", "-")
    line = re.sub(r"\((\d+(?:[.,]\d+)?)\)", r"-\1", line)  # A spreadsheet's way to show a negative number.
    if "." not in line:  # A comma is a decimal mark if something else separates the numbers.
        line = re.sub(r'"(-?\d+),(\d+(?:e[-+]?\d+)?)"', r"\1.\2", line, flags=re.IGNORECASE)
        parts = re.findall(r"[^\s;|]+", line)
        if len(parts) > 2 and all(map(_DECIMAL_COMMA.fullmatch, parts)):
            line = line.replace(",", ".")
    return re.findall(r"""[^\s,;|\[\]()"']+""", line)


def number_rows(text: str, origin: str, remedy: str) -> list[list[float]]:
    """Text above the first row is a title, unless it is a row but for one cell."""
    rows: list[list[float]] = []
    for number, line in enumerate(text.splitlines(), 1):
        cells = _cells(re.sub(r"^\s*\w+\s*[=:]\s*(?=\[)", "", line))
        row = [float(cell) for cell in cells if _NUMBER.fullmatch(cell)]
        if len(row) == len(cells):
            rows += [row] if row else []
        elif rows or _DISTORTION_LINE.match(line) or (len(row) == len(cells) - 1 > 1 and 0 in row):
            raise UserError(f"{origin}, line {number}: {line[:60]!r} is not a row of the matrix. {remedy}")
    return rows


def _bare_matrix(text: str, origin: str) -> Intrinsics:
    rows = number_rows(text, origin, _FORMATS)
    lengths = [len(row) for row in rows]
    if lengths in ([4, 4, 4], [4, 4, 4, 4]):  # A projection matrix, or ScanNet's padded intrinsics.
        rows = [row[:3] for row in rows[:3]]
    elif lengths not in ([3, 3, 3], [9]):
        found = f"rows of {', '.join(map(str, lengths[:6]))} numbers" if rows else "no rows of numbers"
        raise UserError(f"{origin} has {found}, not three rows of three. {_FORMATS}")
    return Intrinsics("", _pinhole(numbers(rows, origin, "the camera matrix", 9), origin), None)
