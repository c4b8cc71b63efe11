"""Pixels from sensor_msgs Image and CompressedImage messages."""

import io
import re
from typing import Any

import cv2
import numpy as np

from jdepth.data import images
from jdepth.errors import UserError

_TO_RGB = {  # Channels, and OpenCV's conversion.
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    # ROS names a Bayer pattern from its first pixel, and OpenCV from the second pixel of the second row.
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
}
_SYNONYMS = {"yuv422": "uyvy", "yuv422_yuy2": "yuyv", "8uc1": "mono8", "8uc3": "bgr8", "8uc4": "bgra8"}
_DEPTH_ENCODING = re.compile(r"16uc1|32fc1|64fc1|compresseddepth", re.IGNORECASE)


def is_depth(message: Any, topic: str) -> bool:
    encoding = _encoding(message)
    return bool(_DEPTH_ENCODING.search(encoding)) or (
        encoding.startswith("mono16") and "depth" in topic.lower()
    )


def to_rgb(message: Any, subject: str) -> np.ndarray:
    """[H, W, 3] uint8. `subject` names the message in errors."""
    encoding = _encoding(message)
    if hasattr(message, "format"):
        return _decompress(message.data, encoding, subject)
    layout, bits = re.fullmatch(r"(.*?)(8|16)?", _SYNONYMS.get(encoding, encoding), re.DOTALL).groups()  # type: ignore[union-attr]
    if layout not in _TO_RGB:
        raise UserError(
            f"{subject} has the encoding {message.encoding!r}. Record it as rgb, bgr, rgba, bgra, mono or "
            "Bayer in 8 or 16 bits, as yuv422, or compressed."
        )
    channels, conversion = _TO_RGB[layout]
    sample_bytes = 2 if bits == "16" else 1
    height, width, row_bytes = message.height, message.width, message.width * channels * sample_bytes
    whole = message.step >= row_bytes and len(message.data) == height * message.step
    if not whole or min(height, width) < 2 or (channels == 2 and width % 2):
        raise UserError(
            f"{subject} has {len(message.data):,} bytes, which is not a {width}×{height} {encoding} image."
        )
    images.check_size(height, width, subject)
    pixels = np.ascontiguousarray(message.data.reshape(height, -1)[:, :row_bytes])
    if sample_bytes == 2:
        pixels = images.to_8_bits(pixels.view(">u2" if message.is_bigendian else "<u2"))
    pixels = pixels.reshape(height, width, channels)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _encoding(message: Any) -> str:
    return (message.format if hasattr(message, "format") else message.encoding).lower()


def _decompress(data: np.ndarray, encoding: str, subject: str) -> np.ndarray:
    image = images.read_photo(io.BytesIO(data.tobytes()), f"{subject} ({encoding})").image
    # image_transport compresses a Bayer mosaic as if it were grey.
    if (bayer := re.match(r"bayer_(rggb|bggr|gbrg|grbg)", encoding)) and "compressed bgr" not in encoding:
        return cv2.cvtColor(np.ascontiguousarray(image[..., 0]), _TO_RGB[bayer[0]][1])  # type: ignore[arg-type]
    return image
