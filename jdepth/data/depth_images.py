"""Reading measured depth from a 16-bit image or a NumPy file."""

import math
from pathlib import Path

import numpy as np

from jdepth.data import arrays, calibration, images
from jdepth.errors import UserError
from jdepth.geometry.orientation import UPRIGHT, Turn

COMMON_SCALES = (1000, 256, 5000)
_SCALE_HELP = "in units per metre: 1000 for millimetres, 256 for KITTI, 5000 for TUM RGB-D"
_NO_READING = 65535


class UnknownUnitError(UserError):
    """Integer depth came without a scale."""


def check_scale(depth_scale: float | None) -> None:
    if depth_scale is not None and not (math.isfinite(depth_scale) and depth_scale >= 1):
        raise UserError(f"A depth scale of {depth_scale:g} cannot be right. Give it {_SCALE_HELP}.")


def read_depth(path: Path, depth_scale: float | None) -> tuple[np.ndarray, bool]:
    """[H, W] float32 metres with 0 for no reading, and whether the file's own EXIF has turned it upright."""
    values, turned = (_read_array(path), False) if path.suffix.lower() == ".npy" else _read_image(path)
    if values.dtype.kind == "f":
        if depth_scale not in (None, 1):
            raise UserError(f"{path} holds floats, which are read as metres. Leave the depth scale out.")
        readings = (values > 0) & (values <= np.finfo(np.float32).max)
        return np.where(readings, values, 0).astype(np.float32), turned
    if depth_scale is None:
        raise UnknownUnitError(f"{path} does not state its unit. Give --depth-scale {_SCALE_HELP}.")
    metres = np.divide(values, np.float32(depth_scale), dtype=np.float32)
    metres[(values < 0) | (values == _NO_READING)] = 0
    return metres, turned


def read_upright(path: Path, depth_scale: float | None, image_hw: tuple[int, ...], turn: Turn) -> np.ndarray:
    """The depth of an upright image of `image_hw`, which `turn` made from its stored pixels.

    Depth with no orientation of its own lies as the colour image is stored, if it has that shape.
    """
    depth, turned = read_depth(path, depth_scale)
    if not turned and calibration.same_shape(turn.size(depth.shape), image_hw):
        return turn.apply(depth)
    if not calibration.same_shape(depth.shape, image_hw):
        raise UserError(
            f"{path} is {depth.shape[1]}×{depth.shape[0]}, but its colour image is "
            f"{image_hw[1]}×{image_hw[0]}. Register the depth to the colour camera."
        )
    return depth


def _read_image(path: Path) -> tuple[np.ndarray, bool]:
    with images.opened(path) as image:
        if image.mode != "F" and not image.mode.startswith("I"):
            raise _not_metric(path)
        values, turn = images.upright_pixels(image)
    return values, turn != UPRIGHT


def _read_array(path: Path) -> np.ndarray:
    values = arrays.open_npy(path).squeeze()
    if values.ndim != 2 or not 0 < values.size <= images.MAX_PIXELS:
        raise UserError(
            f"{path} has the shape {values.shape}. Depth is [H, W], up to {images.MAX_PIXELS:,} pixels."
        )
    if values.dtype.kind not in "fiu" or values.dtype.itemsize < 2:
        raise _not_metric(path)
    return np.array(values)


def _not_metric(path: Path) -> UserError:
    return UserError(
        f"{path} is 8-bit or in colour, so it is a picture of depth and not a measurement. "
        "Use one-channel 16-bit PNG, or float .npy in metres."
    )
