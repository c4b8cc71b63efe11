"""The indoor sample set of DIML/CVL RGB-D on disk."""

from pathlib import Path

from jdepth.data import faults, images, nyu, rgbd, splits
from jdepth.errors import UserError
from jdepth.types import Camera, Sample

HELP = (
    "Get the indoor sample data, both train and test, from https://dimlrgbd.github.io/; expected "
    "ROOT/{train,test}/HR/01. Warehouse/{color/STEM_c.png,depth_filled/STEM_depth_filled.png}."
)
SAMPLE_SET_RULE = "the sample set's own train and test folders"
_SAMPLE_SET_TEST_FRAMES = 500
_SIDES = ("train", "test")


def is_present(root: Path) -> bool:
    return any(_folders(root, side, size) for side in _SIDES for size in ("hr", "lr"))


def split(root: Path, hold_out: bool = True) -> splits.Split[rgbd.Frame]:
    """The high resolution, if it is there. Without a test folder, categories are withheld."""
    size = "hr" if any(_folders(root, side, "hr") for side in _SIDES) else "lr"
    found: dict[str, list[rgbd.Frame]] = {side: [] for side in _SIDES}
    missing: list[str] = []
    for side, frames in found.items():
        for category in (path for folder in _folders(root, side, size) for path in sorted(folder.glob("*/"))):
            colour, depth = (
                _by_stem(category / "color", "_c"),
                _by_stem(category / "depth_filled", "_depth_filled"),
            )
            missing += rgbd.unpaired(colour, depth)
            frames += [
                rgbd.Frame(f"{side}/{category.name}/{stem}", category.name, number, colour[stem], depth[stem])
                for number, stem in enumerate(colour)
                if stem in depth
            ]
    faults.refuse(missing, HELP)
    train, test = found.values()
    if not (train or test):
        raise UserError(f"There are no DIML frames in {root}. {HELP}")
    if not test:
        return splits.withhold(train, "categories", hold_out)
    if size == "hr" and len(test) >= _SAMPLE_SET_TEST_FRAMES:
        return splits.Split(train, test, SAMPLE_SET_RULE)
    return splits.Split(train, test, f"train and test folders ({len(test)} {size.upper()} test frames)")


def read(frame: rgbd.Frame) -> Sample:
    image, depth = rgbd.read_pair(frame, rgbd.MILLIMETRES)
    return Sample(frame.name, image, camera(*depth.shape), depth)


def camera(height: int, width: int) -> Camera:
    """The frames come with no calibration. NYU's vertical angle leaves a model's metres as they are."""
    focal = nyu.CAMERA.fy * height / nyu.CAMERA.height
    return Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, height, width)


def _folders(root: Path, side: str, size: str) -> list[Path]:
    """Each archive may have been unpacked into a folder of its own."""
    for pattern in ("*", "*/*"):
        sides = (path for path in sorted(root.glob(pattern)) if path.name.lower() == side)
        if found := [path for folder in sides for path in folder.glob("*") if path.name.lower() == size]:
            return found[:1]
    return []


def _by_stem(folder: Path, ending: str) -> dict[str, Path]:
    listed = images.list_images(folder) if folder.is_dir() else []
    return {path.stem.removesuffix(ending): path for path in listed}
