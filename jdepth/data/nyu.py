"""NYU Depth v2 on disk, in the three forms in which people have it."""

import contextlib
import dataclasses
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from jdepth.data import depth_images, faults, images, layout, rgbd, splits
from jdepth.errors import UserError
from jdepth.types import Camera, Sample

HELP = (
    "Get FastDepth's pack (see https://github.com/dwofk/fast-depth) or the labelled set "
    "(https://cs.nyu.edu/~silberman/datasets/nyu_depth_v2.html); expected "
    "ROOT/{train/SCENE,val/official}/00001.h5, or ROOT/nyu_depth_v2_labeled.mat, or "
    "ROOT/[FOLDERS/]{rgb_00000.jpg,sync_depth_00000.png}."
)
CAMERA = Camera(518.857901, 519.469611, 325.582449, 253.736166, 480, 640)  # From the data set's toolbox.
_LABELLED, _SPLITS = "nyu_depth_v2_labeled.mat", "splits.mat"
_TEST_FOLDERS = {"val", "test"}
_MAX_DEPTH_M = 12  # The Kinect's depth stops at 10 m, so more than this means another unit.


@dataclasses.dataclass(frozen=True)
class Frame(rgbd.Frame):
    """In the two HDF5 forms `image` and `depth` are one file. `index` is the place in the labelled set."""

    index: int | None = None
    depth_scale: float = rgbd.MILLIMETRES


def is_present(root: Path) -> bool:
    """Only the HDF5 forms, which nothing else resembles."""
    packed = (next(root.glob(f"{side}/*/*.h5"), None) for side in ("train", "val"))
    return root.suffix.lower() == ".mat" or (root / _LABELLED).is_file() or any(packed)


def split(root: Path, hold_out: bool = True, depth_scale: float | None = None) -> splits.Split[Frame]:
    """By the data's own train and test parts, if it has them. The first form found is used."""
    depth_images.check_scale(depth_scale)
    folders = list(_walk(root))
    frames = _packed(root, folders) or _pictures(root, folders, depth_scale)
    if not frames:
        return _labelled(root if root.is_file() else root / _LABELLED, hold_out)
    is_test = [not _TEST_FOLDERS.isdisjoint(frame.name.lower().split("/")) for frame in frames]
    if not any(is_test):
        return splits.withhold(frames, "scenes", hold_out)
    train, test = ([f for f, side in zip(frames, is_test, strict=True) if side == x] for x in (False, True))
    return splits.Split(train, test, "its own train and test folders")


def read(frame: Frame) -> Sample:
    if frame.image == frame.depth:
        (image, depth), unit = _read_hdf5(frame), "It must hold metres."
    else:
        image, depth = rgbd.read_pair(frame, frame.depth_scale)
        unit = "Give its units per metre as depth_scale."
    height, width = depth.shape
    if 3 * width != 4 * height:
        raise UserError(
            f"{frame.depth} is {width}×{height}. NYU's calibration is for uncropped 640×480 frames."
        )
    if depth.max() > _MAX_DEPTH_M:
        raise UserError(f"{frame.depth} has depths beyond {_MAX_DEPTH_M} m, which NYU's do not reach. {unit}")
    return Sample(frame.name, np.ascontiguousarray(image), CAMERA.resized(height, width), depth)


