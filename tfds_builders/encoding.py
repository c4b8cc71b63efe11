"""Colour and depth as TFDS stores them."""

from pathlib import Path

import cv2
import numpy as np
import tensorflow_datasets as tfds

from jdepth.data import images
from jdepth.geometry.orientation import UPRIGHT


def colour(path: Path, pixels: np.ndarray) -> bytes:
    """The file's own bytes if TFDS would decode them to `pixels`, which were read from it."""
    if path.suffix.lower() in images.SUFFIXES:
        with images.opened(path) as image:
            plain = image.mode == "RGB" and image.format in ("PNG", "JPEG") and not images.is_deep(image)
            # Asking a PNG for EXIF would decode it again.
            if plain and ("exif" not in image.info or images.exif_turn(image) == UPRIGHT):
                return path.read_bytes()
    # OpenCV's default is several times faster than Pillow's.
    return cv2.imencode(".png", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR))[1].tobytes()


def depth_feature() -> tfds.features.Tensor:
    """[H, W] uint16, as it is. Decoding a PNG would be most of the cost of training's input."""
    return tfds.features.Tensor(shape=(None, None), dtype=np.uint16, encoding="bytes")


def depth(metres: np.ndarray, units_per_metre: int) -> np.ndarray:
    """What is too far for 16 bits, such as the sky, gets the largest code."""
    return np.rint(np.minimum(metres * units_per_metre, np.iinfo(np.uint16).max)).astype(np.uint16)
