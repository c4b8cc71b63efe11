"""One interface to the frames of an image, a folder, a video or a bag."""

import abc
import dataclasses
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from jdepth.data import images
from jdepth.data.calibration import NO_CALIBRATION, Optics
from jdepth.errors import UserError
from jdepth.geometry.lens import Undistortion
from jdepth.geometry.orientation import UPRIGHT, Turn
from jdepth.types import Camera

VIDEO_SUFFIXES = (
    *(".3gp", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg"),
    *(".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"),
)
BAG_SUFFIXES = (".bag", ".db3", ".mcap")

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Frame:
    """One picture of a recording.

    Attributes:
        name: Unique in the recording, and safe as the stem of a file.
        image: [H, W, 3] uint8 RGB, upright and undistorted. Undistortion changes the size.
        time_s: Since the recording's first frame.
        speed_m_s: As recorded by odometry or GPS.
        turn: What made the stored pixels upright.
    """

    name: str
    index: int
    image: np.ndarray
    undistortion: Undistortion | None = None
    time_s: float | None = None
    speed_m_s: float | None = None
    turn: Turn = UPRIGHT

    @property
    def input_hw(self) -> tuple[int, int]:
        """The size of the upright input, before undistortion."""
        if self.undistortion:
            return self.undistortion.lens.camera.height, self.undistortion.lens.camera.width
        return self.image.shape[0], self.image.shape[1]

    @property
    def camera(self) -> Camera | None:
        """The pinhole camera of `image`, if it is known."""
        return self.undistortion.camera if self.undistortion else None

    def at_input_pixels(self, depth: np.ndarray) -> np.ndarray:
        """Depth of `image` at the pixels of the upright input, with 0 where undistortion left them out."""
        return self.undistortion.restore(depth) if self.undistortion else depth


class Recording(abc.ABC):
    """Frames in time order.

    Attributes:
        kind: "image", "folder", "video" or "bag".
        fingerprint: Changes when the frames or the calibration do.
        start_s: The first frame's time on the recording's own clock, where it has one.
        notes: What was passed over, for the user.
    """

    path: Path
    kind: str
    fingerprint: str
    optics: Optics
    start_s: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def calibrated(self) -> bool:
        """Whether every frame has a camera."""
        return self.optics.known

    @property
    def camera_origin(self) -> str:
        return self.optics.origin

    def announce(self) -> None:
        """Tells the user where the camera came from, and what was passed over."""
        if self.camera_origin != NO_CALIBRATION:  # Whoever assumes a lens says so then.
            log.info("Camera: %s.", self.camera_origin.rstrip("."))
        for note in self.notes:
            log.info(note)

    @abc.abstractmethod
    def __len__(self) -> int: ...

    def frames(self, indices: Sequence[int] | None = None) -> Iterator[Frame]:
        """Streams all frames, or each of `indices` once, in time order."""
        wanted = range(len(self)) if indices is None else sorted(set(map(int, indices)))
        if not wanted:
            return iter(())
        if wanted[0] < 0 or wanted[-1] >= len(self):
            raise IndexError(f"{self.path} has frames 0 to {len(self) - 1}.")
        return self._read(wanted)

    @abc.abstractmethod
    def _read(self, indices: Sequence[int]) -> Iterator[Frame]:
        """`indices` is increasing, in range and not empty."""

    def _frame(
        self, name: str, index: int, photo: images.Photo, time_s: float | None, speed_m_s: float | None = None
    ) -> Frame:
        undistortion = self.optics.undistortion(photo, f"frame {name} of {self.path}")
        image = undistortion.image(photo.image) if undistortion else photo.image
        return Frame(name, index, image, undistortion, time_s, speed_m_s, photo.turn)


def open_recording(
    path: str | Path, camera_file: str | Path | None = None, topic: str | None = None
) -> Recording:
    """Finds the frames and their calibration, and decodes next to nothing."""
    path, camera_file = Path(path).expanduser(), Path(camera_file).expanduser() if camera_file else None
    if not path.exists():
        raise UserError(f"{path} does not exist. Name a local image, folder of frames, video or ROS bag.")
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in BAG_SUFFIXES or is_bag_folder(path):
        from jdepth.data.bag import Bag

        return Bag(path, camera_file, topic)
    if topic:
        raise UserError(f"{path} is not a ROS bag, so it has no topic {topic}. Leave the topic out.")
    if suffix in VIDEO_SUFFIXES:
        from jdepth.data.video import Video

        return Video(path, camera_file)
    if suffix in images.SUFFIXES or path.is_dir():
        from jdepth.data.stills import Stills

        return Stills(path, camera_file)
    raise UserError(
        f"{path} is not named like an image (.jpg, .png, ...), a video (.mp4, .mkv, ...) or a ROS bag "
        "(.bag, .db3, .mcap). Convert it to one of those."
    )


def is_bag_folder(path: Path) -> bool:
    storage = (".db3", ".mcap", ".zstd")
    return (path / "metadata.yaml").is_file() and bool(images.list_images(path, storage))
