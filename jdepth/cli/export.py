"""`jdepth export`: a folder to copy to a board."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jdepth.cli import input_options
from jdepth.data import calibration
from jdepth.data.recording import Frame, Recording, open_recording
from jdepth.errors import UserError
from jdepth.export import destination, frames
from jdepth.geometry.lens import Lens
from jdepth.report import export as report
from jdepth.runtime import exported, model_folder
from jdepth.runtime.model_folder import Card

_log = logging.getLogger(__name__)


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model folder, a run's folder or a bundled name")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--frames",
        type=Path,
        metavar="INPUT",
        help="a folder, a video or a bag from the board's camera, to calibrate int8 and measure errors on",
    )
    input_options.add_camera(parser)
    input_options.add_topic(parser)
    args = parser.parse_args(argv)
    if args.topic and not args.frames:
        parser.error("--topic needs --frames")

    model = model_folder.load(args.model)
    destination.earlier_export(args.out, model.fingerprint)
    if args.frames:
        chosen, lens = _from_recording(open_recording(args.frames, args.camera, args.topic), model.card)
    else:
        chosen, lens = frames.simulated(model.card), None
    if not lens and (calibration_file := args.camera or exported.camera_file(args.model)):
        lens = _from_calibration(calibration_file, model.card)
        _log.info("Camera: %s.", calibration_file)
    _log.info("Converting the model, and checking each variant against JAX.")
    from jdepth.export import writing  # Loading JAX takes seconds, so mistakes are found before it.

    print(report.section(writing.write(model, args.out, chosen, lens)))
    if not chosen.calibration:
        print(f"For int8, give --frames with at least {frames.LEAST_FOR_INT8} frames from your surroundings.")
    if not lens:
        print("The metres hold for the camera that the model last learnt from. For another, give --camera.")
    print(f"Copy {args.out} to a board with JetPack 4.6 or later, and there run: python3 run.py")


def _from_recording(recording: Recording, card: Card) -> tuple[frames.Frames, Lens | None]:
    lenses = set()

    def noted(frame: Frame) -> np.ndarray:
        lenses.add(frame.undistortion.lens if frame.undistortion else None)
        return frame.image

    indices = np.linspace(0, len(recording) - 1, frames.WANTED).round().astype(int).tolist()
    chosen = frames.split(map(noted, recording.frames(indices)), card, str(recording.path))
    if len(lenses) > 1:
        raise UserError(
            f"The frames of {recording.path} differ in size or lens. Give frames from one camera."
        )
    if lens := lenses.pop():
        _log.info("Camera: %s.", recording.camera_origin)
    return chosen, lens


def _from_calibration(path: Path, card: Card) -> Lens:
    lenses = calibration.read_calibration(path)
    sizes = {each.size_hw for each in lenses.candidates}
    if len(sizes) == 1 and (size := sizes.pop()):
        return lenses.lens(size)
    try:
        return lenses.lens((card.camera.height, card.camera.width))
    except UserError:
        raise UserError(
            f"{path} does not give one image size. Add --frames with a picture from that camera."
        ) from None
