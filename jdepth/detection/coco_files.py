"""COCO JSON: annotations, with or without videos and tracks, and results."""

import array
import collections
import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from jdepth import files
from jdepth.detection import classes, tables
from jdepth.detection.box_tables import BoxTable, swapped
from jdepth.detection.boxes import MAX_FRAME, GroundTruth, Role, Video, xywh_to_xyxy
from jdepth.errors import UserError

# The spellings of MMTracking, TAO and CVAT.
_FRAME_KEYS = ("frame_id", "frame_index", "frame")
_TRACK_KEYS = ("track_id", "instance_id")


def read_truth(path: Path) -> GroundTruth:
    content = files.read_json(path, tables.MAX_BYTES)
    if isinstance(content, list):
        raise swapped(path, "COCO results")
    try:
        return _truth(content, path)
    except KeyError as error:
        raise UserError(f"{path} is not complete COCO ground truth: an entry lacks {error}.") from None
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} has a value that COCO ground truth cannot hold ({error}).") from None


def read_results(path: Path, truth: GroundTruth) -> BoxTable:
    """Reads a list of results, or a COCO file whose annotations have scores."""
    if not truth.image_ids:
        raise UserError(
            f"{path} is JSON, and COCO results need COCO ground truth to explain their image ids."
        )
    # Millions of results would take gigabytes as dictionaries, so each is unpacked as it is parsed.
    numbers = array.array("d")
    images, labels = array.array("q"), array.array("q")
    categories: dict[Any, int] = {}

    def unpack(entry: dict[str, Any]) -> Any:
        if "bbox" not in entry:
            return entry
        if "score" not in entry:
            raise swapped(path, "ground truth, since its boxes have no score")
        image = truth.image_ids.get(entry["image_id"])
        if image is None:
            raise UserError(
                f"{path} has the image id {entry['image_id']!r}, which is not in {truth.source}. "
                f"Check that both are of one split, with ids written like {next(iter(truth.image_ids))!r}."
            )
        left, top, width, height = entry["bbox"]
        numbers.extend((left, top, width, height, entry["score"]))
        images.append(image)
        labels.append(categories.setdefault(entry["category_id"], len(categories)))
        return None

    try:
        content = json.loads(files.read_text(path, tables.MAX_BYTES).strip() or "[]", object_hook=unpack)
        entries = content if isinstance(content, list) else content["annotations"]
        if entries.count(None) != len(entries):
            raise KeyError("bbox")
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON: {error}.") from None
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError):
        raise UserError(
            f"{path} is not a list of COCO results. Each needs image_id, category_id, "
            "a score and a bbox of four numbers."
        ) from None
    values = np.array(numbers).reshape(-1, 5)
    video, frame = np.divmod(np.array(images, np.int64), MAX_FRAME)
    label = tables.Words([classes.spell(name) for name in categories], np.array(labels, np.int64))
    columns = {"video_index": video, "frame": frame, "label": label, "score": values[:, 4].copy()}
    return BoxTable(path, "coco", {**columns, "xyxy": xywh_to_xyxy(values[:, :4])})


def _truth(content: dict[str, Any], path: Path) -> GroundTruth:
    videos, image_ids = _videos(content, path)
    categories = sorted(content["categories"], key=lambda category: category["id"])
    labels = {category["id"]: index for index, category in enumerate(categories)}
    names = [str(category.get("name", category["id"])) for category in categories]
    uses = collections.Counter(names)
    boxes = content["annotations"]
    for box in boxes:
        for key, known in (("image_id", image_ids), ("category_id", labels)):
            if box[key] not in known:
                raise UserError(f"{path} has a box whose {key}, {box[key]!r}, is not listed. Add it.")
    xywh = np.array([box["bbox"] for box in boxes], float).reshape(len(boxes), 4)
    video, frame = np.divmod(np.array([image_ids[box["image_id"]] for box in boxes], np.int64), MAX_FRAME)
    truth = GroundTruth.from_arrays(
        frame,
        tables.Words.of(
            str(_first(box, _TRACK_KEYS, _first(box.get("attributes"), _TRACK_KEYS, -1))) for box in boxes
        ),
        xywh_to_xyxy(xywh),
        [labels[box["category_id"]] for box in boxes],
        video,
        role=[Role.CROWD if box.get("iscrowd") else Role.COUNTED for box in boxes],
        area=[box.get("area", w * h) for box, (w, h) in zip(boxes, xywh[:, 2:].tolist(), strict=True)],
        videos=videos,
        classes=[
            name if uses[name] == 1 else f"{name} ({id_})" for name, id_ in zip(names, labels, strict=True)
        ],
        source=str(path),
    )
    has_videos = any(
        "video_id" in image or _first(image, _FRAME_KEYS) is not None for image in content["images"]
    )
    if truth.track is not None and not has_videos and len(videos) > 1:
        raise UserError(f"{path} has track ids, but its images lack video_id and frame_id. Add both.")
    class_ids = {classes.spell(id_): index for id_, index in labels.items()}
    return dataclasses.replace(truth, format="coco", class_ids=class_ids, image_ids=image_ids)


def _videos(content: dict[str, Any], path: Path) -> tuple[list[Video], dict[Any, int]]:
    """An image that belongs to no video is a video of one frame."""
    described = {video["id"]: video for video in content.get("videos", [])}
    members = collections.defaultdict(list)
    images = sorted(content["images"], key=lambda image: image["id"])
    for image in images:
        alone = "video_id" not in image and _first(image, _FRAME_KEYS) is None
        members[("image", image["id"]) if alone else ("video", image.get("video_id", 0))].append(image)

    videos: list[Video] = []
    places = {}
    for (kind, id_), group in sorted(members.items()):
        frames = [int(_first(image, _FRAME_KEYS, position)) for position, image in enumerate(group)]
        if len(set(frames)) < len(frames) or min(frames) < 0 or max(frames) >= MAX_FRAME:
            raise UserError(f"{path}: give each image of video {id_!r} its own frame number, from 0 or 1.")
        for image, frame in zip(group, frames, strict=True):
            places[image["id"]] = len(videos) * MAX_FRAME + frame
        about = {**group[0], **(described.get(id_, {}) if kind == "video" else {})}
        videos.append(
            Video(
                name=str(about.get("name", id_)),
                first_frame=min(frames),
                num_frames=max(frames) - min(frames) + 1,
                size_wh=(int(about["width"]), int(about["height"])) if about.get("width") else None,
                fps=float(about["fps"]) if about.get("fps") else None,
                image_files={
                    frame: str(image.get("file_name", "")) for image, frame in zip(group, frames, strict=True)
                },
            )
        )
    if len(places) < len(images):
        raise UserError(f"{path} lists an image id twice. Give each image its own.")
    return videos, {image["id"]: places[image["id"]] for image in images}


def _first(entry: Any, keys: tuple[str, ...], default: Any = None) -> Any:
    if isinstance(entry, dict):
        for key in keys:
            if entry.get(key) is not None:
                return entry[key]
    return default
