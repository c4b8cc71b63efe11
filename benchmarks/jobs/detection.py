"""Start-up and the detection commands. The large boxes are as many as ImageNet VID's validation set has."""

import argparse
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.table import Job, Side
from jdepth.detection.boxes import xywh_to_xyxy
from jdepth.detection.classes import VID_CLASSES
from jdepth.detection.example_walk import write_example

_FRAMES_A_CLIP, _DETECTIONS_A_CLIP = 318, 3604
_IMAGE_WH = np.array([1280, 720])
_NAMES = list(VID_CLASSES.values())
Columns = dict[str, np.ndarray]


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    def command(name: str, *words: object) -> Side:
        return Side(name, ["jdepth", *words])

    helps = ("--help", "vmap --help", "realtime --help", "trigger --help")
    yield Job("start-up", [command(f"jdepth {words}", *words.split()) for words in helps])

    for clips in (1,) if options.tiny else (55, 550):
        size, folder = f"{clips * _DETECTIONS_A_CLIP:,} detections", scratch / str(clips)
        coco, tables = (folder / "gt.json", folder / "found.json"), (folder / "gt", folder / "found")
        vmap = [
            command("jdepth, COCO JSON", "vmap", *coco, "--coco"),
            command("jdepth, CSV", "vmap", *tables, "--coco"),
        ]
        if clips <= 55:  # On more, pycocotools takes several minutes.
            vmap.append(command("jdepth, CSV, with a report", "vmap", *tables, "--coco", "--out", "scores"))
            vmap.append(Side("pycocotools", ["benchmarks.peers.coco_ap", *coco], peer=True))
        rates = ("--video-fps", 30, "--detector-fps", 7)
        pair = [
            Job(f"vmap, {size}", vmap),
            Job(f"realtime, {size}", [command("jdepth, CSV", "realtime", *tables, *rates)]),
        ]
        if any(re.search(options.only, job.name) for job in pair):
            _write_boxes(clips, folder)
            yield from pair

    walks = [scratch / f"walk{seed}" for seed in range(1 if options.tiny else 10)]
    for seed, walk in enumerate(walks):
        write_example(walk, seed)
    for count in dict.fromkeys((1, len(walks))):
        yield Job(
            f"trigger replay, {10 * count} minutes", [command("jdepth", "trigger", "replay", *walks[:count])]
        )


def _simulate(random: np.random.Generator, video: int) -> tuple[Columns, Columns]:
    """Objects that wander, a detector that finds most of them, and a long tail of low-scoring boxes."""
    tracks = []
    for track in range(1 + random.poisson(1.4)):
        length, size = random.integers(_FRAMES_A_CLIP // 3, _FRAMES_A_CLIP + 1), random.uniform(30, 400, 2)
        path = random.uniform(0, _IMAGE_WH - size) + np.cumsum(random.normal(0, 6, (length, 2)), axis=0)
        tracks.append(
            {
                "frame": random.integers(_FRAMES_A_CLIP - length + 1) + np.arange(length),
                "track": np.full(length, track),
                "label": np.full(length, (video + track // 2) % len(_NAMES)),
                "xywh": np.hstack([np.abs(path), np.tile(size, (length, 1))]).round(),
            }
        )
    truth = {name: np.concatenate([track[name] for track in tracks]) for name in tracks[0]}

    rows = random.integers(len(truth["frame"]), size=_DETECTIONS_A_CLIP)
    rows = rows[np.argsort(truth["frame"][rows], kind="stable")]
    error, confused, xywh = (
        random.exponential(0.2, len(rows)),
        random.random(len(rows)) < 0.5,
        truth["xywh"][rows],
    )
    xywh = np.abs(xywh + random.normal(size=xywh.shape) * error[:, None] * np.tile(xywh[:, 2:], 2))
    return truth, {
        "frame": truth["frame"][rows],
        "label": np.where(confused, random.integers(len(_NAMES), size=len(rows)), truth["label"][rows]),
        "score": (np.exp(-4 * error) * random.random(len(rows)) * np.where(confused, 0.5, 1)).round(5),
        "xywh": (xywh + np.array([0, 0, 1, 1])).round(2),
    }


def _write_boxes(clips: int, folder: Path) -> None:
    """The same boxes as a table for each clip and as COCO JSON, a clip at a time."""
    random, annotations = np.random.default_rng(0), []
    for name in ("gt", "found"):
        (folder / name).mkdir(parents=True)
    with (folder / "found.json").open("w") as results:
        for video in range(clips):
            truth, found = _simulate(random, video)
            (folder / f"gt/{video:03}.csv").write_text(_table(truth, "track"))
            (folder / f"found/{video:03}.csv").write_text(_table(found, "score"))
            annotations.append(json.dumps(_entries(truth, video, "track", "track_id"))[1:-1])
            results.write(
                ("," if video else "[") + json.dumps(_entries(found, video, "score", "score"))[1:-1]
            )
        results.write("]")
    images = [
        {"id": image, "video_id": image // _FRAMES_A_CLIP, "frame_id": image % _FRAMES_A_CLIP}
        for image in range(clips * _FRAMES_A_CLIP)
    ]
    categories = [{"id": index, "name": name} for index, name in enumerate(_NAMES)]
    start = json.dumps({"info": {}, "images": images, "categories": categories})[:-1]
    (folder / "gt.json").write_text(f'{start}, "annotations": [{",".join(annotations)}]}}')


def _table(boxes: Columns, third: str) -> str:
    corners = (xywh_to_xyxy(boxes["xywh"]) - np.array([0, 0, 1, 1])).round(2).tolist()
    rows = zip(*(boxes[name].tolist() for name in ("frame", "label", third)), corners, strict=True)
    lines = (f"{frame},{_NAMES[label]},{value},{str(box)[1:-1]}\n" for frame, label, value, box in rows)
    return f"frame,class,{third},xmin,ymin,xmax,ymax\n" + "".join(lines)


def _entries(boxes: Columns, video: int, column: str, key: str) -> list[dict[str, object]]:
    columns = {
        "image_id": video * _FRAMES_A_CLIP + boxes["frame"],
        "category_id": boxes["label"],
        "bbox": boxes["xywh"],
        key: boxes[column],
    }
    if column == "track":
        numbers = 1 + 100 * _FRAMES_A_CLIP * video + np.arange(len(boxes["frame"]))
        columns |= {"id": numbers, "iscrowd": 0 * numbers, "area": boxes["xywh"][:, 2:].prod(axis=1)}
    rows = zip(*(values.tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]
