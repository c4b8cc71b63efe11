"""Images as the bytes that TFDS stores."""

from pathlib import Path

import cv2
import numpy as np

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
    return png(pixels[..., ::-1])


def png(array: np.ndarray) -> bytes:
    """OpenCV's default is several times faster than Pillow's."""
    return cv2.imencode(".png", np.ascontiguousarray(array))[1].tobytes()