def _walk(root: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files. Links are followed, but no folder is entered twice."""
    seen = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if name[0] != "." and name != "__MACOSX")
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
        else:
            seen.add(real)
            yield Path(folder), sorted(name for name in names if name[0] != ".")


def _frame(root: Path, image: Path, depth: Path, depth_scale: float = rgbd.MILLIMETRES) -> Frame:
    scene = re.sub(r"(?<=\d)[a-z]$", "", image.parent.name)  # kitchen_0001a and _0001b are one room.
    number = int(re.findall(r"\d{1,18}", f"0 {image.stem}")[-1])
    name = image.relative_to(root).with_suffix("").as_posix()
    # A prepared set follows the names, so it is rebuilt for another unit.
    if depth_scale != rgbd.MILLIMETRES:
        name += f" (depth ÷ {depth_scale:g})"
    return Frame(name, scene, number, image, depth, depth_scale=depth_scale)


def _packed(root: Path, folders: list[tuple[Path, list[str]]]) -> list[Frame]:
    paths = (folder / name for folder, names in folders for name in names if name.lower().endswith(".h5"))
    return [_frame(root, path, path) for path in paths]


def _pictures(root: Path, folders: list[tuple[Path, list[str]]], depth_scale: float | None) -> list[Frame]:
    frames, missing = [], list[str]()
    for folder, names in folders:
        if not any(name.lower().endswith(images.SUFFIXES) for name in names):
            continue
        found = layout.scan(folder)
        if not (found.depth or any(path.name.lower().startswith("rgb_") for path in found.colour)):
            continue  # Other pictures, such as a figure.
        pairs = found.pairs()
        missing += rgbd.unpaired(
            {pairs.get(path, path): path for path in found.colour}, {path: path for path in found.depth}
        )
        for image, depth in pairs.items():
            if not (depth_scale or depth.name.lower().startswith("sync_depth")):
                depth_images.read_depth(depth, rgbd.MILLIMETRES)  # An 8-bit picture has a message of its own.
                raise UserError(
                    f"{depth} is not named sync_depth_N.png, so its unit is unknown. Give its units per "
                    "metre as depth_scale, such as 1000 for millimetres."
                )
            frames.append(_frame(root, image, depth, depth_scale or rgbd.MILLIMETRES))
    faults.refuse(missing, HELP)
    return frames


def _labelled(path: Path, hold_out: bool) -> splits.Split[Frame]:
    if not path.is_file():
        raise UserError(f"There are no NYU frames in {path.parent}. {HELP}")
    with _opened(path, "images and depths") as file:
        count = len(file["images"])
        if len(file["depths"]) != count:
            raise ValueError("their numbers differ")
        # MATLAB keeps a cell of text as references to arrays of character codes.
        references = file["scenes"][0] if "scenes" in file else [None] * count
        scenes = ["".join(map(chr, file[one][()].ravel())) if one else "" for one in references]
    frames = [Frame(f"{n + 1:05d}", scene, n, path, path, index=n) for n, scene in enumerate(scenes)]
    if not path.with_name(_SPLITS).is_file():
        return splits.withhold(frames, "scenes", hold_out)
    train, test = _official_indices(path.with_name(_SPLITS), count)
    return splits.Split([frames[n] for n in train], [frames[n] for n in test], f"its own {_SPLITS}")


def _official_indices(path: Path, count: int) -> tuple[list[int], list[int]]:
    import scipy.io  # It takes a while to load, and only this needs it.

    try:
        content = scipy.io.loadmat(path)
        train, test = (
            sorted({int(n) - 1 for n in content[key].ravel()}) for key in ("trainNdxs", "testNdxs")
        )
    except Exception as error:  # SciPy raises many kinds for a damaged file.
        raise UserError(
            f"Cannot read trainNdxs and testNdxs from {path} ({error}). Download it again."
        ) from None
    if set(train) & set(test) or not all(0 <= n < count for n in train + test):
        raise UserError(f"{path} does not split the {count} frames of {_LABELLED}. Download both again.")
    return train, test


def _read_hdf5(frame: Frame) -> tuple[np.ndarray, np.ndarray]:
    with _opened(frame.image, "rgb and depth" if frame.index is None else "images and depths") as file:
        colour, depth = (
            file[key] for key in (("rgb", "depth") if frame.index is None else ("images", "depths"))
        )
        if colour.ndim > 4 or np.prod(colour.shape[-3:]) > 3 * images.MAX_PIXELS:
            raise ValueError("the image is too large")
        if colour.dtype != np.uint8 or colour.shape != (*depth.shape[:-2], 3, *depth.shape[-2:]):
            raise ValueError(f"the image is {colour.dtype} {colour.shape}, and the depth is {depth.shape}")
        if frame.index is None:
            colour, depth = colour[()].transpose(1, 2, 0), depth[()]
        else:  # MATLAB stores columns first.
            colour, depth = colour[frame.index].T, depth[frame.index].T
        return colour, np.where(np.isfinite(depth) & (depth > 0), depth, 0).astype(np.float32)


@contextlib.contextmanager
def _opened(path: Path, wanted: str) -> Iterator[Any]:
    import h5py  # Only two of the forms need it.

    try:
        # Data sets often lie on network or read-only disks, which refuse locks.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, AttributeError) as error:
        raise UserError(f"Cannot read {wanted} from {path} ({error}). Replace or remove it.") from None
