"""Checks without labels, on frames withheld from fitting, that adapted weights are no worse."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jdepth.geometry import lidar
from jdepth.geometry.spreading import interpolate_at
from jdepth.inference import Predictor
from jdepth.labelling.wavering import wavering
from jdepth.runtime.model_folder import Arrays, Model
from jdepth.types import Sample

SHARES = (1.0, 0.5)  # Of the way from the first weights to the adapted ones, in the order tried.
_BLOCKS = (0.2, 0.5, 0.8)  # Neighbouring frames are near copies, so whole stretches are withheld.
_BLOCK_SHARE = 0.04
_MIN_RELIEF = 0.5
_MIN_VARIETY = 0.25
_MAX_DRIFT = 1.25
_FAMILIAR_STRANGENESS = 1.35


class Check(NamedTuple):
    name: str
    value: float
    limit: str
    passed: bool


@dataclasses.dataclass(frozen=True)
class Verdict:
    """`share` is 0 if every trial failed."""

    share: float
    weights: Arrays
    trials: dict[float, list[Check]]

    @property
    def failures(self) -> list[str]:
        """Of the fully adapted weights."""
        return [check.name for check in self.trials[SHARES[0]] if not check.passed]

    def record(self) -> list[dict[str, Any]]:
        return [
            {"share": share, "checks": [check._asdict() for check in checks]}
            for share, checks in self.trials.items()
        ]


def withheld(count: int) -> list[int]:
    length = max(1, round(_BLOCK_SHARE * count))
    return sorted({int(centre * count) - length // 2 + n for centre in _BLOCKS for n in range(length)})


def examiner(
    model: Model,
    references: Sequence[Sample],
    own_wavering: float,
    source: Sequence[Sample],
    max_error_ratio: float,
) -> Callable[[Arrays], list[Check]]:
    """`references` are target frames with the `points` that the footage gives. `source` has depth."""
    first = Predictor(model)
    before, known_before = (_predict(first, samples) for samples in (references, source))
    strangeness = _ratio(own_wavering, wavering(first, source)) if source else 0.0

    def examine(weights: Arrays) -> list[Check]:
        predictor = Predictor(dataclasses.replace(model, weights=weights))
        found = checks(before, _predict(predictor, references), references, max_error_ratio)
        if source:
            known_after, max_depth_m = _predict(predictor, source), model.card.max_depth_m
            found.append(forgetting(known_before, known_after, source, max_depth_m, strangeness))
        return found

    return examine


def _predict(predictor: Predictor, samples: Sequence[Sample]) -> list[np.ndarray]:
    return [predictor.predict_small(sample.image, sample.camera) for sample in samples]


def judge(first: Arrays, adapted: Arrays, examine: Callable[[Arrays], list[Check]]) -> Verdict:
    trials = {}
    for share in SHARES:
        weights = {name: share * adapted[name] + (1 - share) * first[name] for name in first}
        trials[share] = examine(weights)
        if all(check.passed for check in trials[share]):
            return Verdict(share, weights, trials)
    return Verdict(0.0, first, trials)


def forgetting(
    before: Sequence[np.ndarray],
    after: Sequence[np.ndarray],
    source: Sequence[Sample],
    max_depth_m: float,
    strangeness: float,
) -> Check:
    """Where the target is like the source, the source's scenes stand for those that the footage lacks.

    `strangeness` is how much more the model wavers on the target. The greater, the more it may forget.
    """

    def error(depths: Sequence[np.ndarray]) -> float:
        errors = []
        for depth, truth in zip(depths, map(lidar.depth_map, source), strict=True):
            if (scored := (truth > 0) & (truth < max_depth_m)).any():
                errors.append(np.sqrt(np.mean((depth - truth)[scored] ** 2)))
        return sum(errors)

    limit = round(max(1.0, strangeness / _FAMILIAR_STRANGENESS), 2)
    return _at_most("forgetting", _ratio(error(after), error(before)), limit)


def checks(
    before: Sequence[np.ndarray],
    after: Sequence[np.ndarray],
    references: Sequence[Sample],
    max_error_ratio: float,
) -> list[Check]:
    old, new = np.log(before), np.log(after)
    if not np.isfinite(new).all():
        return [Check("finite depth", float(np.isfinite(new).mean()), "1", False)]
    found = [
        _at_least(
            "relief within frames", _ratio(*(x.std(axis=(1, 2)).mean() for x in (new, old))), _MIN_RELIEF
        ),
        _at_least(
            "variety between frames", _ratio(*(x.std(axis=0).mean() for x in (new, old))), _MIN_VARIETY
        ),
    ]
    read = [
        (
            interpolate_at(was, sample.points, sample.camera),
            interpolate_at(now, sample.points, sample.camera),
            sample.points[:, 2],
        )
        for was, now, sample in zip(before, after, references, strict=True)
        if sample.points is not None and len(sample.points)
    ]
    if not read:
        return [*found, _steady(np.exp(np.median(new - old)))]
    was, now, wanted = map(np.concatenate, zip(*read, strict=True))
    relative = _ratio(*(np.abs(np.log(depth / wanted)).mean() for depth in (now, was)))
    metres = _ratio(*(np.abs(depth - wanted).mean() for depth in (now, was)))
    return [
        *found,
        _steady(np.median(now / wanted)),
        _at_most("relative misfit", relative, max_error_ratio),
        _at_most("misfit in metres", metres, 1),
    ]


def _ratio(after: float, before: float) -> float:
    return float((after + 1e-4) / (before + 1e-4))


def _at_least(name: str, value: float, limit: float) -> Check:
    return Check(name, value, f"≥ {limit:g}", value >= limit)


def _at_most(name: str, value: float, limit: float) -> Check:
    return Check(name, value, f"≤ {limit:g}", value <= limit)


def _steady(scale: float) -> Check:
    low = 1 / _MAX_DRIFT
    return Check("scale", float(scale), f"{low:g} to {_MAX_DRIFT:g}", bool(low <= scale <= _MAX_DRIFT))
