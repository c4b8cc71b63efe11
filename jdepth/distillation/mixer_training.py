"""Trains fusion's mixer on the simulator, in about two minutes.

    python -m jdepth.distillation.mixer_training jdepth/geometry/fusion_mixer.safetensors

The simulator is too kind, so everything is made worse: the scene gets clutter and surfaces that let beams
through, the network is blended with its depth for another street, and the LiDAR loses returns and alignment.
"""

import dataclasses
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import jax
import jax.numpy as jnp
import numpy as np
import optax
import safetensors.numpy
from tqdm import tqdm

from jdepth import files
from jdepth.data.simulated_lidar import Scanner, spoiled
from jdepth.data.streets.simulator import Streets
from jdepth.geometry import backscatter, fusion, fusion_cues, lidar
from jdepth.geometry.framing import resize_nearest, resize_smooth
from jdepth.geometry.fusion_cues import GRID_HW
from jdepth.geometry.scaling import read_at
from jdepth.inference import Predictor
from jdepth.pipeline.augment import AUGMENTATIONS
from jdepth.runtime import model_folder
from jdepth.steps.state import Tree, all_finite, descend
from jdepth.types import Camera, Sample

_RANGE_M = 80.0
_RENDERED_HW = (256, 640)
_HIDDEN = (32, 24)
_ON_BEAMS, _ANYWHERE = 600, 200  # Examples from each scene.
# Of the relative and the squared error. Off the beams, squared error would blur treetops into the sky.
_BEAM_WEIGHTS, _OTHER_WEIGHTS = (1.0, 0.012), (0.5, 0.0003)
_TYPICAL_ERRORS, _LEAST_ERRORS = np.array([0.1, 25.0]), (0.02, 4.0)
_BATCH = 2048


class Scene(NamedTuple):
    """`predicted` is the network's depth, in units of its limit with this lens."""

    sample: Sample
    predicted: np.ndarray
    limit_m: float


def scenes(count: int, rng: np.random.Generator) -> list[Scene]:
    streets = Streets(count, (4, 0), "mixed", False, True, _RENDERED_HW, cache=files.cache_dir() / "streets")
    predictor, augment, found = Predictor(model_folder.load("street")), AUGMENTATIONS["strong"], []
    assert augment
    augment = dataclasses.replace(augment, zoom=1, turn_deg=0)
    for index in tqdm(range(count), "rendering", disable=None):
        sample = augment(streets[index], rng)
        limit_m = _RANGE_M * min(1, predictor.card.metres_per_unit(sample.camera))
        found.append(Scene(sample, predictor.predict_small(sample.image, sample.camera) / limit_m, limit_m))
    return found


