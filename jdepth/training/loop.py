"""The one training loop: progress, TensorBoard scalars, checkpoints and exact resume."""

import dataclasses
import itertools
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from jdepth import memory
from jdepth.errors import UserError
from jdepth.power import laps
from jdepth.steps.burst import Burst, make_burst
from jdepth.steps.state import Step, TrainState, Tree
from jdepth.training import compiling, scalars
from jdepth.training.checkpoints import Checkpoints, History
from jdepth.training.devices import Devices, agreed

BURST_STEPS = 8
MAX_SKIPPED_IN_A_ROW = 10
_CURVE_POINTS = 300

# From a step's number to its batch and all later ones.
Batches = Callable[[int], Iterator[dict[str, np.ndarray]]]

log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Job:
    """A stage's training: how long it is, and the run's folder, which keeps its checkpoints and scalars.

    `in_turn` is for a step with independent branches, as in `compiling.lean`.
    """

    name: str
    steps: int
    folder: Path
    checkpoint_every_s: float
    epochs: float = 0.0
    devices: Devices = dataclasses.field(default_factory=Devices)
    in_turn: bool = False


def train(
    job: Job, step: Step, state: TrainState, fixed: Tree, batches: Batches
) -> tuple[TrainState, dict[str, Any]]:
    """Returns the last state and a record for `results.json`."""
    devices, checkpoints = job.devices, Checkpoints(job.folder / "checkpoints" / job.name)
    state, history = checkpoints.restore(state)
    state, fixed = devices.replicate((state, fixed))
    done = int(state.step)
    if done:
        log.info("Resuming %s at step %d of %d.", job.name, done, job.steps)
    burst, source = make_burst(step, MAX_SKIPPED_IN_A_ROW, devices.replicated), batches(done)
    clock, saved_at = laps.Laps(), time.monotonic()
    memory.keep_scratch()
    compiled: Burst | None = None
    buffers: dict[str, np.ndarray] = {}
    with (
        scalars.writing(job.folder / "tensorboard" / job.name, done) as write_scalars,
        tqdm(desc=job.name, total=job.steps, initial=done, unit="step", disable=None) as bar,
    ):
        while done < job.steps:
            count = min(BURST_STEPS, job.steps - done)
            stacked = devices.shard(_fill(buffers, itertools.islice(source, count)))
            compiled = compiled or compiling.lean(burst, state, fixed, stacked, count, in_turn=job.in_turn)
            memory.release()
            state, metrics = compiled(state, fixed, stacked, count)
            taken = int(state.step) - done
            new = {name: values[:taken].tolist() for name, values in jax.device_get(metrics).items()}
            write_scalars(new, done)
            bar.set_postfix({name: values[-1] for name, values in list(new.items())[:2]}, refresh=False)
            bar.update(taken)
            for name, values in (new | clock.lap(taken)).items():
                history.setdefault(name, []).extend(values)
            done += taken
            if int(state.skipped_in_a_row) >= MAX_SKIPPED_IN_A_ROW:
                raise _diverged(job, checkpoints, state, history)
            if done == job.steps or agreed(time.monotonic() - saved_at >= job.checkpoint_every_s):
                checkpoints.save(state, history)
                saved_at = time.monotonic()
                if bar.disable:
                    log.info("%s: step %d of %d.", job.name, done, job.steps)
    if skipped := int(state.skipped):
        log.warning("%s skipped %d of %d steps, whose values were not finite.", job.name, skipped, job.steps)
    cost = laps.pop_summary(history, job.epochs)
    return state, {"steps": job.steps, "skipped_steps": skipped, **cost, "curves": _curves(history)}


def _fill(buffers: dict[str, np.ndarray], batches: Iterator[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Stacks batches, always to one length, so that one compilation serves a last, shorter burst too."""
    for index, batch in enumerate(batches):
        for name, array in batch.items():
            if name not in buffers:
                buffers[name] = memory.aligned_zeros((BURST_STEPS, *array.shape), array.dtype)
            buffers[name][index] = array
    return buffers


def _diverged(job: Job, checkpoints: Checkpoints, state: TrainState, history: History) -> UserError:
    """No update was made from values that were not finite, so only the counters are wound back."""
    streak = state.skipped_in_a_row
    state = dataclasses.replace(
        state, step=state.step - streak, skipped=state.skipped - streak, skipped_in_a_row=0 * streak
    )
    good = int(state.step)
    path = checkpoints.save(state, {name: values[:good] for name, values in history.items()})
    return UserError(
        f"{job.name} stopped: {int(streak)} steps in a row after step {good} were not finite. "
        f"The last good checkpoint is {path}. Lower {job.name}.learning_rate, and check the data."
    )


def _curves(history: History) -> dict[str, Any]:
    """Each metric as at most a few hundred [step, mean] points."""
    curves = {}
    for name, values in history.items():
        points = np.array(list(enumerate(values, 1)))
        points = points[np.isfinite(points[:, 1])]
        parts = np.array_split(points, min(len(points), _CURVE_POINTS)) if len(points) else []
        curves[name] = [[float(f"{value:.6g}") for value in part.mean(axis=0)] for part in parts]
    return curves
