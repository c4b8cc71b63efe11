"""Resizing, and depth as files, 16-bit codes or colours: what must be the same on a board and off it."""

import io
from typing import Any, Dict, Tuple

import cv2
import numpy as np

NO_READING = (128, 128, 128)  # The colour scale holds no grey.
_SPAN = 40  # The farthest depth over the nearest: 2 to 80 m outdoors, 0.25 to 10 m indoors.
_LARGEST_CODE = 65534  # Many readers take 65535 for no reading.

Size = Tuple[int, int]  # Height and width.


def resize_smooth(array: np.ndarray, size_hw: Size) -> np.ndarray:
    """Averages along an axis that shrinks, and interpolates linearly along one that grows."""
    shrunk = (min(size_hw[1], array.shape[1]), min(size_hw[0], array.shape[0]))
    array = cv2.resize(np.ascontiguousarray(array), shrunk, interpolation=cv2.INTER_AREA)
    return cv2.resize(array, size_hw[::-1], interpolation=cv2.INTER_LINEAR)


def resize_nearest(array: np.ndarray, size_hw: Size) -> np.ndarray:
    """Picks the pixels that Pillow picks, down to the rounding of its running sum."""
    for axis, size in enumerate(size_hw):
        steps = np.full(size, array.shape[axis] / size)
        steps[0] /= 2
        array = array.take(steps.cumsum().astype(int), axis)
    return array


def to_input(image: np.ndarray) -> np.ndarray:
    """[H, W, 3] uint8 RGB at the network's size to the input of an exported graph."""
    return np.ascontiguousarray(image.transpose(2, 0, 1)[None], np.float32) / np.float32(255)


def to_npy(array: np.ndarray) -> bytes:
    """Writing straight to a file, NumPy would report a full disk without its cause."""
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array))
    return buffer.getvalue()


def png_scale(max_depth_m: float) -> float:
    """Units per metre: millimetres, or KITTI's 1/256 m, or coarser, whichever first reaches `max_depth_m`."""
    return next((scale for scale in (1000, 256, 100, 10) if max_depth_m * scale <= _LARGEST_CODE), 1)


def to_png16(depth: np.ndarray, scale: float) -> np.ndarray:
    """A depth too far for 16 bits becomes 0, no reading: wrapped or clipped, it would seem nearer."""
    codes = np.maximum(np.rint(depth * scale), 1)
    return np.where((depth > 0) & (codes <= _LARGEST_CODE), codes, 0).astype(np.uint16)


def depth_range_m(max_depth_m: float) -> Tuple[float, float]:
    """The ends of the colour scale. Depths beyond an end take its colour."""
    return max_depth_m / _SPAN, max_depth_m


def scale_position(depth: Any, max_depth_m: float) -> Any:
    """From 0, near, to 1, far."""
    near, far = depth_range_m(max_depth_m)
    return np.log(np.clip(depth, near, far) / near) / float(np.log(_SPAN))


def colourise(depth: np.ndarray, max_depth_m: float) -> np.ndarray:
    """[...] metres to [..., 3] uint8 RGB: bright is near, dark is far, and grey is 0 or NaN."""
    rows = depth.reshape(-1, depth.shape[-1]).astype(np.float32, copy=False)
    levels = cv2.convertScaleAbs(scale_position(rows, max_depth_m), alpha=255)
    colours = cv2.applyColorMap(levels, PALETTE[:256, None])
    if not rows.min() > 0:
        colours[~(rows > 0)] = NO_READING
    return colours.reshape(*depth.shape, 3)


def meanings(max_depth_m: float) -> Dict[str, Dict[str, Any]]:
    """For a manifest: what the numbers in each kind of file mean."""
    colours = {"scale": "log, bright is near", "range_m": depth_range_m(max_depth_m)}
    return {
        "npy": {"unit": "metre", "no_reading": 0},
        "png16": {"units_per_metre": png_scale(max_depth_m), "no_reading": 0},
        "preview": colours,
        "video": colours,
    }


_MAGMA = cv2.applyColorMap(np.arange(256, dtype=np.uint8)[None], cv2.COLORMAP_MAGMA)[0]
PALETTE = np.vstack([_MAGMA[::-1, ::-1], NO_READING]).astype(np.uint8)
