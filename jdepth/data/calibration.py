"""Finding the calibration of a set of images, and fitting it to their size and orientation."""

import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path

from jdepth.data import calibration_files, images
from jdepth.data.calibration_files import Intrinsics
from jdepth.errors import UserError
from jdepth.geometry.framing import Size
from jdepth.geometry.lens import Lens, Undistortion, check_focal_length, undistortion
from jdepth.geometry.orientation import UPRIGHT, Turn
from jdepth.types import Camera

NO_CALIBRATION = "no calibration"
_FILM_DIAGONAL_MM = math.hypot(36, 24)
_MAX_CENTRE_OFFSET = 0.15  # Of the side. Without a stated size, the centre is the only evidence of one.
_LIKELY_NAME = re.compile(
    r"(?!.*(depth|velo|imu|pose|extrinsic))(.*(calib|intrinsic|cam)|(k|ost)$)", re.IGNORECASE
)


@dataclasses.dataclass(frozen=True)
class Calibration:
    origin: str
    candidates: tuple[Intrinsics, ...]

    def lens(self, size_hw: Size, turn: Turn = UPRIGHT, subject: object = "the image") -> Lens:
        """The lens of an upright image of `size_hw`, which `turn` made from its stored pixels.

        A calibration describes the stored pixels, unless only the upright ones have its shape.
        """
        views = [(turn.size(size_hw), turn)] + ([(size_hw, UPRIGHT)] if turn.transpose else [])
        options = [
            (misfit, intrinsics, size, to_upright)
            for intrinsics in self.candidates
            for size, to_upright in views
            if (misfit := _misfit(intrinsics, size)) is not None
        ]
        if not options:
            raise self._mismatch(size_hw, subject)
        _, intrinsics, size, to_upright = min(options, key=lambda option: option[0])
        camera = Camera(*intrinsics.fx_fy_cx_cy, *(intrinsics.size_hw or size))
        camera = camera if (camera.height, camera.width) == size else camera.resized(*size)
        lens = Lens(camera, intrinsics.distortion, intrinsics.fisheye).turned(to_upright)
        self._check_plausible(lens, intrinsics)
        return lens

    def _mismatch(self, size_hw: Size, subject: object) -> UserError:
        actual = f"{subject} is {size_hw[1]}×{size_hw[0]}"
        if sizes := [f"{each.size_hw[1]}×{each.size_hw[0]}" for each in self.candidates if each.size_hw]:
            return UserError(
                f"{self.origin} is for {' or '.join(sizes)} images, but {actual}, not a scaled copy. "
                "Give the calibration of this camera mode, or images that are not cropped."
            )
        _, _, cx, cy = self.candidates[0].fx_fy_cx_cy
        return UserError(
            f"{self.origin} puts the image centre at ({cx:g}, {cy:g}), but {actual}. Give the matrix in "
            "pixels of this size, or a YAML file that states image_width and image_height."
        )

    def _check_plausible(self, lens: Lens, intrinsics: Intrinsics) -> None:
        camera, (fx, fy, cx, cy) = lens.camera, intrinsics.fx_fy_cx_cy
        check_focal_length(lens, self.origin)
        if not 1 / 4 < fx / fy < 4:
            raise UserError(f"{self.origin} has very unequal focal lengths, {fx:g} and {fy:g}. Check them.")
        if not (0 < camera.cx < camera.width - 1 and 0 < camera.cy < camera.height - 1):
            raise UserError(
                f"{self.origin} puts the image centre, ({cx:g}, {cy:g}), outside the image. Calibrate again."
            )
        view = undistortion(lens).camera
        if view.width * view.height < 0.2 * camera.width * camera.height:
            raise UserError(
                f"The distortion in {self.origin} folds the image over itself. Check the lens model and the "
                "order of the coefficients, or calibrate again."
            )


