"""`jdepth vmap`: scores a video object detector by the sets of boxes that it finds."""

import argparse
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from jdepth.cli import detection_options as options
from jdepth.detection import vmap
from jdepth.detection.bias import bias_study
from jdepth.detection.coco_ap import coco_summary
from jdepth.detection.frames import FrameFiles
from jdepth.detection.nms import temporal_nms
from jdepth.detection.sets import CRITERIA
from jdepth.errors import UserError
from jdepth.report import detection_text


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    args = _parse(parser, argv)
    rules = _rules(args)
    if args.bias and args.frames_only:
        raise UserError("The bias study compares VmAP with mAP, so it cannot go with --frames-only.")
    options.check_output(args, "vmap")
    truth = options.read_truth(args.gt, args)
    if not args.frames_only:
        truth.track_ids()
    frames = args.frames and FrameFiles(args.frames, truth)
    detections = options.read_detections(args.detections, truth, args, needs_scores=True)
    if args.temporal_nms is not None:
        detections = temporal_nms(truth, detections, args.temporal_nms)

    evaluation = vmap.Evaluation(truth, detections, rules, frames)
    results = {
        "ground_truth": {"path": str(args.gt), "format": truth.format},
        "detector": {"path": str(args.detections), "format": detections.format},
        "preset": args.preset if rules == vmap.PRESETS[args.preset] else f"{args.preset}, changed",
        "rules": dataclasses.asdict(rules) | {"temporal_nms": args.temporal_nms, "min_score": args.min_score},
        **evaluation.results(args.precision, args.frames_only),
    }
    if args.coco or args.frames_only:
        results["coco"] = coco_summary(truth, detections)
    if args.bias:
        results["bias"] = bias_study(evaluation, frames, args.seed)

    def page() -> str:
        from jdepth.report import vmap as report

        return report.render(results, evaluation)

    options.give_out(args, "vmap", results, detection_text.vmap_sections(results), page)


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("gt", type=Path, metavar="GT", help="ground truth with track ids: a file or a folder")
    add("detections", type=Path, metavar="DETECTIONS", help="a file, or a folder with a file for each video")
    add(
        "--preset", choices=vmap.PRESETS, default="paper", help="the paper's rules (default) or its program's"
    )
    add(
        "--precision", type=options.share, metavar="P", help="operating points at this precision, not best F1"
    )
    add("--temporal-nms", type=int, metavar="FRAMES", help="suppress repeats first; the paper uses 3 frames")
    add("--coco", action="store_true", help="add COCO's twelve figures")
    add("--frames-only", action="store_true", help="only frame mAP and COCO AP, which need no track ids")
    add("--bias", action="store_true", help="add the bias study")
    add("--seed", type=int, default=0, help="of the bias study's simulated detector")
    add("--frames", type=Path, metavar="PATH", help="images or videos, for sets by appearance and for --bias")
    add = parser.add_argument_group("changing the preset").add_argument
    add("--iou", type=options.share, help="a detection must overlap a box by more than this")
    add("--vid-thresholds", action="store_true", default=None, help="lower it for small boxes, as VID does")
    add("--sets", type=options.list_of(str), metavar="A,B", help=f"cut sets by any of {', '.join(CRITERIA)}")
    add("--set-overlap", type=options.share, metavar="THETA", help="overlap with the anchor that a box needs")
    add("--set-shift", type=int, metavar="PIXELS", help="how far the anchor may move (default: 10)")
    add("--set-frames", type=int, metavar="N", help="length of a set by time (default: 40)")
    add("--set-distance", type=options.number, metavar="D", help="between histograms (default: 27000)")
    add("--keyframe-step", type=int, metavar="N", help="default: 10")
    options.add_input_options(parser)
    options.add_output_options(parser)
    return parser.parse_args(argv)


def _rules(args: argparse.Namespace) -> vmap.Rules:
    preset = vmap.PRESETS[args.preset]
    sets = options.given(
        args,
        min_overlap="set_overlap",
        max_shift_px="set_shift",
        max_frames="set_frames",
        max_histogram_distance="set_distance",
    )
    return dataclasses.replace(
        preset,
        sets=dataclasses.replace(preset.sets, criteria=tuple(args.sets or preset.sets.criteria), **sets),
        **options.given(args, iou="iou", vid_thresholds="vid_thresholds", keyframe_step="keyframe_step"),
    )
