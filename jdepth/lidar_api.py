"""Prediction with LiDAR, frame by frame, for a robot's loop. See docs/lidar.md."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

import numpy as np

from jdepth import api
from jdepth.data.calibration import same_shape
from jdepth.distill_settings import Settings
from jdepth.distillation.stream import Outcome, Stream
from jdepth.errors import UserError
from jdepth.geometry import lidar, rigid
from jdepth.runtime import exported, model_folder, output_folder
from jdepth.runtime.predictor import BasePredictor
from jdepth.types import Camera

log = logging.getLogger(__name__)


class LidarPredictor:
    """Dense metres from an image and sparse returns. Use one for each camera, from one thread.

    `settings` are the `distill` keys of a spec, such as `mode="streaming"`. An export folder's mode is
    "frozen" unless you say otherwise: it then needs no JAX, and takes `precision` and `backend`.

    Attributes:
        last: What became of the latest frame: `returns`, `rejected`, `tuned` and `message`.
    """

    def __init__(
        self, model: str | Path, *, precision: str = "float32", backend: str = "auto", **settings: Any
    ) -> None:
        names = [field.name for field in dataclasses.fields(Settings)]
        if unknown := settings.keys() - names:
            raise UserError(f"There is no setting {min(unknown)}. Choose from {', '.join(names)}.")
        if exported.is_export(model):
            settings.setdefault("mode", "frozen")
        self.settings = Settings(**settings)
        self._name, self._scene, loaded = model, 0, None
        self._camera_alone: BasePredictor
        if self.settings.mode == "frozen":
            self._camera_alone = api.load(model, precision, backend)
        elif (precision, backend) != ("float32", "auto"):
            raise UserError("Tuning runs in float32 through JAX. Anything else needs the mode frozen.")
        else:
            loaded = model_folder.load(model)
            from jdepth.inference import Predictor

            self._camera_alone = Predictor(loaded)
        self.card = self._camera_alone.card
        self.stream = Stream(self._camera_alone, loaded, self.settings)
        self.last: Outcome | None = None

    def predict(
        self, image: np.ndarray, sparse_depth: np.ndarray | None, camera: Camera | None = None
    ) -> np.ndarray:
        """[H, W, 3] uint8 RGB and [H, W] metres, with 0 or NaN for no return, to dense metres."""
        camera = self._camera_alone.camera_for(image, camera)
        depth = np.zeros(image.shape[:2]) if sparse_depth is None else np.asarray(sparse_depth)
        if (
            depth.dtype.kind != "f"
            or depth.ndim != 2
            or not depth.size
            or not same_shape(depth.shape, image.shape)
        ):
            raise UserError(
                f"Sparse depth must be floats in metres with the image's shape, {image.shape[:2]}, not "
                f"{depth.dtype} {depth.shape}. Divide 16-bit values by their scale."
            )
        return self.predict_points(image, lidar.from_depth_map(depth, camera.height, camera.width), camera)

    def predict_scan(
        self, image: np.ndarray, scan: np.ndarray, lidar_to_camera: np.ndarray, camera: Camera
    ) -> np.ndarray:
        """`scan` is [N, 3 or more] metres in the LiDAR's axes, and `lidar_to_camera` is 4×4 or 3×4."""
        transform = np.asarray(lidar_to_camera, np.float64)
        transform = np.vstack([transform, (0, 0, 0, 1)]) if transform.shape == (3, 4) else transform
        if transform.shape != (4, 4) or not rigid.is_rigid(transform) or camera is None:
            raise UserError("A scan needs the camera, and lidar_to_camera as a 4×4 rotation and translation.")
        return self.predict_points(image, lidar.seen_by(camera, _rows(scan, "x, y and z"), transform), camera)

    def predict_points(
        self, image: np.ndarray, points: np.ndarray, camera: Camera | None = None
    ) -> np.ndarray:
        """`points` is [N, 3]: column, row and z-depth in metres."""
        reading = self.stream.prepare(image, camera, _rows(points, "column, row and metres"), self._scene)
        self.last = self.stream.complete(self.stream.infer(reading))
        return self.last.depth

    def new_scene(self) -> None:
        """The next frame starts a new group, from the pretrained weights."""
        self._scene += 1

    def save(self, folder: str | Path) -> None:
        """Teaches a camera-only model on the frames seen so far, and writes it as a new model folder."""
        folder = Path(folder).expanduser()
        output_folder.check_free(folder)
        from jdepth.stages import teach

        log.info("Teaching a camera-only model on %d frames.", len(self.stream.lessons))
        taught = teach.run(model_folder.load(self._name), self.stream.lessons, self.settings.teaching_epochs)
        model_folder.save(taught, folder)

    def close(self) -> None:
        """Ends the background thread of streaming mode."""
        self.stream.schedule.close()

    def __enter__(self) -> "LidarPredictor":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _rows(values: np.ndarray, meaning: str) -> np.ndarray:
    array = np.asarray(values)
    if not array.size:
        return np.empty((0, 3), np.float32)
    if array.ndim != 2 or not 3 <= array.shape[1] <= 16 or array.dtype.kind not in "fiu":
        raise UserError(f"Points need a row each, with {meaning}, not {array.dtype} {array.shape}.")
    return array[:, :3]
