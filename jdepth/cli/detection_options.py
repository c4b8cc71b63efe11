"""What `vmap`, `realtime` and `trigger` share: reading boxes, and giving out results."""

import argparse
import contextlib
import json
import logging
import math
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jdepth
from jdepth import files
from jdepth.detection import detection_files, truth_files
from jdepth.detection.boxes import Detections, GroundTruth
from jdepth.errors import UserError

FORMAT_VERSION = 1
_RESULTS, _REPORT = "results.json", "report.html"
_log = logging.getLogger(__name__)


def number(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError
    return value


def share(text: str) -> float:
    if not 0 <= (value := float(text)) <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not a share from 0 to 1")
    return value


def size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,5})[xX×,]([1-9]\d{0,5})", text)
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a width and height such as 1920x1080")
    return int(match[1]), int(match[2])


def list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def comma_separated(text: str) -> list[Any]:
        return [kind(part.strip()) for part in text.split(",")]

    return comma_separated


def pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals and value):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def add_input_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading boxes").add_argument
    add("--gt-format", choices=truth_files.FORMATS, help="default: recognised from the files")
    add("--detections-format", choices=detection_files.FORMATS, help="default: recognised from the files")
    add("--min-score", type=number, metavar="S", help="drop detections that score less")
    add("--classes", type=list_of(str), metavar="A,B", help="score only these classes of the ground truth")
    add("--rename", type=pair, action="append", metavar="OLD=NEW", help="a detector's class, as annotated")
    add("--class-names", type=Path, metavar="FILE", help="the names of a detector's class numbers")
    add("--mot-classes", type=list_of(int), default=[1], metavar="N,N", help="default: 1, pedestrians")
    add("--frame-offset", type=int, default=0, metavar="N", help="add this to the detections' frame numbers")
    add("--frame-list", type=Path, metavar="FILE", help="ImageNet VID's list of frames, such as val.txt")
    add("--image-size", type=size, metavar="WxH", help="of the annotated images, if the files do not say")


def add_output_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("--out", type=Path, metavar="DIR", help="write results.json and report.html here")
    add("--overwrite", action="store_true", help="replace this command's earlier results there")


def read_truth(path: Path, args: argparse.Namespace) -> GroundTruth:
    truth = truth_files.read_ground_truth(
        path, args.gt_format, image_size=args.image_size, mot_classes=args.mot_classes
    )
    return truth_files.keep_classes(truth, args.classes) if args.classes else truth


def read_detections(
    path: Path, truth: GroundTruth, args: argparse.Namespace, needs_scores: bool = False
) -> Detections:
    detections = detection_files.read_detections(
        path,
        truth,
        args.detections_format,
        rename=dict(args.rename or []),
        class_names=args.class_names and detection_files.read_class_names(args.class_names),
        frame_offset=args.frame_offset,
        frame_list=args.frame_list,
    )
    score = detections.score
    if (needs_scores or args.min_score is not None) and len(score) > 1 and score.min() == score.max():
        _log.warning("%s: all scores are equal, so boxes rank by frame. Scores go in a column `score`.", path)
    if args.classes:
        detections = detections.take(truth_files.class_mask(truth, args.classes)[detections.label])
    return detections if args.min_score is None else detections.take(detections.score >= args.min_score)


def given(args: argparse.Namespace, **fields: str) -> dict[str, Any]:
    """For each field whose option was typed, that option's value."""
    return {
        field: getattr(args, option) for field, option in fields.items() if getattr(args, option) is not None
    }


def check_output(args: argparse.Namespace, command: str) -> None:
    """Called before the work too, so that no one waits to be refused."""
    if args.out is None:
        return
    if args.out.exists() and not args.out.is_dir():
        raise UserError(f"{args.out} is a file. Give --out a folder.")
    if present := [args.out / name for name in (_RESULTS, _REPORT) if (args.out / name).exists()]:
        # A detector's boxes are often called results.json, and so are a training run's scores.
        if not _is_from(command, args.out / _RESULTS):
            raise UserError(
                f"{present[0]} exists, and `jdepth {command}` did not write it. Choose another --out."
            )
        if not args.overwrite:
            raise UserError(f"{present[0]} exists already. Choose another --out, or pass --overwrite.")


def _is_from(command: str, results: Path) -> bool:
    with contextlib.suppress(UserError, LookupError, TypeError):
        return files.read_json(results)["format"] == f"jdepth-{command}"
    return False


def give_out(
    args: argparse.Namespace,
    command: str,
    results: dict[str, Any],
    text: Sequence[object],
    page: Callable[[], str],
) -> None:
    stamped = {"format": f"jdepth-{command}", "format_version": FORMAT_VERSION, "jdepth": jdepth.__version__}
    stamped |= results
    if args.out:
        with files.stage_inside(args.out) as stage:
            files.write_json(stage / _RESULTS, stamped)
            files.write_text(stage / _REPORT, page())
            check_output(args, command)
            (args.out / _REPORT).unlink(missing_ok=True)  # It must never be seen beside newer results.
            for name in (_RESULTS, _REPORT):
                (stage / name).replace(args.out / name)
    print(json.dumps(stamped, indent=2, allow_nan=False) if args.json else "\n\n".join(map(str, text)))
    if args.out:
        print(f"Wrote {args.out / _REPORT}", file=sys.stderr)
