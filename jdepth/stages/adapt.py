"""Adaptation to the target domain, by whichever method the spec names."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict
from tqdm import tqdm

from jdepth import memory
from jdepth.errors import UserError
from jdepth.inference import Predictor
from jdepth.labelling import evidence, guard, keyframes, replay, teachers
from jdepth.labelling.dino import DinoTeacher
from jdepth.labelling.wavering import wavering
from jdepth.models import functions, hardware
from jdepth.pipeline import batches
from jdepth.pipeline.dataset import Dataset, Footage, Selection, Shot, spread
from jdepth.pipeline.mosaics import Mosaics
from jdepth.pipeline.spool import Mapped, Spool
from jdepth.runtime.model_folder import Arrays, Model
from jdepth.stages import adversarial, fitting
from jdepth.stages.workdir import Result
from jdepth.training import loop, optimizers
from jdepth.types import Sample, Samples

_MIN_FRAMES = 10
_REPLAYED_FRAMES, _REMEMBERED_FRAMES = 130, 40
_WANTED_ERROR_RATIO = 0.9  # Fitting one place costs a little elsewhere, so a small gain is not worth keeping.

log = logging.getLogger(__name__)


def check(config: ConfigDict) -> str:
    """Refuses settings that cannot work, and returns a fingerprint of the teacher's files."""
    if config.adapt.method == "teacher" and not config.adapt.teacher:
        raise UserError("The method is teacher, but adapt.teacher names none.")
    return teachers.fingerprint(config.adapt.teacher)


def run(
    config: ConfigDict, model: Model, source: Dataset | None, target: Dataset, folder: Path
) -> tuple[Model, Result]:
    settings, card = config.adapt, model.card
    if settings.method == "supervised":
        return _supervised(config, model, target, folder)
    if settings.method == "adversarial" and not source:
        return _unchanged(
            model,
            f"the adversarial method needs its source data, {card.source.get('name')}; give source.name and "
            "source.root",
        )
    footage = target.footage(card.assumed_camera)
    if len(footage) < settings.num_samples:
        log.warning(
            "The target has %d of the %d frames asked for. Using all.", len(footage), settings.num_samples
        )
    if settings.method == "adversarial" and not settings.guard:
        assert source is not None
        return _as_published(config, model, source, footage, target.title, folder)
    return _guarded(config, model, source, footage, target, folder)


def _supervised(config: ConfigDict, model: Model, target: Dataset, folder: Path) -> tuple[Model, Result]:
    samples = target.labelled(model.card.assumed_camera)
    samples = Selection(samples, spread(len(samples), config.adapt.num_samples or len(samples)))
    weights, result = _fit(config, fitting.job(config, "adapt", len(samples), folder), model, samples)
    summary = f"Fine-tuned on the measured depth of {len(samples)} frames of {target.title}."
    return model.successor(weights, samples[0].camera, summary), result | {"summary": summary}


def _as_published(
    config: ConfigDict, model: Model, source: Dataset, footage: Footage, title: str, folder: Path
) -> tuple[Model, Result]:
    drawn, cameras = adversarial.draw(len(footage), config.adapt.num_samples, config.seed), []

    def framed(shot: Shot) -> Sample:
        cameras.append(shot.camera)
        return batches.framed(Sample(shot.name, shot.image, shot.camera), model.card)

    frames = Spool(map(framed, footage.shots(drawn)))
    labelled = source.labelled(model.card.assumed_camera)
    weights, result = adversarial.run(config, model, labelled, frames, folder)
    summary = f"Adapted adversarially to {len(frames)} frames of {title}, with no guard."
    return model.successor(weights, cameras[-1], summary), result | {"summary": summary}


