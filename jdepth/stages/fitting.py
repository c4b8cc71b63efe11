"""Fitting a network to depth labels, whoever made them."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import optax
from ml_collections import ConfigDict

from jdepth import losses
from jdepth.models import functions, hardware
from jdepth.pipeline import batches
from jdepth.runtime.model_folder import Arrays, Card
from jdepth.stages.workdir import Result
from jdepth.steps.state import TrainState, Tree
from jdepth.steps.supervised import make_supervised_step
from jdepth.training import loop
from jdepth.training.devices import Devices
from jdepth.types import Sample, Samples

_PIXELS_AT_ONCE = 2 * 256 * 512  # At full width.


def job(config: ConfigDict, stage: str, frames: int, folder: Path) -> loop.Job:
    settings = config[stage]
    steps = settings.steps or math.ceil(settings.epochs * frames / settings.batch_size)
    devices = (
        Devices.for_batch(settings.batch_size // settings.accumulation) if stage == "pretrain" else Devices()
    )
    epochs = steps * settings.batch_size / frames
    return loop.Job(stage, steps, folder, config.checkpoint_every_s, epochs, devices)


def pieces(count: int, pixels_each: float, compute: hardware.Compute) -> int:
    """Into how many equal pieces to split frames that do not affect each other, to save a CPU's memory."""
    most = count if compute.native else max(int(_PIXELS_AT_ONCE / pixels_each), 1)
    return count // max(size for size in range(1, most + 1) if count % size == 0)


def fit(
    config: ConfigDict,
    job: loop.Job,
    card: Card,
    variables: Tree,
    samples: Samples | Sequence[Sample],
    optimizer: optax.GradientTransformation,
    loss: str,
    moving_statistics: bool,
) -> tuple[Arrays, Result]:
    def l1_of_range(predicted: jax.Array, measured: jax.Array, valid: jax.Array) -> jax.Array:
        """As a fraction of the range, the unit for which the paper gives its learning rate."""
        return losses.masked_l1(predicted, measured, valid) / card.max_depth_m

    settings, compute = config[job.name], hardware.choose(config.precision)
    if job.devices.count > 1:  # Our CPU kernels flatten the batch, which every device would have to gather.
        compute = dataclasses.replace(compute, native=True)
    depth_fn = functools.partial(functions.train_depth, functions.build(card, compute), moving_statistics)
    named = {"l1": l1_of_range, "log": losses.masked_log_l1, "log_and_root": losses.masked_log_and_root}
    parts = settings.accumulation
    if not moving_statistics:
        parts *= pieces(settings.batch_size // parts, math.prod(card.image_hw) * card.width, compute)
    step = make_supervised_step(depth_fn, optimizer, named[loss], parts)
    state = TrainState.create(variables["params"], variables["batch_stats"], optimizer.init)
    dataset = batches.shuffled(
        samples, card, settings.augmentation, settings.batch_size, config.seed, job.devices.share
    )
    state, result = loop.train(job, step, state, None, functools.partial(batches.read, dataset, job.steps))
    weights = functions.to_weights({"params": state.params, "batch_stats": state.batch_stats})
    return weights, {
        "frames": len(samples),
        "precision": compute.precision,
        "devices": job.devices.count,
    } | result
