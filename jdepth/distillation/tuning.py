"""Tuning a network on a few frames' returns, always from its pretrained weights."""

import functools
import itertools
from collections.abc import Callable, Sequence

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import traverse_util

from jdepth import losses
from jdepth.distill_settings import Settings
from jdepth.distillation.readings import MIN_RETURNS, Reading
from jdepth.geometry import lidar
from jdepth.geometry.scaling import read_at
from jdepth.inference import Predictor
from jdepth.models import functions, hardware
from jdepth.models.network import DepthNetwork
from jdepth.runtime.model_folder import Model
from jdepth.steps.distill import make_distill_steps, median_scaled_l1
from jdepth.steps.state import TrainState, Tree

_STRIPS, _WITHHELD_EVERY = 32, 4  # Upright strips: a return beside a fitted one would prove nothing.
_UNSEEN_SHARE = 1 / 8  # Of the image's height: this far from any return, the network is held as it was.
_ANCHORS_PER_RETURN = 0.3

Shapes = tuple[tuple[str, tuple[int, ...]], ...]


class Tuner:
    """The thesis's method tunes every parameter. Fusion needs only the decoder's biases, which is quicker."""

    def __init__(self, model: Model, pretrained: Predictor, settings: Settings) -> None:
        self._card, self._pretrained, self._settings = model.card, pretrained, settings
        self._is_thesis = settings.method == "thesis"
        self._shapes: Shapes = tuple(
            (name, array.shape)
            for name, array in sorted(model.weights.items())
            if name.startswith("params/") and (self._is_thesis or _is_decoder_bias(name))
        )
        self._start = np.concatenate([model.weights[name].ravel() for name, _ in self._shapes])
        self._frozen = jax.device_put(model.weights)
        rate = settings.thesis_learning_rate if self._is_thesis else settings.learning_rate
        network = functions.build(model.card, hardware.choose())
        self._steps, self._optimizer = _compiled(network, self._shapes, self._is_thesis, rate)

    def tune(self, readings: Sequence[Reading]) -> Predictor | None:
        """None if the new weights do worse on returns withheld from them. The thesis has no such check."""
        if self._is_thesis:
            return self._fit(readings, [_raster(reading.small_points(), reading) for reading in readings])
        labels, checks = [], []
        for reading in readings:
            points = reading.small_points()
            strips = (points[:, 0] * _STRIPS / reading.image.shape[1]).astype(int)
            withheld = strips % _WITHHELD_EVERY == 1
            if min(withheld.sum(), (~withheld).sum()) < MIN_RETURNS:
                return None
            depth = self._pretrained.network_output(reading.image)
            labels.append(_anchored(points[~withheld], depth, reading))
            checks.append((reading.image, points[withheld], _misfit(depth, points[withheld])))
        tuned = self._fit(readings, labels)
        gain = sum(before - _misfit(tuned.network_output(image), points) for image, points, before in checks)
        return tuned if gain > 0 else None

    def warm_up(self) -> None:
        """Compiles now what `tune` will need."""
        card = self._card
        blank = Reading(np.zeros((*card.image_hw, 3), np.uint8), card.camera, np.empty((0, 3)), None)
        self._fit([blank], [np.ones(card.image_hw, np.float32)], 1).network_output(blank.image)

    def _fit(self, readings: Sequence[Reading], labels: list[np.ndarray], iterations: int = 0) -> Predictor:
        size = 1 if self._settings.mode == "sample" else self._settings.batch_size
        # A short group repeats its frames, to keep the one compiled shape.
        chosen = [index % len(readings) for index in range(size)]
        depth = np.stack([labels[index] for index in chosen])
        image = np.stack([readings[index].image for index in chosen]) / np.float32(255)
        batch = jax.device_put({"image": image, "depth": depth, "valid": depth > 0})
        state = TrainState.create(self._start, {}, self._optimizer.init)
        count = iterations or self._settings.iterations
        # Waiting for each step leaves the device's queue free for predictions from another thread.
        for steps in [1] * count if self._settings.mode == "streaming" else [count]:
            state = jax.block_until_ready(self._steps(state, self._frozen, batch, steps))
        changed = jax.device_put(_unpacked(np, np.asarray(state.params), self._shapes))
        return self._pretrained.with_variables(traverse_util.unflatten_dict(self._frozen | changed, sep="/"))


@functools.lru_cache(maxsize=8)
def _compiled(
    network: DepthNetwork, shapes: Shapes, is_thesis: bool, rate: float
) -> tuple[Callable[..., TrainState], optax.GradientTransformation]:
    """The parameters are one vector, so Adam is traced and compiled once and not for each layer."""

    def depth_fn(frozen: Tree, image: jax.Array) -> Callable[[jax.Array], Tree]:
        def variables(vector: jax.Array) -> Tree:
            return traverse_util.unflatten_dict(frozen | _unpacked(jnp, vector, shapes), sep="/")

        if is_thesis:
            return lambda vector: network.apply(variables(vector), image)
        fixed = traverse_util.unflatten_dict(frozen, sep="/")
        features = network.apply(fixed, image, method="trunk")
        latent = network.apply(fixed, features, method="neck")
        return lambda vector: network.apply(variables(vector), latent, features, method="decode")

    optimizer, loss = optax.adam(rate), median_scaled_l1 if is_thesis else losses.masked_log_l1
    return make_distill_steps(depth_fn, optimizer, loss), optimizer


def _unpacked(xp: Tree, vector: Tree, shapes: Shapes) -> dict[str, Tree]:
    ends = list(itertools.accumulate(int(np.prod(shape)) for _, shape in shapes))
    parts = xp.split(vector, ends[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes, parts, strict=True)}


def _is_decoder_bias(name: str) -> bool:
    return name.endswith("/bias") and name.startswith(("params/decoder", "params/head"))


def _raster(points: np.ndarray, reading: Reading) -> np.ndarray:
    return lidar.rasterise(points, *reading.image.shape[:2])


def _log_ratios(depth: np.ndarray, points: np.ndarray) -> np.ndarray:
    return np.log(points[:, 2] / np.maximum(read_at(depth, points), 1e-3))


def _misfit(depth: np.ndarray, points: np.ndarray) -> float:
    ratios = _log_ratios(depth, points)
    return float(np.abs(ratios - np.median(ratios)).mean())


def _anchored(points: np.ndarray, depth: np.ndarray, reading: Reading) -> np.ndarray:
    """Labels in the network's own scale: the returns, and its own depth at some pixels far from them."""
    labels = _raster(points, reading) / np.exp(np.median(_log_ratios(depth, points)))
    distance = cv2.distanceTransform((labels == 0).astype(np.uint8), cv2.DIST_L1, 3)
    unseen = np.random.default_rng(0).permutation(np.flatnonzero(distance > _UNSEEN_SHARE * len(labels)))
    anchors = unseen[: round(_ANCHORS_PER_RETURN * np.count_nonzero(labels))]
    labels.put(anchors, depth.take(anchors))
    return labels.astype(np.float32)
