"""A metric camera-only model, taught by a borrowed LiDAR."""

import dataclasses
import math
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from jdepth import spec
from jdepth.distillation.readings import Reading
from jdepth.errors import UserError
from jdepth.geometry import ground
from jdepth.geometry.framing import resize_smooth
from jdepth.geometry.scaling import read_at
from jdepth.inference import Predictor
from jdepth.labelling import replay
from jdepth.labelling.evidence import Mount
from jdepth.models import functions
from jdepth.pipeline import catalogue
from jdepth.pipeline.mosaics import Mosaics
from jdepth.runtime.model_folder import Card, Model
from jdepth.stages import fitting
from jdepth.training import optimizers
from jdepth.types import Sample

_BATCH_SIZE = 4
_LEARNING_RATE = 2e-3
_REPLAY, _REPLAYED_FRAMES = 0.25, 100
_MAX_EPOCH_FRAMES = 64  # Beyond these, more frames add variety and no steps.


def run(model: Model, lessons: Sequence[Reading], epochs: int) -> Model:
    """Fits the network to fused depth, which unlike the returns also covers the sky and the treetops."""
    if not lessons:
        raise UserError("No frame had LiDAR returns in view, so there is nothing to teach a model with.")
    predictor, card, samples = Predictor(model), model.card, []
    for lesson in lessons:
        depth = resize_smooth(
            lesson.fused(predictor.predict_small(lesson.image, lesson.camera), card), card.image_hw
        )
        samples.append(Sample("", lesson.image, lesson.camera.resized(*card.image_hw), depth))
    model = _rescaled(model, lessons)
    config = spec.defaults()
    steps = math.ceil(epochs * min(len(lessons), _MAX_EPOCH_FRAMES) / _BATCH_SIZE)
    config.adapt.update(steps=steps, batch_size=_BATCH_SIZE, augmentation="colour")
    optimizer = optimizers.for_fitting("adam", _LEARNING_RATE, "cosine", steps, 0.0)
    mosaics = Mosaics(
        samples, _replayed(config, model.card, lessons), _REPLAY, steps * _BATCH_SIZE, config.seed
    )
    with tempfile.TemporaryDirectory() as folder:
        job = fitting.job(config, "adapt", len(samples), Path(folder))
        variables = functions.variables_of(model)
        weights, _ = fitting.fit(config, job, model.card, variables, mosaics, optimizer, "log", False)
    origin = f"Taught by LiDAR for {steps} steps on {len(lessons)} frame{'s' * (len(lessons) > 1)}."
    return _rescaled(model.successor(weights, lessons[0].camera, origin), lessons)


def _replayed(config: ConfigDict, card: Card, lessons: Sequence[Reading]) -> Sequence[Sample]:
    """Simulated streets from the camera's own height, if the model came from there, against forgetting."""
    if card.source.get("name") != "streets":
        return []
    config.source.update(card.source)
    source = catalogue.open_dataset(config.source, config.model, "source")
    found = (
        ground.find_plane(one.camera.rays(one.points[::8, :2]), 1 / one.points[::8, 2]) for one in lessons[:5]
    )
    planes, mount = [plane for plane in found if plane is not None], None
    if planes:
        plane = np.median(planes, axis=0)
        mount = Mount(1 / float(np.linalg.norm(plane)), math.atan2(plane[2], plane[1]))
    count = min(_REPLAYED_FRAMES, config.adapt.steps)
    return replay.frames(card, source, lessons[0].camera, mount, count, config.seed)


def _rescaled(model: Model, lessons: Sequence[Reading]) -> Model:
    """Folds the median ratio of LiDAR to prediction into the focal length for which the output is metres."""
    predictor, scales = Predictor(model), []
    for lesson in lessons:
        points = lesson.small_points()
        depth = predictor.network_output(lesson.image) * model.card.metres_per_unit(lesson.camera)
        scales.append(np.median(points[:, 2] / np.maximum(read_at(depth, points), 1e-3)))
    card = dataclasses.replace(model.card, focal_px=model.card.focal_px / float(np.median(scales)))
    return dataclasses.replace(model, card=card)
