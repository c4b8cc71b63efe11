"""The weights that Hornauer et al. 2021 released, as a model."""

import dataclasses
import logging
from pathlib import Path

import numpy as np

from jdepth import spec
from jdepth.data import diml, nyu, vkitti
from jdepth.errors import UserError
from jdepth.geometry.framing import FRAMINGS
from jdepth.inference import Predictor
from jdepth.metrics import image_blind
from jdepth.models import functions, torch_names
from jdepth.models.hardware import Compute
from jdepth.pipeline import catalogue
from jdepth.runtime import state_dict
from jdepth.runtime.model_folder import Arrays, Card, Model
from jdepth.types import Camera

_KITTI_CAMERA = Camera(721.5377, 721.5377, 609.5593, 172.854, 375, 1242)  # Of 2011_09_26.
# By the data that the weights last learnt from: the source domain, the camera and the range of the pixels.
_DOMAINS = {
    "vkitti": ("vkitti", vkitti.CAMERA, "symmetric"),
    "kitti": ("vkitti", _KITTI_CAMERA, "unit"),
    "nyu": ("nyu", nyu.CAMERA, "unit"),
    "diml": ("nyu", diml.camera(756, 1344), "unit"),
}
_INDOOR_RANGE_M, _OUTDOOR_RANGE_M = 6.0, 80.0

log = logging.getLogger(__name__)


def load(
    path: Path, trained_on: str, image_hw: tuple[int, int], pixels: str = "", source_root: str = ""
) -> Model:
    """`source_root` has the source data, for the image-blind baseline."""
    tensors = state_dict.read(path)
    architecture, width = _recognise(tensors, path)
    source, camera, usual_pixels = _DOMAINS[trained_on]
    indoors = source == "nyu"
    framing = "paper_indoor" if indoors else "paper"
    baseline = "mean depth" if source_root else "prediction for a plain grey image"
    card = Card(
        architecture=architecture,
        width=width,
        output="linear",
        image_hw=image_hw,
        max_depth_m=_INDOOR_RANGE_M if indoors else _OUTDOOR_RANGE_M,
        framing=framing,
        camera=camera,
        focal_px=FRAMINGS[framing].camera(camera, image_hw).fy,
        source={"name": source},
        teacher="",
        origin=(
            f"Imported from {path.name}, trained on {trained_on}. Its image-blind map is its {baseline}.",
        ),
        pixels=pixels or usual_pixels,
    )
    shapes = functions.variable_shapes(functions.build(card, Compute()), (1, 32, 32, 3))
    weights = torch_names.convert(
        tensors, torch_names.RELEASED[architecture], shapes, f"{path} is no {architecture}"
    )
    if any(name.endswith("/var") and array.min() < 0 for name, array in weights.items()):
        raise UserError(f"{path} is damaged: a batch norm has a negative variance. Download it again.")
    if indoors:  # These predict metres, and ours a fraction of the range.
        for name in ("params/head/norm/scale", "params/head/norm/bias"):
            weights[name] /= _INDOOR_RANGE_M
    model = Model(card, weights, np.zeros(image_hw, np.float32))
    return dataclasses.replace(model, mean_depth=_mean_depth(model, source_root))


def _recognise(tensors: Arrays, path: Path) -> tuple[str, float]:
    """The architecture, and the width by the convolution that makes the latent."""
    for architecture, name in (("fastdepth", "conv13.3.weight"), ("resnet_upproj", "conv2.weight")):
        if name in tensors and tensors[name].ndim == 4:
            return architecture, len(tensors[name]) / 1024
    raise UserError(
        f"{path} is neither FastDepth nor ResNet-UpProj as Hornauer et al. 2021 saved them: it has no "
        "conv13.3.weight and no conv2.weight. An ImageNet classifier is given as pretrain.encoder."
    )


def _mean_depth(model: Model, source_root: str) -> np.ndarray:
    card = model.card
    if not source_root:
        log.warning(
            "Without --source-root, the image-blind baseline is the model's prediction for a grey image, "
            "which is easier to beat than the source's mean depth."
        )
        grey = Predictor(model).predict_small(np.full((*card.image_hw, 3), 128, np.uint8), card.camera)
        return grey / np.float32(card.metres_per_unit(card.camera))
    config = spec.defaults()
    config.source.update(name=card.source["name"], root=source_root, hold_out=False)
    source = catalogue.open_dataset(spec.resolve(config).source, config.model, "source")
    if not source.labelled_count:
        raise UserError(f"{source_root} has no training frames to take the mean depth of.")
    samples = source.labelled(card.assumed_camera)
    return image_blind.mean_depth_map(
        samples, len(samples), card.image_hw, card.max_depth_m, card.metres_per_unit
    )
