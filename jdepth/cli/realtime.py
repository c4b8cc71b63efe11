"""`jdepth realtime`: scores detectors at the speed at which devices run them, and ranks them."""

import argparse
import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path

from jdepth.cli import detection_options as options
from jdepth.detection import devices, realtime
from jdepth.detection.boxes import Detections, GroundTruth
from jdepth.detection.schedules import Speed
from jdepth.errors import UserError
from jdepth.report import detection_text

_PUBLISHED_SWEEP = ("2", "3", "5", "8", "10", "12", "15")
_log = logging.getLogger(__name__)


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    args = _parse(parser, argv)
    rules = dataclasses.replace(
        realtime.PRESETS[args.preset],
        rows=args.rows and tuple(args.rows),
        dynamic_schedule=args.dynamic_schedule,
        **options.given(args, iou="iou"),
    )
    options.check_output(args, "realtime")
    paths = _name_detectors(args.detections)
    speeds = _speeds(args, list(paths))
    truth = options.read_truth(args.gt, args)
    truth.track_ids()
    evaluations = {
        name: realtime.Evaluation(truth, _read_at_size(path, truth, args), args.video_fps, rules)
        for name, path in paths.items()
    }
    sweep = args.sweep or (_PUBLISHED_SWEEP if args.out or not speeds else ())
    comparison = devices.compare(evaluations, speeds, sweep, args.rank_by)
    runs = [run for ranking in comparison["devices"].values() for run in ranking]
    results = {
        "ground_truth": {"path": str(args.gt), "format": truth.format},
        "preset": args.preset,
        "rules": dataclasses.asdict(rules) | {"min_score": args.min_score},
        **(runs[0] if len(runs) == 1 else {}),
        **comparison,
    }

    def page() -> str:
        from jdepth.report import realtime as report

        return report.render(results)

    options.give_out(args, "realtime", results, detection_text.realtime_sections(results), page)


def _parse(parser: argparse.ArgumentParser, argv: Sequence[str]) -> argparse.Namespace:
    add = parser.add_argument
    add("gt", type=Path, metavar="GT", help="ground truth with track ids: a file or a folder")
    add(
        "detections", nargs="+", metavar="DETECTIONS", help="each detector's boxes in all frames: [NAME=]PATH"
    )
    add("--video-fps", metavar="F", help="such as 15 or 30000/1001; default: as the ground truth states")
    speed = parser.add_mutually_exclusive_group().add_argument
    speed("--detector-fps", metavar="R", help="frames a second that the detectors process")
    speed("--latency", type=Path, metavar="FILE", help="the recorded time of each frame, in place of a rate")
    speed("--devices", type=Path, metavar="FILE", help="a table of each detector's speed on each device")
    add("--latency-unit", choices=("s", "ms", "us"), help="of a trace without a heading")
    add("--sweep", type=options.list_of(str), metavar="R,R", help="also run every detector at these rates")
    add("--rank-by", choices=devices.RANKINGS, default="objects", help="default: objects")
    add("--preset", choices=realtime.PRESETS, default="paper", help="`released` follows the authors' program")
    add("--iou", type=options.share, help="the overlap that a detection needs (default: 0.3)")
    add("--rows", type=options.list_of(options.number), metavar="Y,Y", help="image rows that end the bands")
    add("--detection-size", type=options.size, metavar="WxH", help="if not that of the annotated images")
    add("--dynamic-schedule", action="store_true", help="wait for a fresher frame where that costs nothing")
    options.add_input_options(parser)
    options.add_output_options(parser)
    return parser.parse_intermixed_args(argv)


def _name_detectors(arguments: Sequence[str]) -> dict[str, Path]:
    """Without a name, a detector takes that of its file or, if files share one, its whole path."""
    named = []
    for text in arguments:
        name, equals, path = text.partition("=")
        named.append((name, Path(path)) if equals and not Path(text).exists() else ("", Path(text)))
    stems = [path.resolve().name if path.is_dir() else path.stem for _, path in named]
    taken = [name or stem for (name, _), stem in zip(named, stems, strict=True)]
    paths = {
        name or (stem if taken.count(stem) == 1 else str(path)): path
        for (name, path), stem in zip(named, stems, strict=True)
    }
    if len(paths) < len(named):
        raise UserError("Two detectors have the same name. Give each its own, as NAME=PATH.")
    return paths


def _speeds(args: argparse.Namespace, detectors: Sequence[str]) -> devices.Devices:
    if args.devices:
        return devices.read_devices(args.devices, detectors, args.latency_unit)
    if args.latency:
        speed = devices.read_latencies(args.latency, args.latency_unit)
        return {f"the trace {args.latency.name}": dict.fromkeys(detectors, speed)}
    if args.detector_fps is not None:
        return {
            f"a device at {args.detector_fps} fps": dict.fromkeys(detectors, Speed.steady(args.detector_fps))
        }
    return {}


def _read_at_size(path: Path, truth: GroundTruth, args: argparse.Namespace) -> Detections:
    detections, size = options.read_detections(path, truth, args), args.detection_size
    # The authors' six columns are at 640 × 480, whatever the video's size.
    if size is None and detections.format == "realtime" and realtime.fits_published_size(detections):
        if args.preset == "released":
            size = realtime.PUBLISHED_SIZE
        elif not realtime.fits_published_size(truth):
            _log.warning("%s lies within 640x480. If it was made at that size, pass --detection-size.", path)
    return realtime.rescale(detections, truth, size) if size else detections