def examples(scenes: list[Scene], count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """For each of up to `count` trials, [CUES + 4, N]: some cells' cues, base, truth and weights."""
    for scene in tqdm(itertools.islice(itertools.cycle(scenes), count), "scanning", count, disable=None):
        camera = scene.sample.camera
        image, depth = _cluttered(scene.sample, rng)
        top_deg = rng.uniform(1, 4) if rng.random() < 0.5 else rng.uniform(8, 22)
        origin = (rng.normal(0, 0.06), -abs(rng.normal(0, 0.15)), -abs(rng.normal(0, 0.35)))
        beams = Scanner(40, top_deg - 0.7 * rng.random(), -26, 0.7, _RANGE_M, origin)
        porous = _porous(depth, rng)
        points = _returns(porous, camera, beams, rng)
        if len(points) < 5:
            continue
        shift = np.array([[1, 0, rng.normal(0, 1)], [0, 1, rng.normal(0, 0.5)]])
        image = cv2.warpAffine(image, shift, GRID_HW[::-1], borderMode=cv2.BORDER_REPLICATE)
        predicted = _worse(scene.predicted, scenes[rng.integers(len(scenes))].predicted, rng) * scene.limit_m
        base, stack = fusion_cues.gather(image, predicted, points, camera, _RANGE_M, scene.limit_m)

        anywhere = rng.integers(0, (camera.width, camera.height), (_ANYWHERE, 2))
        anywhere = np.column_stack([anywhere, read_at(depth, anywhere).clip(max=_RANGE_M)])
        targets = np.vstack([rng.permutation(beams.scan(porous, camera)[0])[:_ON_BEAMS], anywhere])
        cells = lidar.moved(targets, camera.resized(*GRID_HW).matrix @ np.linalg.inv(camera.matrix))
        cells[:, :2] = cells[:, :2].clip(0, np.subtract(GRID_HW[::-1], 1))
        # On a smooth surface the cell's own centre is the better target.
        centres = 1 / read_at(resize_smooth(1 / depth.clip(max=_RANGE_M), GRID_HW), cells)
        truth = np.where(np.abs(centres / cells[:, 2] - 1) < 0.05, centres, cells[:, 2])
        base = read_at(base, cells)
        weights = _weights(_RANGE_M * np.exp(base.clip(max=0))[:-_ANYWHERE], truth[:-_ANYWHERE])
        yield np.vstack([read_at(stack.transpose(1, 2, 0), cells).T, base, truth, weights]).astype(np.float32)


def _weights(interpolated: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[2, N]. Trials that are hard for plain interpolation count less, or they would drown the others."""
    errors = np.abs(interpolated - truth)
    means = np.array([(errors / truth).sum(), np.square(errors).sum()]) / max(len(truth), 1)
    on_beams = _BEAM_WEIGHTS * (_TYPICAL_ERRORS / (means + _LEAST_ERRORS)) ** 0.7
    return np.repeat([on_beams, _OTHER_WEIGHTS], (len(truth), _ANYWHERE), axis=0).T


def fit(table: np.ndarray, steps: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    sizes, mixer = (fusion_cues.CUES, *_HIDDEN, fusion_cues.CANDIDATES), {}
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(sizes)):
        mixer[f"kernel{layer}"] = rng.standard_normal((outputs, inputs), np.float32) / inputs**0.5
        mixer[f"bias{layer}"] = np.zeros((outputs, 1), np.float32)
    rates = optax.cosine_decay_schedule(1e-2, steps, 0.01)
    optimizer = optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(rates, weight_decay=0.03))

    def loss(mixer: Tree, batch: jax.Array) -> jax.Array:
        cues, (base, truth, relative, squared) = batch[:-4], batch[-4:]
        error = _RANGE_M * jnp.exp(jnp.minimum(base + fusion.mix(jnp, mixer, cues), 0.1)) - truth
        return (relative * jnp.abs(error) / truth + squared * jnp.square(error)).mean()

    @jax.jit
    def step(mixer: Tree, opt_state: Tree, batch: jax.Array) -> tuple[Tree, Tree]:
        gradients = jax.grad(loss)(mixer, batch)
        return descend(optimizer, mixer, opt_state, gradients, all_finite(gradients))

    opt_state, table = optimizer.init(mixer), table[:, rng.permutation(table.shape[1])]
    for start in tqdm(rng.integers(table.shape[1] - _BATCH, size=steps), "fitting", disable=None):
        mixer, opt_state = step(mixer, opt_state, table[:, start : start + _BATCH])
    return jax.device_get(mixer)


def _blotches(rng: np.random.Generator, across: int, size_hw: tuple[int, ...]) -> np.ndarray:
    coarse = rng.standard_normal((max(3, across // 3), across), np.float32)
    return cv2.resize(coarse, size_hw[::-1], interpolation=cv2.INTER_CUBIC)


def _cluttered(sample: Sample, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The image at the grid's size, and the depth, with posts and boards standing about."""
    assert sample.depth is not None
    image, depth, camera = sample.image.copy(), sample.depth.copy(), sample.camera
    for _ in range(rng.poisson(5)):
        column, row = (
            rng.integers(camera.width),
            int(min(camera.height - 1, camera.cy + 4 + rng.exponential(25))),
        )
        if (distance := depth[row, column]) < 60:
            half, tall = (
                np.exp(rng.uniform(*np.log([(0.03, 0.6), (0.35, 4)]))) * (camera.fx, camera.fy) / distance
            )
            window = np.s_[max(0, int(row - tall)) : row, max(0, int(column - half)) : int(column + half) + 1]
            covered = depth[window] > distance
            depth[window][covered] = distance
            image[window][covered] = image[rng.integers(camera.height), rng.integers(camera.width)]
    return resize_smooth(image, GRID_HW), depth


def _porous(depth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As a LiDAR finds it: beams pass through glass to what lies behind, and some way into foliage."""

    def patches(across: int) -> np.ndarray:
        grain = 0.7 * rng.standard_normal(depth.shape, np.float32)
        return _blotches(rng, across, depth.shape) + grain > rng.uniform(0.75, 2.1)

    finite = depth.clip(max=200)
    behind = cv2.dilate(finite, np.ones((1, rng.integers(10, 80)), np.uint8))
    found = np.where(patches(50) & (behind > 1.3 * depth), behind, depth)
    upright = np.abs(finite / np.roll(finite, 2, axis=0) - 1) < 0.004
    deeper = finite * (1 + rng.uniform(0.05, 0.45) * np.abs(rng.standard_normal(depth.shape, np.float32)))
    return np.where(upright & patches(20), np.maximum(found, deeper), found)


def _returns(depth: np.ndarray, camera: Camera, beams: Scanner, rng: np.random.Generator) -> np.ndarray:
    """Mostly rings, from one to a hundred; sometimes scattered points."""
    gap = float(np.exp(rng.uniform(np.log(0.4), np.log(10)))) if rng.random() < 0.96 else 100
    first = beams.top_deg - min(gap, 10) * rng.random()
    rings = int((first + 30) / gap) + 1
    scanner = Scanner(
        rings, first, first - gap * (rings - 1), rng.uniform(0.15, 0.4), rng.uniform(80, 120), beams.origin
    )
    if rng.random() < 0.08:
        points = rng.permutation(lidar.from_depth_map(resize_nearest(depth, GRID_HW), *depth.shape))
        points = points[points[:, 2] < scanner.range_m][: int(np.exp(rng.uniform(2, 8.5)))]
    else:
        points = scanner.scan(depth, camera)[0]
    dark = read_at(_blotches(rng, 60, depth.shape), points) > rng.uniform(1, 2.5)
    points = points[~dark & (rng.random(len(points)) > 0.15 * rng.random())]
    points = spoiled(points, rng, 0.02, 0.2 * rng.random() * (rng.random() < 0.08))
    return backscatter.removed(points, camera, _RANGE_M)


def _worse(predicted: np.ndarray, other: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    strength, size_hw = rng.random(), predicted.shape
    share = (strength * (0.3 + 0.3 * _blotches(rng, 6, size_hw))).clip(0, 1)
    noise = strength * (0.08 * _blotches(rng, 10, size_hw) + 0.05 * _blotches(rng, 40, size_hw))
    return np.exp((1 - share) * np.log(predicted) + share * np.log(other) + noise).clip(max=1)


def train(frames: int = 600, trials: int = 2400, steps: int = 12000, seed: int = 0) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(seed)
    return fit(np.hstack(list(examples(scenes(frames, rng), trials, rng))), steps, rng)


if __name__ == "__main__":
    files.write_bytes(Path(sys.argv[1]), safetensors.numpy.save(train()))
