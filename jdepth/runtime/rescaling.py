"""One scale for a whole model, from measured depth."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from jdepth.errors import UserError
from jdepth.geometry import scaling
from jdepth.geometry.framing import resize_smooth
from jdepth.runtime.model_folder import Model
from jdepth.runtime.predictor import BasePredictor
from jdepth.types import Camera

_POINTS_KEPT = 2000  # From each frame.
_FOLDS = 10
_LIKELY_SCALES = (1 / 50, 50)


@dataclasses.dataclass(frozen=True)
class Fit:
    """The errors are mean relative ones. `after` is on points left out of the fit, so one point has none."""

    scale: float
    points: int
    frames: int
    before: float
    after: float | None


def ratios(predictor: BasePredictor, image: np.ndarray, camera: Camera, points: np.ndarray) -> np.ndarray:
    """Measured over predicted depth, at those of the [N, 3] points that are within the model's range."""
    points = points[points[:, 2] < predictor.card.max_depth_m]
    points = points[:: 1 + len(points) // _POINTS_KEPT]
    depth = resize_smooth(predictor.unclipped(image, camera), (camera.height, camera.width))
    predicted = scaling.read_at(depth, points)
    return points[predicted > 0, 2] / predicted[predicted > 0]


def fit(by_frame: Sequence[np.ndarray]) -> Fit:
    """The median of the `ratios`. Frames are left out whole, since a frame's errors go together."""
    by_frame = [found for found in by_frame if len(found)]
    if not by_frame:
        raise UserError("No measured point is in view and within the model's range. Check their unit.")
    logs = np.log(np.concatenate(by_frame), dtype=np.float64)
    scale = float(np.exp(np.median(logs)))
    if not _LIKELY_SCALES[0] < scale < _LIKELY_SCALES[1]:
        raise UserError(f"The measurements are {scale:.3g} times the model's depth. Check their unit.")
    sizes = [len(found) for found in by_frame] if len(by_frame) > 1 else [1] * len(logs)
    folds = np.repeat(np.arange(len(sizes)) * min(_FOLDS, len(sizes)) // len(sizes), sizes)

    def error(residuals: np.ndarray) -> float:
        return float(np.abs(np.exp(-residuals) - 1).mean())

    withheld = (logs[folds == fold] - np.median(logs[folds != fold]) for fold in np.unique(folds))
    after = error(np.concatenate(list(withheld))) if len(logs) > 1 else None
    return Fit(scale, len(logs), len(by_frame), error(logs), after)


def rescaled(model: Model, found: Fit, camera: Camera) -> Model:
    """The weights stay. What changes is the focal length for which their output is metres."""
    model = model.successor(
        model.weights, camera, f"Scaled by {found.scale:.4g} to fit measured points ({found.points:,})."
    )
    card = dataclasses.replace(model.card, focal_px=model.card.focal_px / found.scale)
    # The image-blind baseline has seen no measurement, so its metres stay.
    return dataclasses.replace(model, card=card, mean_depth=model.mean_depth / np.float32(found.scale))
