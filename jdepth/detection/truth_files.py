"""Reads ground truth from a file or a folder, in whichever format it has."""

import configparser
import dataclasses
import logging
import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jdepth import files
from jdepth.detection import classes as class_names
from jdepth.detection import coco_files, vid_files
from jdepth.detection.box_tables import BoxTable, read_truth_table, swapped
from jdepth.detection.boxes import GroundTruth, Role, Video
from jdepth.detection.tables import Words
from jdepth.errors import UserError

FORMATS = ("mot", "vid", "coco", "vmap")
TABLE_SUFFIXES = (".txt", ".csv", ".tsv")
_MAX_FILES = 3_000_000  # ImageNet VID's training set has 1.1 million annotations and as many images.
# Person on a vehicle, static person, distractor and reflection; MOT20 adds other vehicles.
_MOT_DISTRACTORS = (2, 7, 8, 12)
_MOT20_DISTRACTORS = (*_MOT_DISTRACTORS, 6)
_log = logging.getLogger(__name__)


def read_ground_truth(
    path: Path | str,
    format: str | None = None,
    *,
    image_size: tuple[int, int] | None = None,
    mot_classes: Collection[int] = (1,),
) -> GroundTruth:
    """Reads any of `FORMATS`, or tables whose header names their columns.

    Args:
        image_size: (width, height) of every video, in place of what the files say.
        mot_classes: the MOTChallenge classes to score, together, as "pedestrian".
    """
    path = Path(path)
    if format not in (None, *FORMATS):
        raise UserError(f"There is no ground-truth format {format!r}. Choose from {', '.join(FORMATS)}.")
    found = list_files(path)
    xml = [name for name in found if name.lower().endswith(".xml")]
    if format == "vid" or (format is None and xml):
        truth = vid_files.read_truth(path, xml)
    elif format == "coco" or (format is None and path.suffix.lower() == ".json"):
        truth = coco_files.read_truth(path)
    else:
        truth = _from_tables(path, _table_files(path, found), format, mot_classes)
    truth.counted()
    if image_size:
        videos = tuple(dataclasses.replace(video, size_wh=image_size) for video in truth.videos)
        truth = dataclasses.replace(truth, videos=videos)
    return truth


def keep_classes(truth: GroundTruth, names: Sequence[str]) -> GroundTruth:
    return truth.take(class_mask(truth, names)[truth.label])


def class_mask(truth: GroundTruth, names: Sequence[str]) -> np.ndarray:
    """[len(truth.classes)] bool, true for the named classes."""
    index = {class_names.canonical(name): position for position, name in enumerate(truth.classes)}
    for name in names:
        if class_names.canonical(name) not in index:
            raise UserError(
                f"{truth.source} has no class {name!r}, only {class_names.listing(truth.classes)}."
            )
    return np.isin(np.arange(len(truth.classes)), [index[class_names.canonical(name)] for name in names])


def list_files(path: Path) -> list[str]:
    """`path` itself, or the visible files below it, sorted."""
    if not path.exists():
        raise UserError(f"{path} does not exist. Check the path.")
    if not path.is_dir():
        return [str(path.absolute() if path.parent == Path() else path)]
    found: list[str] = []
    seen = set()
    for folder, folders, names in os.walk(path, followlinks=True):
        real = os.path.realpath(folder)
        # img1 holds a MOTChallenge sequence's images, and a link may lead back up the tree.
        folders[:] = [name for name in folders if name[0] != "." and name != "img1" and real not in seen]
        if real not in seen:
            found += [f"{folder}{os.sep}{name}" for name in names if name[0] != "."]
        seen.add(real)
        if len(found) > _MAX_FILES:
            raise UserError(f"{path} holds more than {_MAX_FILES:,} files. Name the folder of one split.")
    return sorted(found)


def video_name(path: Path) -> str:
    """`NAME/gt/gt.txt`, `NAME/det/det.txt`, `NAME/gt.txt` and `NAME.txt` are all of the video NAME."""
    if path.stem.lower() not in ("gt", "det", "res"):
        return path.stem
    return _sequence_folder(path).name


def _sequence_folder(path: Path) -> Path:
    folder = Path(os.path.normpath(path.absolute())).parent
    return folder.parent if folder.name.lower() in ("gt", "det") else folder


