"""LiDAR at test time, put to the test: some rings are the input, and all the others are scored."""

import collections
import contextlib
import dataclasses
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import scipy.linalg  # noqa: F401  Loads the BLAS that `run` limits.
import threadpoolctl
from ml_collections import ConfigDict
from tqdm import tqdm

from jdepth import distill_settings, files
from jdepth.data.simulated_lidar import spoiled
from jdepth.distill_settings import Settings, Trial
from jdepth.distillation.stream import Stream
from jdepth.errors import UserError
from jdepth.geometry import lidar, scaling
from jdepth.geometry.framing import FRAMINGS, resize_smooth
from jdepth.inference import Predictor
from jdepth.metrics import depth as metrics
from jdepth.pipeline import lidar_sets
from jdepth.pipeline.dataset import spread
from jdepth.pipeline.lidar_sets import LidarSet, Swept
from jdepth.report.pictures import Comparison
from jdepth.runtime.batch_prediction import read_ahead
from jdepth.runtime.model_folder import Model
from jdepth.stages import metering
from jdepth.stages.workdir import Result, intact
from jdepth.types import Camera, Sample

CAMERA, MEDIAN, INTERPOLATION = "camera", "camera, median", "interpolation"
_BANDS = (0, 1 / 8, 1 / 4, 1 / 2, 1)  # Of the model's range.
_UNSEEN_SHARE = 1 / 16  # Of the image's height, from any ring.
_UNSEEN_PIXELS = 2000
_PICTURE_WIDTH = 600
_WHOLE = ("", "")

Group = tuple[str, str]  # A protocol, and a part of the scored points.


class _Case(NamedTuple):
    """`given` is all that the methods see. Each group has [N, 3] whole pixels and their true depth."""

    given: Sample
    scene: str
    groups: dict[Group, np.ndarray]


def check(config: ConfigDict) -> str:
    """Opens the data, and returns its fingerprint."""
    trial = distill_settings.part(Trial, config.distill)
    return lidar_sets.open_set(config, trial, Camera(1, 1, 0, 0, 1, 1).for_size).fingerprint


