"""`jdepth predict` with LiDAR."""

import argparse
import dataclasses
import logging
from collections.abc import Iterator
from typing import Any

from jdepth import lidar_api
from jdepth.cli import backend_options
from jdepth.data.ranging import Ranging
from jdepth.data.recording import Frame, Recording
from jdepth.distillation.readings import Reading
from jdepth.errors import UserError
from jdepth.runtime import output_folder
from jdepth.runtime.batch_prediction import Estimate, read_ahead, write_estimates

_SCENE_GAP_S = 5.0

log = logging.getLogger(__name__)


def run(args: argparse.Namespace, overrides: dict[str, str], recording: Recording, ranging: Ranging) -> None:
    if args.save_model:
        output_folder.check_free(args.save_model)
        if args.out.resolve().is_relative_to(args.save_model.resolve()):
            raise UserError(f"{args.save_model} would hold the depth too. Name another folder for the model.")
    settings = _settings(overrides) | ({"mode": args.mode} if args.mode else {})
    unaided = 0
    with lidar_api.LidarPredictor(args.model, **backend_options.given(args), **settings) as predictor:
        stream = predictor.stream

        def readings() -> Iterator[tuple[Frame, Reading]]:
            scene, previous_s = 0, 0.0
            for frame, points in ranging.paired(read_ahead(recording.frames())):
                scene += abs((frame.time_s or 0) - previous_s) > _SCENE_GAP_S
                previous_s = frame.time_s or 0
                yield frame, stream.prepare(frame.image, frame.camera, points, scene)

        def estimates() -> Iterator[Estimate]:
            nonlocal unaided
            # Reading, the network and fusion each have a thread.
            for frame, inference in read_ahead(stream.infer_all(readings())):
                outcome = stream.complete(inference)
                unaided += not outcome.returns
                facts = {"returns": outcome.returns, "rejected": outcome.rejected, "tuned": outcome.tuned}
                yield Estimate(frame, outcome.depth, bool(outcome.returns), facts)

        about = {"lidar": {"origin": ranging.origin, **dataclasses.asdict(predictor.settings)}}
        write_estimates(estimates(), predictor.card, args.model, recording, args.out, args.format, about)
    if unaided:
        log.warning(
            "%d of %d frames had too few returns, and have the camera's own depth.", unaided, len(recording)
        )
    if args.save_model:
        predictor.save(args.save_model)
        log.info("Wrote the camera-only model to %s.", args.save_model)


def _settings(overrides: dict[str, str]) -> dict[str, Any]:
    if not overrides:
        return {}
    from jdepth import spec

    config = spec.defaults()
    for key, text in overrides.items():
        spec.override(config, key, text)
        if not key.startswith("distill."):
            raise UserError(f"{key} has no effect on prediction. Only the distill keys have.")
    return {key.removeprefix("distill."): config[key] for key in overrides}
