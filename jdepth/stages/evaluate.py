"""Scoring models against measured depth, always beside the image-blind baseline."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from tqdm import tqdm

from jdepth.data import parallel
from jdepth.errors import UserError
from jdepth.geometry.framing import Framing, resize_smooth
from jdepth.metrics import tally
from jdepth.metrics.protocols import PROTOCOLS
from jdepth.pipeline.dataset import Dataset, spread
from jdepth.runtime.model_folder import Model
from jdepth.runtime.predictor import BasePredictor
from jdepth.types import Sample

if TYPE_CHECKING:
    from jdepth.report.pictures import Comparison

BLIND = "image-blind"


class _View(NamedTuple):
    """A frame as a protocol frames it. `inputs` has each model's image, and `depths` each row's metres."""

    sample: Sample
    inputs: dict[str, np.ndarray]
    depths: dict[str, np.ndarray]


_Views = dict[Framing | None, _View]  # Protocols that frame the image alike share its predictions.


def run(
    models: Mapping[str, Model],
    dataset: Dataset,
    protocols: Sequence[str] = (),
    pictures: int = 0,
    exported: Mapping[str, BasePredictor] | None = None,
) -> tuple[dict[str, Any], list["Comparison"]]:
    """Scores models on the same pixels of the withheld frames. `exported` ones stand in for JAX."""
    first = next(iter(models.values()))
    samples, max_depth_m = dataset.test(first.card.assumed_camera), first.card.max_depth_m
    predictors = {name: (exported or {}).get(name) or _through_jax(model) for name, model in models.items()}
    chosen = {name: PROTOCOLS[name] for name in protocols or dataset.protocols}

    def read(index: int) -> _Views:
        sample, views = samples[index], {}
        blind = resize_smooth(
            first.mean_depth * first.card.metres_per_unit(sample.camera), sample.image.shape[:2]
        )
        for framing, protocol in {protocol.framing: protocol for protocol in chosen.values()}.items():
            view, baseline = (
                protocol.view(one, first.card.image_hw)
                for one in (sample, dataclasses.replace(sample, depth=blind))
            )
            assert baseline.depth is not None
            inputs = {name: predictor.shrunk(view.image) for name, predictor in predictors.items()}
            views[framing] = _View(view, inputs, {BLIND: baseline.depth})
        return views

    def predicted() -> Iterator[_Views]:
        """Only the networks run on this thread."""
        for views in parallel.in_order(read, range(len(samples))):
            for sample, inputs, depths in views.values():
                for name, predictor in predictors.items():
                    small = predictor.predict_small(inputs[name], sample.camera)
                    depths[name] = resize_smooth(small, sample.image.shape[:2])
            yield views

    def score(views: _Views) -> tuple[_View, dict[str, tally.Tally]]:
        found = {}
        for name, protocol in chosen.items():
            sample, _, depths = views[protocol.framing]
            assert sample.depth is not None
            found[name] = tally.of_frame(depths, sample.depth, protocol, max_depth_m)
        return next(iter(views.values())), found

    totals, shown, comparisons = {name: tally.Tally() for name in chosen}, spread(len(samples), pictures), []
    scored = tqdm(
        parallel.in_order(score, predicted()), "evaluate", len(samples), False, unit="frame", disable=None
    )
    for index, ((sample, _, depths), found) in enumerate(scored):
        for name, total in totals.items():
            total.add(found[name])
        if index in shown:
            comparisons.append(_comparison(sample, {name: depths[name] for name in models}))
    if empty := [name for name, total in totals.items() if not total.rows]:
        raise UserError(
            f"{dataset.title} has no depth below {max_depth_m:g} m where the protocol {empty[0]} scores. "
            "Check the depth's unit."
        )
    about = {"data": dataset.title, "split": dataset.rule, "truth": dataset.truth, "max_depth_m": max_depth_m}
    return about | {
        "protocols": {name: total.result(max_depth_m) for name, total in totals.items()}
    }, comparisons


def compare_unlabelled(models: Mapping[str, Model], dataset: Dataset, pictures: int) -> list["Comparison"]:
    footage = dataset.footage(next(iter(models.values())).card.assumed_camera)
    predictors = {name: _through_jax(model) for name, model in models.items()}
    return [
        _comparison(
            Sample(shot.name, shot.image, shot.camera),
            {name: one.predict(shot.image, shot.camera) for name, one in predictors.items()},
        )
        for shot in footage.shots(spread(len(footage), pictures))
    ]


def _through_jax(model: Model) -> BasePredictor:
    from jdepth.inference import Predictor  # Scoring an export needs no JAX.

    return Predictor(model)


def _comparison(sample: Sample, depths: dict[str, np.ndarray]) -> "Comparison":
    from jdepth.report.pictures import Comparison  # It loads Matplotlib, which only a report needs.

    return Comparison(sample.name, sample.image, depths, sample.depth)
