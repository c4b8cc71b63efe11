"""Adaptation as Hornauer et al. 2021 published it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from ml_collections import ConfigDict

from jdepth import memory
from jdepth.data import parallel
from jdepth.models import functions, hardware
from jdepth.models.discriminators import DepthDiscriminator, LatentDiscriminator
from jdepth.models.network import DepthNetwork
from jdepth.pipeline import batches
from jdepth.pipeline.spool import Spool
from jdepth.runtime.model_folder import Arrays, Model
from jdepth.stages import fitting
from jdepth.stages.workdir import Result
from jdepth.steps.adversarial import Networks, make_adversarial_step
from jdepth.steps.state import Step, TrainState, Tree
from jdepth.training import loop, optimizers
from jdepth.types import Sample, Samples


def run(
    config: ConfigDict, model: Model, source: Samples, target: Sequence[Sample], folder: Path
) -> tuple[Arrays, Result]:
    """The last step's weights are the result: choosing among epochs would need target labels."""
    settings, compute = config.adapt, hardware.choose(config.precision)
    variables = functions.variables_of(model)
    job = dataclasses.replace(fitting.job(config, "adapt", len(target), folder), in_turn=True)
    # As many of each domain, framed alike. They are read once, and not in every epoch beside the step.
    drawn = draw(len(source), min(len(target), job.steps * settings.batch_size), config.seed + 1)
    framed = Spool(parallel.in_order(lambda index: batches.framed(source[index], model.card), drawn))
    memory.release()
    step, state, fixed = assemble(
        settings, functions.build(model.card, compute), model.card.image_hw, variables, config.seed
    )
    dataset = batches.paired(
        batches.shuffled(framed, model.card, settings.augmentation, settings.batch_size, config.seed),
        batches.shuffled(target, model.card, settings.augmentation, settings.batch_size, config.seed + 1),
    )
    ahead = (
        loop.BURST_STEPS if compute.native else 2
    )  # Beside a CPU's step, reading takes no time to speak of.
    reader = functools.partial(batches.read, dataset, job.steps, ahead=ahead)
    state, result = loop.train(job, step, state, fixed, reader)
    adapted = functions.Adversaries.adapted(variables, state.params["encoder"], state.batch_stats)
    return functions.to_weights(adapted), {"frames": len(target), "precision": compute.precision} | result


def draw(length: int, count: int, seed: int) -> list[int]:
    """Up to `count` random indices, in order. Every run of the paper draws its own frames."""
    return sorted(np.random.default_rng(seed).permutation(length)[:count].tolist())


def assemble(
    settings: ConfigDict,
    network: DepthNetwork,
    image_hw: tuple[int, int],
    variables: Tree,
    seed: int,
    dropout: bool = True,
) -> tuple[Step, TrainState, Tree]:
    """The step for a spec's `adapt` settings, its first state, and its fixed arrays."""
    players = functions.Adversaries(
        network,
        LatentDiscriminator(network.width, compute=network.compute),
        DepthDiscriminator(network.width, network.max_depth_m, network.compute),
        settings.batch_statistics,
        dropout,
    )
    rates = {
        "encoder": settings.learning_rate,
        "latent": settings.latent_learning_rate,
        "depth": settings.depth_learning_rate,
    }
    learners = {name: optimizers.for_adversary(settings.optimizer, rate) for name, rate in rates.items()}
    networks = Networks(players.encode, players.generate, players.score_latent, players.score_depth)
    pieces = fitting.pieces(
        settings.batch_size // settings.accumulation, 2 * math.prod(image_hw) * network.width, network.compute
    )
    step = make_adversarial_step(
        networks, learners, settings.consistency_weight, settings.accumulation, pieces
    )
    state = TrainState.create(
        *players.start(variables, image_hw, seed),
        lambda params: {name: learners[name].init(params[name]) for name in learners},
    )
    return step, state, {"source": variables, "key": jax.random.key(seed)}
