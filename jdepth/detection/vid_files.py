"""ImageNet VID: a folder of XML files for each clip, and result lines that number frames over all clips."""

import collections
import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from jdepth.detection import classes, tables
from jdepth.detection.box_tables import BoxTable
from jdepth.detection.boxes import GroundTruth, Video, inclusive_to_xyxy
from jdepth.errors import UserError

_MAX_XML_BYTES, _MAX_XML_DEPTH = 1 << 20, 16  # A frame takes some kilobytes, and four levels.
_TOO_DEEP = "/".join("*" * _MAX_XML_DEPTH)
_log = logging.getLogger(__name__)


def read_truth(root: Path, xml_files: Sequence[str]) -> GroundTruth:
    """Each folder is a clip, and each file in it is named by its frame number."""
    clips: dict[str, dict[int, str]] = collections.defaultdict(dict)
    for path in xml_files:
        folder, _, name = path.rpartition(os.sep)
        number = name.rpartition(".")[0]
        if not number.isdecimal():
            raise UserError(f"{path} is not named by its frame number, as in 000000.xml. Rename or move it.")
        clips[folder][int(number)] = path

    videos: list[Video] = []
    rows = []
    for folder, frames in sorted(clips.items()):
        size = None
        for frame, path in sorted(frames.items()):
            size, objects = _read_frame(path)
            rows += [(len(videos), frame, *entry) for entry in objects]
        first, files = min(frames), dict.fromkeys(frames, "")
        try:
            videos.append(
                Video(Path(folder).resolve().name, first, max(frames) - first + 1, size, None, files)
            )
        except ValueError as error:
            raise UserError(f"{path} is not a valid ImageNet VID annotation ({error}). Correct it.") from None

    video, frame_numbers, track, name_of, corners = zip(*rows, strict=True) if rows else [()] * 5
    named = tables.Words.of(name_of)
    spellings = list(named.names)
    if {classes.canonical(name) for name in spellings} <= set(classes.VID_CLASSES.values()):
        spellings += classes.VID_CLASSES  # So that a result for any of the 30 is no surprise.
    merged, label = classes.merge_spellings(spellings, named.codes)
    truth = GroundTruth.from_arrays(
        frame_numbers,
        tables.Words.of(track),
        inclusive_to_xyxy(corners),
        label,
        video,
        videos=videos,
        classes=merged,
        source=str(root),
    )
    return dataclasses.replace(truth, format="vid")


def locate_results(results: BoxTable, truth: GroundTruth, frame_list: Path | None) -> BoxTable:
    """Turns indices over all frames into videos and frames. Without a list, they run from 1 in name order."""
    if frame_list is None:
        places = [
            (index, frame)
            for index, video in enumerate(truth.videos)
            for frame in video.image_files
            or range(video.first_frame, video.first_frame + (video.num_frames or 0))
        ]
        indices = np.arange(1, len(places) + 1)
    else:
        indices, places = _read_frame_list(frame_list, truth)
    wanted = results.columns["frame"]
    position = np.searchsorted(indices, wanted)
    unknown = np.append(indices, np.nan)[position] != wanted
    if unknown.any():
        raise UserError(
            f"{results.path} has the frame index {wanted[unknown][0]:.12g}, but "
            f"{frame_list or truth.source} has {len(indices):,} frames, counted from 1. "
            "Pass the list that the detector used with --frame-list, or a folder with a file for each clip."
        )
    video, frame = np.array(places, np.int64).reshape(-1, 2)[position].T
    keep = video >= 0
    if not keep.all():
        _log.warning("%s: left out %d results in clips without ground truth.", results.path, np.sum(~keep))
    columns = {
        name: tables.Words(value.names, value.codes[keep]) if isinstance(value, tables.Words) else value[keep]
        for name, value in {**results.columns, "video_index": video, "frame": frame}.items()
    }
    return BoxTable(results.path, "vid", columns)


def _read_frame(path: str) -> tuple[tuple[int, int] | None, list[tuple[str, str, list[float]]]]:
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (a Path for each of 176,000 files costs seconds)
        content = file.read(min(os.fstat(file.fileno()).st_size, _MAX_XML_BYTES + 1))
    if len(content) > _MAX_XML_BYTES:
        raise UserError(f"{path} is larger than the limit of {_MAX_XML_BYTES:,} bytes for one frame.")
    if b"<!ENTITY" in content:  # Entities can expand a small file without end.
        raise UserError(f"{path} defines XML entities, which no annotation needs. Remove its DOCTYPE.")
    try:
        root = ElementTree.fromstring(content)
        if root.find(_TOO_DEEP) is not None:
            raise UserError(f"{path} is nested deeper than the limit of {_MAX_XML_DEPTH} levels. Correct it.")
        if root.tag != "annotation":
            raise UserError(f"{path} is not an ImageNet VID annotation. Move it out of the ground truth.")
        size = root.find("size")
        objects = [
            (
                (entry.findtext("trackid") or "-1").strip(),
                _child(entry, "name").strip(),
                [float(_child(entry.find("bndbox"), key)) for key in ("xmin", "ymin", "xmax", "ymax")],
            )
            for entry in root.findall("object")
        ]
        sides = [0] if size is None else [int(float(_child(size, side))) for side in ("width", "height")]
        return (sides[0], sides[1]) if all(sides) else None, objects  # Labelling tools write 0 for unknown.
    except (ElementTree.ParseError, ValueError, LookupError, OverflowError) as error:
        raise UserError(f"{path} is not a valid ImageNet VID annotation ({error}). Correct it.") from None


def _child(element: ElementTree.Element | None, tag: str) -> str:
    text = None if element is None else element.findtext(tag)
    if not text:
        raise ValueError(f"<{tag}> is missing")
    return text


def _read_frame_list(path: Path, truth: GroundTruth) -> tuple[np.ndarray, list[tuple[int, int]]]:
    known = {video.name: index for index, video in enumerate(truth.videos)}
    places = {}
    for number, line in tables.content_lines(path):
        try:
            image, index = tables.split(line, tables.separator_of(line))
            *_, clip, frame = image.replace("\\", "/").split("/")
            places[int(np.int64(index))] = (known.get(clip, -1), int(np.int64(frame)))
        except (ValueError, OverflowError):
            raise UserError(
                f"{path}, line {number}: expected CLIP/FRAME and an index, as in a/000000 1."
            ) from None
    return np.array(sorted(places)), [places[index] for index in sorted(places)]