def _guarded(
    config: ConfigDict, model: Model, source: Dataset | None, footage: Footage, target: Dataset, folder: Path
) -> tuple[Model, Result]:
    settings, card = config.adapt, model.card
    is_adversarial = settings.method == "adversarial"
    collected = keyframes.collect(footage, settings.num_samples, card, track=settings.method != "teacher")
    keys = Spool(tqdm(collected, "read", settings.num_samples, leave=False, unit="frame", disable=None))
    if len(keys) < _MIN_FRAMES:
        return _unchanged(
            model,
            f"adapting takes {_MIN_FRAMES} frames that are not blank or copies, and there are {len(keys)}",
        )
    withheld = guard.withheld(len(keys)) if settings.guard else []
    fitted = [number for number in range(len(keys)) if number not in withheld]
    found, unsure, head = _evidence(config, model, source, keys, fitted, target.camera_height_m)

    if found.lack and not is_adversarial:
        return _unchanged(model, found.lack, {"evidence": found.facts})
    replayed, remembered = _source_frames(config, model, source, found)
    if is_adversarial:
        assert source is not None
        frames: Sequence[Sample] = Mapped(lambda number: keys[number].framed, fitted)
        weights, result = adversarial.run(config, model, source.labelled(card.assumed_camera), frames, folder)
        summary = f"Adapted adversarially to {len(frames)} frames of {target.title}."
    else:
        frames = Spool(found.labelled(number, card) for number in fitted)
        job = fitting.job(config, "adapt", len(frames), folder)
        mosaics = Mosaics(frames, replayed, settings.replay, job.steps * settings.batch_size, config.seed)
        weights, result = _fit(config, job, model, mosaics)
        summary = (
            f"Adapted without labels to {len(frames)} frames of {target.title}, from {found.description}."
        )
    result |= {"frames": len(frames), "evidence": found.facts}

    if withheld:
        limit = 1.0 if is_adversarial else _WANTED_ERROR_RATIO
        examine = guard.examiner(model, found.references(withheld), unsure, remembered, limit)
        verdict = guard.judge(model.weights, weights, examine)
        result["guard"] = {"frames": len(withheld), "share": verdict.share, "trials": verdict.record()}
        failed = f"the adapted weights failed the guard on {', '.join(verdict.failures)}"
        if not verdict.share:
            return _unchanged(model, failed, result)
        if verdict.failures:
            summary += f" Rolled back to {verdict.share:.0%} of the change: {failed}."
        weights = verdict.weights
    if head and not model.teacher_head:
        model = model.with_teacher(settings.teacher, head)
    return model.successor(weights, keys[0].camera, summary), result | {"summary": summary}


def _evidence(
    config: ConfigDict,
    model: Model,
    source: Dataset | None,
    keys: Sequence[keyframes.Keyframe],
    fitted: Sequence[int],
    camera_height_m: float | None,
) -> tuple[evidence.Evidence, float, Arrays]:
    """Also how much the model wavers, and any head of the teacher, whose own weights are freed on return."""
    predictor, teacher = Predictor(model), None
    unsure = wavering(predictor, Mapped(lambda number: keys[number].whole, fitted))
    if config.adapt.method in ("auto", "teacher"):
        teacher = teachers.open_teacher(
            config.adapt, model, source, hardware.choose(config.precision).bfloat16
        )
    memory.release()
    found = evidence.gather(keys, fitted, predictor, unsure, teacher, camera_height_m)
    return found, unsure, teacher.head if isinstance(teacher, DinoTeacher) else {}


def _source_frames(
    config: ConfigDict, model: Model, source: Dataset | None, found: evidence.Evidence
) -> tuple[Sequence[Sample], Sequence[Sample]]:
    """Those to replay, and others for the guard."""
    settings = config.adapt
    replays = settings.replay and settings.method != "adversarial"
    if not source:
        name = model.card.source.get("name")
        log.warning("The model's source data, %s, is not here, so nothing keeps it from forgetting.", name)
        return [], []
    count = _REPLAYED_FRAMES * bool(replays) + _REMEMBERED_FRAMES * settings.guard
    frames = replay.frames(model.card, source, found.keys[0].camera, found.mount, count, config.seed)
    for_guard = spread(len(frames), len(frames) * _REMEMBERED_FRAMES // count) if settings.guard else []
    others = [number for number in range(len(frames)) if number not in for_guard]
    return Mapped(frames.__getitem__, others), Mapped(frames.__getitem__, for_guard)


def _fit(config: ConfigDict, job: loop.Job, model: Model, samples: Samples) -> tuple[Arrays, Result]:
    optimizer = optimizers.for_fitting("adam", config.adapt.learning_rate, "cosine", job.steps, 0.0)
    variables, moving = functions.variables_of(model), config.adapt.batch_statistics != "frozen"
    return fitting.fit(config, job, model.card, variables, samples, optimizer, "log_and_root", moving)


def _unchanged(model: Model, reason: str, result: Result | None = None) -> tuple[Model, Result]:
    return model, (result or {}) | {"summary": f"The model is unchanged: {reason}."}
