"""`jdepth predict`: depth in metres for every frame of a recording."""

import argparse
import logging
from collections.abc import Sequence
from pathlib import Path

import jdepth
from jdepth.cli import backend_options, input_options, lidar_options
from jdepth.data.ranging import open_ranging
from jdepth.distill_settings import MODES
from jdepth.errors import UserError
from jdepth.geometry.smoothing import DEFAULT_MEMORY, Smoother
from jdepth.runtime import output_folder, outputs
from jdepth.runtime.batch_prediction import estimates_of, write_estimates

_log = logging.getLogger(__name__)
_FORMATS = ",".join(outputs.FORMATS)


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    input_options.add_model_and_input(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new or empty folder")
    parser.add_argument(
        "--format", type=_formats, default="npy,preview", help=f"any of {_FORMATS} (default: %(default)s)"
    )
    parser.add_argument(
        "--smooth",
        type=float,
        nargs="?",
        const=DEFAULT_MEMORY,
        metavar="MEMORY",
        help="steady a video's depth; the weight of earlier frames is %(const)s unless you give another",
    )
    backend_options.add(parser)
    group = lidar_options.add(parser)
    group.add_argument(
        "--mode", choices=MODES, help="when the network is tuned on the returns (default: fast)"
    )
    group.add_argument("--save-model", type=Path, metavar="DIR", help="also teach a camera-only model")
    args, overrides = _parse(parser, argv)

    # Loading a model takes seconds, so mistakes in the input and the output are reported first.
    recording = input_options.recording(args)
    output_folder.earlier_output(args.out, args.input)
    next(recording.frames([0]))
    returns = lidar_options.given(args)
    ranging = open_ranging(recording, returns) if returns else None
    if not ranging and (args.mode or args.save_model or args.depth_scale or overrides):
        raise UserError("--mode, --save-model, --depth-scale and --spec need --sparse-depth or --lidar.")
    if ranging and args.smooth:
        raise UserError("--smooth would move depth away from the LiDAR's returns. Leave it out.")
    smoother = Smoother(args.smooth) if args.smooth else None
    recording.announce()
    if ranging:
        from jdepth.cli import predict_lidar

        _log.info("LiDAR: %s.", ranging.origin)
        predict_lidar.run(args, overrides, recording, ranging)
    else:
        predictor = jdepth.load(args.model, **backend_options.given(args))
        estimates = estimates_of(predictor, recording, smoother)
        about = {"smoothing": args.smooth} if smoother else {}
        write_estimates(estimates, predictor.card, args.model, recording, args.out, args.format, about)
    count = f"{len(recording):,} frame{'s' * (len(recording) > 1)}"
    _log.info(
        "Wrote %s for %s to %s. Its prediction.json gives the units.", ", ".join(args.format), count, args.out
    )


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> tuple[argparse.Namespace, dict[str, str]]:
    parser.epilog = "LiDAR settings can be changed with --spec.distill.KEY=VALUE; see docs/lidar.md."
    if not any(word.startswith("--spec.") for word in argv):
        return parser.parse_args(argv), {}
    from jdepth.cli import spec_options  # Plain prediction starts sooner without it.

    return spec_options.parse(parser, argv)


def _formats(text: str) -> list[str]:
    names = list(dict.fromkeys(text.lower().replace(",", " ").split()))
    if not names or not set(names) <= set(outputs.FORMATS):
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of {_FORMATS}")
    return names
