"""`jdepth evaluate`: a model's scores against measured depth."""

import argparse
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

from ml_collections import ConfigDict

import jdepth
from jdepth import memory, spec
from jdepth.cli import backend_options, input_options
from jdepth.data import folder, public
from jdepth.errors import UserError
from jdepth.metrics.protocols import PROTOCOLS
from jdepth.pipeline import catalogue
from jdepth.report import tables
from jdepth.runtime import exported, model_folder
from jdepth.stages import evaluate

FORMAT_VERSION = 1


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model, run or export folder, or a bundled name")
    parser.add_argument(
        "data", metavar="DATA", help="a labelled folder, the root of a data set, or streets[:CONDITION]"
    )
    parser.add_argument("--beside", metavar="MODEL", help="another model to score on the same pixels")
    parser.add_argument("--protocol", action="append", choices=PROTOCOLS, help="default: those of the data")
    frames = parser.add_mutually_exclusive_group()
    frames.add_argument(
        "--list", type=Path, metavar="FILE", help="the KITTI frames or nuScenes scenes to score"
    )
    frames.add_argument("--all", action="store_true", help="score a data set's training frames too")
    input_options.add_camera(parser)
    input_options.add_depth_scale(parser)
    backend_options.add(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args(argv)

    config = spec.defaults()
    _name_data(config.target, args.data)
    data = config.target
    if args.list and data.name not in ("kitti", "nuscenes"):
        raise UserError(f"--list is for KITTI raw and nuScenes, and {args.data} is neither.")
    if (args.camera or args.depth_scale) and data.name != "folder":
        raise UserError(
            f"{args.data} has its own calibration and unit. Leave out --camera and --depth-scale."
        )
    everything = args.all or data.name == "folder"
    data.update(hold_out=not everything, camera=str(args.camera or ""), depth_scale=args.depth_scale)
    data.test_list = str(args.list or "")
    config = spec.resolve(config)
    models = {"model": model_folder.load(args.model)}
    if args.beside:
        models["beside"] = model_folder.load(args.beside)

    config.model.update(catalogue.model_settings(models["model"].card))
    if data.name == "folder" and (own := input_options.fallback_camera(args.model, args.data, args.camera)):
        config.target.camera = str(own)
    dataset = catalogue.open_dataset(config.target, config.model, "target")
    if everything:
        rule = "none, so the scores mean little if the model has seen these frames"
        dataset = dataclasses.replace(dataset.all_scored(), rule=rule)
    if not dataset.test_count:
        raise UserError(f"{args.data} has no frames with depth to score.")
    options, running = backend_options.given(args), {}
    if options or exported.is_export(args.model):
        running["model"] = jdepth.load(args.model, **options)
    if args.beside and exported.is_export(args.beside):
        running["beside"] = jdepth.load(args.beside)
    memory.keep_scratch()
    scores, _ = evaluate.run(models, dataset, args.protocol or (), exported=running)
    print(
        json.dumps({"format_version": FORMAT_VERSION, **scores}, indent=2)
        if args.json
        else tables.as_text(scores)
    )


def _name_data(data: ConfigDict, text: str) -> None:
    path, (name, _, condition) = Path(text), text.partition(":")
    if name == "streets" and not path.exists():
        data.update(name="streets", condition=condition or "day")
    elif known := public.name_of(path):
        data.update(name=known, root=text)
    elif not path.is_dir():
        raise UserError(f"{text} is not a folder. Name a labelled folder, a data set's root, or streets.")
    elif folder.has_depth_images(path):
        data.update(name="folder", root=text)
    else:
        raise UserError(f"{text} has no depth images to score against. {folder.HELP}")
