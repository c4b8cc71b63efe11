"""`jdepth adapt`: a spec made from a model and a recording."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from jdepth import spec
from jdepth.cli import input_options, spec_options
from jdepth.errors import UserError


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="street, which is bundled, or a model's or run's folder"
    )
    parser.add_argument("input", metavar="INPUT", type=Path, help="a folder of frames, a video or a ROS bag")
    parser.add_argument(
        "--out",
        type=spec_options.path,
        required=True,
        metavar="DIR",
        help="a new or empty folder, for the model and its report",
    )
    input_options.add_camera(parser)
    parser.add_argument(
        "--camera-height",
        type=float,
        metavar="METRES",
        help="of the lens above the ground; it gives the metres",
    )
    input_options.add_topic(parser)
    parser.add_argument(
        "--method",
        choices=spec.METHODS,
        default="auto",
        help="what to learn from (default: %(default)s, which is motion and the teacher)",
    )
    parser.add_argument(
        "--teacher",
        default=spec.DEFAULT_TEACHER,
        help="DINOv2 by hub name or folder, an ONNX depth network, or '' for none (default: %(default)s)",
    )
    input_options.add_depth_scale(parser)
    parser.add_argument(
        "--seed", type=int, default=0, help="of the batches and the augmentation (default: 0)"
    )
    args, overrides = spec_options.parse(parser, argv)
    if args.input.is_dir() and args.out.resolve() == args.input.resolve():
        raise UserError(f"{args.out} is the input. Name a new or empty folder.")

    config, labelled = spec.defaults(), args.method == "supervised"
    config.update(stages=("adapt", "evaluate") if labelled else ("adapt",), init=args.model, seed=args.seed)
    config.target.update(name="folder", root=str(args.input), hold_out=labelled, topic=args.topic or "")
    config.target.update(
        camera=str(args.camera or ""), camera_height_m=args.camera_height, depth_scale=args.depth_scale
    )
    config.adapt.update(method=args.method, teacher=args.teacher)
    spec_options.apply(config, overrides)
    with spec_options.resumable("adapt"):
        spec_options.run(config, args.out)
