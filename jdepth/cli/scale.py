"""`jdepth scale`: fits one scale to measured distances, and saves it in a copy of the model."""

import argparse
import dataclasses
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import jdepth
from jdepth.cli import input_options, lidar_options
from jdepth.data.distances import Distances
from jdepth.data.ranging import open_ranging
from jdepth.data.recording import Frame
from jdepth.errors import UserError
from jdepth.pipeline.dataset import spread
from jdepth.runtime import model_folder, output_folder, rescaling
from jdepth.types import Camera

FORMAT_VERSION = 1
_MAX_LIDAR_FRAMES = 200
_POOR_FIT = 0.25

log = logging.getLogger(__name__)


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    input_options.add_model_and_input(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for the model")
    parser.add_argument("--distances", type=Path, metavar="FILE", help="a table of frame,x,y,distance_m")
    lidar_options.add(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args(argv)

    output_folder.check_free(args.out)
    model, recording = model_folder.load(args.model), input_options.recording(args)
    returns = lidar_options.given(args)
    if bool(returns) == bool(args.distances):
        raise UserError("Give the measurements as one of --distances, --sparse-depth and --lidar.")

    def camera_of(frame: Frame) -> Camera:
        return frame.camera or model.card.assumed_camera(*frame.input_hw)

    measured: Iterator[tuple[Frame, np.ndarray]]
    if returns:
        ranging = open_ranging(recording, returns)
        chosen = [ranging.indices[n] for n in spread(len(ranging.indices), _MAX_LIDAR_FRAMES)]
        measured = ranging.paired(recording.frames(chosen))
    else:
        table = Distances(args.distances, recording)
        measured = ((one, table.points(one, camera_of(one))) for one in recording.frames(table.indices))

    recording.announce()
    predictor, ratios = jdepth.load(args.model), []
    for frame, points in measured:
        camera = camera_of(frame)
        ratios.append(rescaling.ratios(predictor, frame.image, camera, points))
    found = rescaling.fit(ratios)
    model_folder.save(rescaling.rescaled(model, found, camera), args.out)
    report = {"format_version": FORMAT_VERSION, **dataclasses.asdict(found)}
    print(json.dumps(report, indent=2) if args.json else _describe(found))
    if (found.after or 0) > _POOR_FIT:
        log.warning("One scale explains these points poorly. Check them, or run `jdepth adapt` first.")
    advice = "" if recording.calibrated else " Its scale includes your lens, so use it without --camera."
    log.info("Wrote the model to %s.%s", args.out, advice)


def _describe(found: rescaling.Fit) -> str:
    after = (
        "one point cannot test a fit"
        if found.after is None
        else f"{found.after:.1%} after, on points left out"
    )
    return (
        f"Scale   {found.scale:.3f}\n"
        f"Points  {found.points:,}, in {found.frames:,} frame{'s' * (found.frames > 1)}\n"
        f"Error   {found.before:.1%} before; {after}"
    )