def run(config: ConfigDict, model: Model, folder: Path) -> tuple[Result, list[Comparison]]:
    """Each choice of rings is kept as it finishes. The first is always redone, for its pictures."""
    settings, trial = (
        distill_settings.part(Settings, config.distill),
        distill_settings.part(Trial, config.distill),
    )
    data = lidar_sets.open_set(config, trial, model.card.assumed_camera)
    count = min(trial.ring_choices or trial.ring_step, trial.ring_step)
    offsets = [(2 * choice + 1) * trial.ring_step // (2 * count) for choice in range(count)]
    pretrained, shown = Predictor(model), spread(data.count, config.evaluate.pictures)
    choices: list[Result] = []
    comparisons: list[Comparison] = []
    # Interpolation calls LAPACK for each triangle, and its idle threads would spin on every core.
    with metering.metered() as cost, threadpoolctl.threadpool_limits(1, "blas"):
        for offset in offsets:
            path = folder / "stages" / "distill" / f"rings-{offset}.json"
            if not (choices and intact(path, files.read_json)):
                rng = np.random.default_rng([config.seed, offset])
                cases = (
                    _case(data.read(i), trial, offset, rng, model.card.max_depth_m) for i in range(data.count)
                )
                cases_shown = tqdm(
                    read_ahead(cases), f"rings {offset}", data.count, leave=False, disable=None
                )
                wanted = [] if choices else shown
                files.write_json(
                    path, _choice(iter(cases_shown), model, pretrained, settings, wanted, comparisons)
                )
            choices.append(files.read_json(path))
    return _summary(choices, data, trial, settings, model.card.max_depth_m) | cost, comparisons


def _case(swept: Swept, trial: Trial, offset: int, rng: np.random.Generator, max_depth_m: float) -> _Case:
    sample, is_input = swept.sample, swept.rings % trial.ring_step == offset
    assert sample.points is not None
    image = cv2.GaussianBlur(sample.image, (0, 0), trial.blur_px) if trial.blur_px else sample.image
    given = spoiled(sample.points[is_input], rng, trial.noise_m, trial.backscatter)
    truth = sample.points[~is_input & (sample.points[:, 2] < max_depth_m)]
    truth[:, :2] = np.rint(truth[:, :2])
    groups = {_WHOLE: truth}
    for near, far in itertools.pairwise(np.multiply(_BANDS, max_depth_m)):
        groups["distance", f"{near:g} to {far:g} m"] = truth[(truth[:, 2] >= near) & (truth[:, 2] < far)]
    inside = ((truth[:, None, :2] >= swept.boxes[:, :2]) & (truth[:, None, :2] < swept.boxes[:, 2:])).all(
        axis=2
    )
    for name in sorted(set(swept.classes)):
        groups["boxes", name] = truth[inside[:, np.equal(swept.classes, name)].any(axis=1)]
    if len(swept.classes):
        groups["boxes", "any box"], groups["boxes", "no box"] = (
            truth[inside.any(axis=1)],
            truth[~inside.any(axis=1)],
        )
    if sample.depth is not None:
        empty = lidar.rasterise(sample.points, *sample.depth.shape) == 0
        unseen = cv2.distanceTransform(empty.astype(np.uint8), cv2.DIST_L1, 3) > _UNSEEN_SHARE * len(empty)
        pixels = lidar.from_depth_map(np.where(unseen, sample.depth.clip(max=max_depth_m), 0), *empty.shape)
        pixels = pixels[spread(len(pixels), _UNSEEN_PIXELS)]
        groups["no returns", "sky or out of range"] = pixels[pixels[:, 2] >= max_depth_m]
        groups["no returns", "in range"] = pixels[pixels[:, 2] < max_depth_m]
    groups = {group: points for group, points in groups.items() if len(points)}
    return _Case(Sample(sample.name, image, sample.camera, points=given), swept.scene, groups)


def _choice(
    cases: Iterator[_Case],
    model: Model,
    pretrained: Predictor,
    settings: Settings,
    shown: list[int],
    comparisons: list[Comparison],
) -> Result:
    """Every method's mean scores on the same points. Pictures of the frames `shown` join `comparisons`."""
    methods = dict.fromkeys([("thesis", "fast"), ("thesis", settings.mode), ("fusion", settings.mode)])
    streams = {
        f"{method} {mode}": Stream(pretrained, model, dataclasses.replace(settings, method=method, mode=mode))
        for method, mode in methods
    }

    def outcomes(stream: Stream, cases: Iterator[_Case]) -> Iterator[np.ndarray]:
        frames = (
            (None, stream.prepare(one.image, one.camera, _points(one), scene)) for one, scene, _ in cases
        )
        return (stream.complete(inference).depth for _, inference in stream.infer_all(frames))

    own, *copies = itertools.tee(cases, 1 + len(streams))
    scores: dict[tuple[str, ...], list[metrics.Scores]] = collections.defaultdict(list)
    with contextlib.ExitStack() as stack:
        for stream in streams.values():
            stack.callback(stream.schedule.close)
        predictions = zip(own, *map(outcomes, streams.values(), copies), strict=True)
        for index, (case, *maps) in enumerate(predictions):
            depths = dict(zip(streams, maps, strict=True))
            for key, values in _scores(case, pretrained, depths):
                scores[key].append(values)
            if index in shown and _WHOLE in case.groups and len(_points(case.given)):
                comparisons.append(_comparison(case, depths))
    schedule = streams[f"fusion {settings.mode}"].schedule
    means = [[*key, len(values), metrics.average(values)] for key, values in scores.items()]
    return {"scores": means, "tunings": schedule.tunings, "fallbacks": schedule.fallbacks}


def _points(sample: Sample) -> np.ndarray:
    assert sample.points is not None
    return sample.points


def _scores(
    case: _Case, pretrained: Predictor, depths: dict[str, np.ndarray]
) -> Iterator[tuple[tuple[str, ...], metrics.Scores]]:
    if _WHOLE not in case.groups:
        return
    given, truth = _points(case.given), np.vstack(list(case.groups.values()))
    camera = pretrained.predict(case.given.image, case.given.camera)
    rows = dict.fromkeys((CAMERA, MEDIAN, INTERPOLATION), scaling.read_at(camera, truth))
    if len(given):
        rows[MEDIAN] = rows[CAMERA] * (np.median(given[:, 2]) / np.median(scaling.read_at(camera, given)))
        rows[INTERPOLATION] = scaling.interpolated(given, truth[:, :2])
    rows |= {name: scaling.read_at(depth, truth) for name, depth in depths.items()}
    ends = np.cumsum([len(points) for points in case.groups.values()])
    for row, predicted in rows.items():
        for (group, points), part in zip(case.groups.items(), np.split(predicted, ends[:-1]), strict=True):
            values = metrics.score(part, points[:, 2], pretrained.card.max_depth_m)
            yield (*group, row), {name: values[name] for name in metrics.LABELS}


def _comparison(case: _Case, depths: dict[str, np.ndarray]) -> Comparison:
    given = case.given
    size_hw = (max(1, _PICTURE_WIDTH * given.camera.height // given.camera.width), _PICTURE_WIDTH)
    small, truth = (
        FRAMINGS["whole"].apply(dataclasses.replace(given, points=points), size_hw)
        for points in (given.points, case.groups[_WHOLE])
    )
    maps = {INTERPOLATION: scaling.interpolated_map(_points(small), size_hw)}
    maps |= {name: resize_smooth(depth, size_hw) for name, depth in depths.items()}
    return Comparison(given.name, small.image, maps, lidar.depth_map(truth))


def _summary(
    choices: list[Result], data: LidarSet, trial: Trial, settings: Settings, max_depth_m: float
) -> Result:
    gathered, frames = collections.defaultdict(list), collections.Counter[str]()
    for choice in choices:
        for protocol, group, row, count, values in choice["scores"]:
            gathered[protocol, group, row].append(values)
            frames[protocol] = max(frames[protocol], count)
    if not gathered:
        raise UserError(f"{data.title} has no withheld ring below {max_depth_m:g} m. Check the depth's unit.")
    protocols: Result = {name: {"frames": count} for name, count in frames.items()}
    for (protocol, group, row), values in gathered.items():
        protocols[protocol].setdefault(group, {})[row] = metrics.average(values)
    rows, default = protocols.pop("")[""], f"fusion {settings.mode}"
    changes = (
        f"against {rival}, "
        + " and ".join(
            f"{name} {rows[default][key] / max(rows[rival][key], 1e-9) - 1:+.0%}"
            for key, name in (("abs_rel", "AbsRel"), ("rmse", "RMSE"))
        )
        for rival in ("thesis fast", INTERPOLATION)
    )
    return {
        "data": data.title,
        "split": data.rule,
        "frames": frames[""],
        "max_depth_m": max_depth_m,
        "ring_step": trial.ring_step,
        "ring_choices": len(choices),
        "tunings": sum(choice["tunings"] for choice in choices),
        "fallbacks": sum(choice["fallbacks"] for choice in choices),
        "summary": f"Fusion with 1 ring in {trial.ring_step}: {'; '.join(changes)}.",
        "rows": rows,
        "protocols": protocols,
    }
