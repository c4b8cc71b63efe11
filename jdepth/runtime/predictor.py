"""What prediction does around the network, whichever back end runs that."""

import abc
import logging

import numpy as np

from jdepth.data import images
from jdepth.errors import UserError
from jdepth.geometry.framing import FRAMINGS, resize_smooth
from jdepth.geometry.lens import Lens, check_focal_length
from jdepth.metrics.depth import MIN_DEPTH_M
from jdepth.runtime.model_folder import Card
from jdepth.types import Camera

log = logging.getLogger(__name__)


class BasePredictor(abc.ABC):
    """A model that is ready to predict. `card` describes it."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self._said_assumption = False

    def predict(self, image: np.ndarray, camera: Camera | None = None) -> np.ndarray:
        """[H, W, 3] uint8 RGB of any size to [H, W] float32 z-depth in metres, up to `card.max_depth_m`.

        `camera` is the image's own pinhole camera. With it, the metres are right for any lens.
        """
        camera = self.camera_for(image, camera)
        return resize_smooth(self.predict_small(image, camera), (camera.height, camera.width))

    def predict_small(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        """Metres at the network's own size."""
        return self.unclipped(image, camera).clip(MIN_DEPTH_M, self.card.max_depth_m)

    def unclipped(self, image: np.ndarray, camera: Camera) -> np.ndarray:
        return self.network_output(self.shrunk(image)) * np.float32(self.card.metres_per_unit(camera))

    def shrunk(self, image: np.ndarray) -> np.ndarray:
        """The image at the network's size. `predict_small` takes this too, with the whole image's camera."""
        return FRAMINGS[self.card.framing].resize_image(image, self.card.image_hw)

    def camera_for(self, image: np.ndarray, camera: Camera | None) -> Camera:
        """Checks the arguments of `predict`, and returns `camera` or the one that stands in for it."""
        if not (
            isinstance(image, np.ndarray)
            and image.dtype == np.uint8
            and image.shape[2:] == (3,)
            and image.size
        ):
            found = f"{image.dtype} {image.shape}" if isinstance(image, np.ndarray) else type(image).__name__
            raise UserError(
                f"An image must be a uint8 array of shape (height, width, 3) in RGB order, not {found}. "
                "jdepth.read_image(path) makes one from a file."
            )
        height, width = image.shape[:2]
        images.check_size(height, width, "The image")
        if camera is None:
            camera = self.card.assumed_camera(height, width)
            if not self._said_assumption:
                self._said_assumption = True
                log.warning(camera.assumption)
            return camera
        if not isinstance(camera, Camera):
            raise UserError(
                f"A camera must be a jdepth.Camera, not {type(camera).__name__}. "
                "Camera.from_matrix(matrix, height, width) makes one."
            )
        if (camera.height, camera.width) != (height, width):
            raise UserError(
                f"The camera is for {camera.width}×{camera.height} images, but this one is {width}×{height}. "
                "Use camera.resized(height, width) if the image was scaled."
            )
        check_focal_length(Lens(camera), "The camera")
        return camera

    @abc.abstractmethod
    def network_output(self, image: np.ndarray) -> np.ndarray:
        """From uint8 RGB at the network's size to depth in its own unit, not clipped."""
