"""Finding, reading and encoding images."""

import contextlib
import dataclasses
import io
import numbers
import re
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from natsort import natsorted
from PIL import ExifTags, Image

from jdepth import files
from jdepth.errors import UserError
from jdepth.geometry.orientation import BY_EXIF, UPRIGHT, Turn

SUFFIXES = (".bmp", ".jfif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
UNREAD_SUFFIXES = (".arw", ".avif", ".cr2", ".cr3", ".dng", ".gif", ".heic", ".heif", ".jxl", ".nef")
MAX_PIXELS = 80_000_000
MAX_SIDE = 32_000  # OpenCV remaps with 16-bit coordinates.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP")  # Pillow goes by content, and knows many more.
_DAMAGE = (
    SyntaxError,
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    struct.error,
)  # As Pillow meets it.
_SAMPLE_BITS = (8, 10, 12, 16)


def list_images(folder: Path, suffixes: tuple[str, ...] = SUFFIXES) -> list[Path]:
    """The folder's own images, frame2 before frame10, without hidden files."""
    found = (path for path in folder.iterdir() if path.suffix.lower() in suffixes and path.name[0] != ".")
    return natsorted((path for path in found if not path.is_dir()), key=lambda path: path.name)


def signatures(paths: list[Path]) -> list[tuple[str, tuple[int, int]]]:
    """What a fingerprint needs of each file."""
    try:
        return [(path.name, files.signature(path)) for path in paths]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}. Replace or remove it.") from None


def check_size(height: int, width: int, subject: object) -> None:
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise _too_large(subject)


def _too_large(subject: object) -> UserError:
    return UserError(f"{subject} has more than {MAX_PIXELS:,} pixels, or {MAX_SIDE:,} a side. Scale it down.")


@contextlib.contextmanager
def opened(source: Path | io.BytesIO, name: str = "") -> Iterator[Image.Image]:
    """Opens an image, and names the file if it cannot be decoded then or within the block."""
    path = name or source
    try:
        with Image.open(source, formats=_FORMATS) as image:
            check_size(image.height, image.width, path)
            yield image
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except Image.UnidentifiedImageError:
        raise UserError(
            f"Cannot read the image {path}: it is empty, damaged, or not one of {', '.join(_FORMATS)}. "
            "Convert, replace or remove it."
        ) from None
    except (OSError, *_DAMAGE) as error:
        raise UserError(f"Cannot read the image {path} ({error}). Replace or remove it.") from None


@dataclasses.dataclass(frozen=True)
class Photo:
    """[H, W, 3] uint8 RGB, upright as a viewer would show it, and the turn that made it so."""

    image: np.ndarray
    turn: Turn = UPRIGHT
    focal_35mm: float | None = None


def read_photo(source: Path | io.BytesIO, name: str = "") -> Photo:
    with opened(source, name) as image:
        if image.mode == "F":
            raise UserError(f"{name or source} holds floats of unknown range. Save it with 8 or 16 bits.")
        deep_colour, focal = image.mode in ("RGB", "RGBA") and is_deep(image), focal_35mm(image)
        pixels, turn = upright_pixels(image, None if image.mode.startswith("I") else "RGB")
    if (
        deep_colour and pixels.max() < 16
    ):  # Pillow keeps only the high byte, and the picture is in the low one.
        content = source.read_bytes() if isinstance(source, Path) else source.getvalue()
        deep = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        pixels = pixels if deep is None else to_8_bits(deep[..., ::-1])
    if pixels.ndim == 2:
        pixels = cv2.cvtColor(to_8_bits(pixels), cv2.COLOR_GRAY2RGB)
    return Photo(pixels, turn, focal)


def read_image(path: str | Path) -> np.ndarray:
    """[H, W, 3] uint8 RGB, upright as a viewer would show it."""
    return read_photo(Path(path).expanduser()).image


def upright_pixels(image: Image.Image, mode: str | None = None) -> tuple[np.ndarray, Turn]:
    """An opened image's pixels, in `mode` or its own, and the turn that made them upright."""
    turn = exif_turn(image)
    image.load()
    remaining = exif_turn(image)  # Pillow turns a TIFF as it loads it.
    if mode and image.mode != mode:
        # Pillow warns if a palette with transparency goes straight to RGB.
        image = (image.convert("RGBA") if "transparency" in image.info else image).convert(mode)
    return remaining.apply(np.asarray(image)), turn


def is_deep(image: Image.Image) -> bool:
    """Whether an image that is not loaded yet is stored with 16 bits a channel."""
    return bool(re.search(r";16[BLN]", str(getattr(image, "tile", [])[:1])))


def to_8_bits(samples: np.ndarray) -> np.ndarray:
    """Cameras keep 10 or 12 bits in 16 without saying so. The high byte alone would then be nearly black."""
    brightest = int(samples.max())
    bits = next((bits for bits in _SAMPLE_BITS if brightest < 1 << bits), 16)
    return (samples >> (bits - 8)).clip(0, 255).astype(np.uint8, order="C")


def exif_turn(image: Image.Image) -> Turn:
    return BY_EXIF.get(_exif(image, ExifTags.Base.Orientation), UPRIGHT)


def focal_35mm(image: Image.Image) -> float | None:
    """The focal length in millimetres that gives the same view on 35 mm film, if EXIF has a likely one."""
    focal = _exif(image, ExifTags.Base.FocalLengthIn35mmFilm, ExifTags.IFD.Exif)
    return float(focal) if isinstance(focal, numbers.Real) and 10 <= float(focal) <= 1000 else None


def _exif(image: Image.Image, tag: int, directory: int | None = None) -> Any:
    try:
        return (image.getexif().get_ifd(directory) if directory else image.getexif()).get(tag)
    except _DAMAGE:  # A viewer shows such a picture as it is.
        return None


def encode(array: np.ndarray, image_format: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(array).save(buffer, image_format, **options)
    return buffer.getvalue()
