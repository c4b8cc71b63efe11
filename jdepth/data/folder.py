"""A folder of colour images with measured depth, as labelled data."""

from pathlib import Path

import numpy as np

from jdepth import files
from jdepth.data import calibration, depth_images, images, layout
from jdepth.errors import UserError
from jdepth.geometry import framing, lidar
from jdepth.geometry.lens import Lens, Undistortion
from jdepth.types import Camera, Sample

HELP = "Keep rgb_001.jpg beside depth_001.png, or 001.jpg in rgb/ and 001.png in depth/."
_DENSE_COVERAGE = 0.35  # A projected LiDAR scan covers 5-25% of an image, and a depth camera 60% or more.


class LabelledFolder:
    """Upright, undistorted samples in time order. Reading one changes nothing, so threads may share this.

    Attributes:
        calibrated: If false, a sample's camera may be a placeholder of which only the size is right.
        unpaired: Colour images that are left out for want of a depth image.
    """

    def __init__(self, root: Path, camera_file: Path | None, depth_scale: float | None) -> None:
        if not root.is_dir():
            raise UserError(f"{root} is not a folder of colour and depth images. {HELP}")
        depth_images.check_scale(depth_scale)
        contents = layout.scan(root)
        pairs = contents.pairs()
        if not pairs:
            raise UserError(
                f"{root} has {len(contents.colour)} colour and {len(contents.depth)} depth images, "
                f"and no two whose names match. {HELP}"
            )
        self.root, self.depth_scale, self.pairs = root, depth_scale, list(pairs.items())
        self.names = [path.stem for path in pairs]
        self.unpaired = [path for path in contents.colour if path not in pairs]
        self.optics = calibration.optics_of_images(
            list(pairs), camera_file, [root, contents.colour[0].parent]
        )
        self.calibrated, self.camera_origin = self.optics.known, self.optics.origin
        signatures = images.signatures([path for pair in self.pairs for path in pair])
        self.fingerprint = files.digest(
            [*signatures, self.optics.intrinsics, depth_scale and float(depth_scale)]
        )
        self[0]  # A missing unit or a wrong calibration is reported now, before any training starts.

    @property
    def notes(self) -> tuple[str, ...]:
        """What was passed over, for the user."""
        return tuple(
            f"Images without depth: {len(self.unpaired):,}, such as {one}." for one in self.unpaired[:1]
        )

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample:
        colour_path, depth_path = self.pairs[index]
        photo = images.read_photo(colour_path)
        size_hw = height, width = photo.image.shape[:2]
        depth = depth_images.read_upright(depth_path, self.depth_scale, size_hw, photo.turn)
        placeholder = Camera(width, width, (width - 1) / 2, (height - 1) / 2, height, width)
        view = self.optics.undistortion(photo, colour_path) or Undistortion(Lens(placeholder))
        name, image = self.names[index], view.image(photo.image)

        if np.count_nonzero(depth) >= _DENSE_COVERAGE * depth.size:
            return Sample(
                name, image, view.camera, depth=view.depth(framing.resize_nearest(depth, size_hw).copy())
            )
        return Sample(name, image, view.camera, points=view.points(lidar.from_depth_map(depth, *size_hw)))


def open_labelled(
    root: Path, camera_file: Path | None = None, depth_scale: float | None = None
) -> LabelledFolder:
    """`depth_scale` is units per metre. Depth stored as integers needs it."""
    return LabelledFolder(root, camera_file, depth_scale)


def has_depth_images(root: Path) -> bool:
    return root.is_dir() and bool(layout.scan(root).depth)