class Optics:
    """Where the cameras of a set of images come from: one calibration, or else each photo's EXIF."""

    def __init__(
        self, calibration: Calibration | None, photos: Sequence[Path] = (), remark: str = ""
    ) -> None:
        self.calibration = calibration
        self.intrinsics = calibration.candidates if calibration else ()
        self.known = bool(calibration) or (bool(photos) and all(map(_has_focal_length, photos)))
        if calibration:
            self.origin = calibration.origin
        elif self.known:
            self.origin = "the 35 mm-equivalent focal length in EXIF"
        else:
            self.origin = NO_CALIBRATION
        self.origin += f" ({remark})" if remark else ""

    def undistortion(self, photo: images.Photo, subject: object) -> Undistortion | None:
        height, width = photo.image.shape[:2]
        if self.calibration:
            return undistortion(self.calibration.lens((height, width), photo.turn, subject))
        if photo.focal_35mm:
            focal = photo.focal_35mm * math.hypot(height, width) / _FILM_DIAGONAL_MM
            return Undistortion(Lens(Camera(focal, focal, (width - 1) / 2, (height - 1) / 2, height, width)))
        return None


def read_calibration(path: Path, kitti_camera: int = 2, rectified: bool = False) -> Calibration:
    return Calibration(str(path), tuple(calibration_files.read(path, kitti_camera, rectified)))


def optics_of_images(
    photos: Sequence[Path], camera_file: Path | None, folders: Sequence[Path] = ()
) -> Optics:
    """Without `camera_file`, uses KITTI's calibration of the drive, or the one calibration in `folders`."""
    folder = photos[0].absolute().parent
    kitti = re.search(r"/image_0([0-3])/data$", folder.as_posix())
    kitti_camera = int(kitti[1]) if kitti else 2
    if camera_file:
        return Optics(read_calibration(camera_file, kitti_camera))
    found = [
        path
        for each in dict.fromkeys(folders)
        for path in images.list_images(each, (".json", ".txt", ".yaml", ".yml"))
        if _LIKELY_NAME.match(path.stem)
    ]
    if kitti and (of_date := folder.parent.parent.parent / "calib_cam_to_cam.txt").is_file():
        found = found or [of_date]
    if len(found) > 1:
        return Optics(
            None, photos, f"{len(found)} files may be one, such as {found[0].name}: choose with --camera"
        )
    if not found:
        return Optics(None, photos)
    try:
        return Optics(read_calibration(found[0], kitti_camera), remark="found with the images")
    except UserError as error:  # Nobody asked for this file, and it may be something else.
        return Optics(None, photos, f"not used: {error}")


def same_shape(first_hw: Sequence[int], second_hw: Sequence[int]) -> bool:
    """Whether one size is the other scaled, give or take 1% or rounding."""
    down, across = first_hw[0] / second_hw[0], first_hw[1] / second_hw[1]
    return abs(down / across - 1) <= max(0.01, 1 / min(*first_hw[:2], *second_hw[:2]))


def _misfit(intrinsics: Intrinsics, size_hw: Size) -> float | None:
    """0 for the calibrated size, more for a likely one, and None for one that cannot be right."""
    if intrinsics.size_hw is None:
        _, _, cx, cy = intrinsics.fx_fy_cx_cy
        offset = max(abs(cx / size_hw[1] - 0.5), abs(cy / size_hw[0] - 0.5))
        return offset if offset <= _MAX_CENTRE_OFFSET else None
    if intrinsics.size_hw == size_hw:
        return 0
    # A size this close is a crop or another camera: nobody scales by 2%.
    nearly_equal = abs(size_hw[1] / intrinsics.size_hw[1] - 1) < 0.03
    return 1 if same_shape(size_hw, intrinsics.size_hw) and not nearly_equal else None


def _has_focal_length(path: Path) -> bool:
    try:
        with images.opened(path) as image:
            return images.focal_35mm(image) is not None
    except UserError:
        return False  # It is reported when its turn comes.
