"""An image, or a folder of them, as a recording."""

import datetime
import math
from collections.abc import Iterator, Sequence
from pathlib import Path

from jdepth import files
from jdepth.data import calibration, images, layout, parallel
from jdepth.data.recording import BAG_SUFFIXES, VIDEO_SUFFIXES, Frame, Recording
from jdepth.errors import UserError

_MAX_TEXT_BYTES = 8 << 20
_CONVERT = "Convert such files to JPEG or PNG."
_OXTS_VELOCITY = slice(8, 11)  # Forward, left and up.


class Stills(Recording):
    def __init__(self, path: Path, camera_file: Path | None) -> None:
        self.path, self.kind = path, "folder" if path.is_dir() else "image"
        self.files = _colour_images(path) if path.is_dir() else [path]
        folder = self.files[0].parent
        if path.is_dir():
            self.notes = tuple(_passed_over(folder, self.files))
        self.optics = calibration.optics_of_images(
            self.files, camera_file, [path, folder] if path.is_dir() else []
        )

        in_drive = (
            path.is_dir() and _is_kitti_camera(folder) and all(file.stem.isdecimal() for file in self.files)
        )
        camera_folder = folder.absolute().parent
        self._oxts = camera_folder.parent / "oxts" / "data" if in_drive else None
        self._times = (
            _kitti_times(camera_folder / "timestamps.txt", self.files)
            if in_drive
            else layout.stamps(self.files)
        )
        self.start_s = self._times[0] if self._times else None
        has_speed = bool(self._oxts and self._oxts.is_dir())
        self.fingerprint = files.digest(
            [*images.signatures(self.files), self.optics.intrinsics, self._times, has_speed]
        )

    def __len__(self) -> int:
        return len(self.files)

    def _read(self, indices: Sequence[int]) -> Iterator[Frame]:
        return parallel.in_order(self.frame, indices)

    def frame(self, index: int) -> Frame:
        path = self.files[index]
        time_s = self._times[index] - self._times[0] if self._times else None
        speed = _kitti_speed(self._oxts / f"{path.stem}.txt") if self._oxts else None
        return self._frame(path.stem, index, images.read_photo(path), time_s, speed)


def _passed_over(folder: Path, used: list[Path]) -> Iterator[str]:
    """Pictures that a user might expect a result for."""
    names, stems = {path.name for path in used}, {path.stem for path in used}
    others = [
        path
        for path in images.list_images(folder, images.SUFFIXES + images.UNREAD_SUFFIXES)
        if path.name not in names
    ]
    # A camera's raw file has a JPEG beside it.
    unread = [
        path for path in others if path.suffix.lower() in images.UNREAD_SUFFIXES and path.stem not in stems
    ]
    if unread:
        yield f"Passed over in a format that is not read: {len(unread):,}, such as {unread[0]}. {_CONVERT}"
    depth = [path for path in others if path.suffix.lower() in images.SUFFIXES]
    if depth and not _is_kitti_camera(folder):
        yield f"Passed over as depth images: {len(depth):,}, such as {depth[0]}."


def _is_kitti_camera(folder: Path) -> bool:
    return folder.absolute().match("image_0[0-3]/data")


def _colour_images(root: Path) -> list[Path]:
    for folder in (root, root / "data", root / "image_02" / "data"):
        if _is_kitti_camera(folder) and folder.is_dir() and (found := images.list_images(folder)):
            return list({path.stem: path for path in found}.values())  # A PNG wins over its JPEG copy.
    contents = layout.scan(root)
    if not contents.colour:
        if others := images.list_images(root, (*VIDEO_SUFFIXES, *BAG_SUFFIXES)):
            raise UserError(
                f"There are no images in {root}. For a video or a bag, name the file: {others[0]}."
            )
        if others := images.list_images(root, images.UNREAD_SUFFIXES):
            raise UserError(f"{others[0]} is in a format that is not read. {_CONVERT}")
        what = "only depth images" if contents.depth else "no images (.jpg, .png, ...)"
        raise UserError(f"There are {what} in {root}. Name the folder that holds the camera's frames itself.")
    stems: dict[str, Path] = {}
    for path in contents.colour:
        if (other := stems.setdefault(path.stem.casefold(), path)) != path:
            raise UserError(
                f"{other} and {path.name} have one name, which their results would share. Rename one."
            )
    return contents.colour


def _kitti_times(path: Path, frames: list[Path]) -> list[float] | None:
    """The file has a line for each frame of the drive, of which the folder may hold only some."""
    if not path.is_file():
        return None
    lines = files.read_text(path, _MAX_TEXT_BYTES).splitlines()
    times = []
    for frame in frames:
        try:
            whole, _, fraction = lines[int(frame.stem)].strip().partition(".")
            moment = datetime.datetime.fromisoformat(whole).replace(tzinfo=datetime.timezone.utc)
            times.append(moment.timestamp() + float(f"0.{fraction}"))
        except (IndexError, ValueError):
            raise UserError(
                f"{path}, line {int(frame.stem) + 1}, has no time for {frame.name}. Restore or remove it."
            ) from None
    return times


def _kitti_speed(path: Path) -> float | None:
    if not path.is_file():
        return None
    try:
        forward, left, up = map(float, files.read_text(path, _MAX_TEXT_BYTES).split()[_OXTS_VELOCITY])
    except ValueError:
        raise UserError(f"{path} is not a KITTI GPS record of 30 numbers. Restore or remove it.") from None
    speed = math.hypot(forward, left, up)
    return speed if math.isfinite(speed) else None