def _table_files(path: Path, found: list[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    tables = [Path(name) for name in found if name.lower().endswith(TABLE_SUFFIXES)]
    tables = [table for table in tables if table.stem.lower() == "gt"] or [
        table for table in tables if table.parent == path and table.stem.lower() != "readme"
    ]
    if not tables:
        if any(Path(name).stem.lower() == "det" for name in found):
            raise swapped(path, "detections")
        raise UserError(
            f"{path} holds no ground truth: no gt.txt, no XML files and no table for each video. "
            "For COCO, name the JSON file itself."
        )
    return tables


def _from_tables(
    root: Path, paths: list[Path], format: str | None, mot_classes: Collection[int]
) -> GroundTruth:
    tables = [read_truth_table(path, format) for path in paths]
    formats = {table.format for table in tables if len(table)}
    if len(formats) > 1:
        raise UserError(f"{root} mixes the formats {' and '.join(sorted(formats))}. Keep to one in a folder.")
    videos: list[Video] = []
    spellings: list[str] = []
    track_names: list[str] = []
    parts = []
    for table in tables:
        columns, count = table.columns, len(table)
        one = np.zeros(count, np.int64)
        video = columns.get("video", Words([video_name(table.path)], one))
        label = columns.get("label", Words(["pedestrian" if table.format == "mot" else "object"], one))
        track = columns.get("track", Words(["-1"], one))
        parts.append(
            {
                "frame": columns["frame"],
                "track": track.codes + len(track_names),
                "xyxy": columns["xyxy"],
                "label": label.codes + len(spellings),
                "video": video.codes + len(videos),
                "role": _roles(table, mot_classes),
                "distance_m": columns.get("distance_m", np.full(count, np.nan)),
            }
        )
        spellings += label.names
        track_names += track.names
        videos += [_describe(class_names.spell(name), table) for name in video.names]
    if len({video.name for video in videos}) < len(videos):
        raise UserError(f"{root} holds two videos of the same name. Name the folder of one split.")
    joined: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    merged, joined["label"] = class_names.merge_spellings(spellings, joined["label"])
    joined["track"] = Words(track_names, joined["track"])
    if np.isnan(joined["distance_m"]).all():
        del joined["distance_m"]
    truth = GroundTruth.from_arrays(**joined, videos=videos, classes=merged, source=str(root))
    return dataclasses.replace(truth, format=formats.pop() if formats else "vmap")


def _roles(table: BoxTable, mot_classes: Collection[int]) -> np.ndarray:
    ones = np.ones(len(table))
    wanted = (table.columns.get("flag", ones) != 0) & (table.columns.get("ignore", 0 * ones) == 0)
    roles = np.where(wanted, Role.COUNTED, Role.IGNORED)
    if "mot_class" in table.columns:
        mot_class = table.columns["mot_class"]
        other = ~np.isin(mot_class, [-1, *mot_classes])
        distractors = _MOT20_DISTRACTORS if "MOT20" in video_name(table.path).upper() else _MOT_DISTRACTORS
        roles[other] = np.where(np.isin(mot_class[other], distractors), Role.IGNORED, Role.UNSCORED)
        if np.any(other & wanted):
            left_out = ",".join(f"{number:g}" for number in np.unique(mot_class[other & wanted])[:20])
            _log.warning(
                "%s: classes %s are not scored. To score them, pass --mot-classes.", table.path, left_out
            )
    return roles


def _describe(name: str, table: BoxTable) -> Video:
    if table.format not in ("mot", "columns"):
        return Video(name)
    first = int(table.columns["frame"].min(initial=1) >= 1)  # MOT counts from 1, but not every tool does.
    info = _sequence_folder(table.path) / "seqinfo.ini"
    if not info.is_file() or table.path.stem.lower() != "gt":
        return Video(name, first if table.format == "mot" else 0)
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#", ";"))
    try:
        parser.read_string("\n".join(line.strip() for line in files.read_text(info, 1 << 20).split("\n")))
        about = {key: value.strip("\"'") for section in parser.values() for key, value in section.items()}
        size = (
            (int(about["imwidth"]), int(about["imheight"]))
            if about.get("imwidth") and about.get("imheight")
            else None
        )
        fps = float(about.get("framerate") or 0)
        return Video(name, first, int(about.get("seqlength") or 0) or None, size, fps or None)
    except (configparser.Error, ValueError) as error:
        raise UserError(
            f"{info} cannot be read ({str(error).splitlines()[0]:.120}). Correct or remove it."
        ) from None
