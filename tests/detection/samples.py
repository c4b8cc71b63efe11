"""One small, correct file of each kind that the detection commands read, and a command that reads it."""

import json

from tests.detection.cases import A_FOUND, A_TRUTH


def _table(*rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def _xywh(box):
    return [box[0], box[1], box[2] - box[0] + 1, box[3] - box[1] + 1]


def _annotation(frame):
    objects = "".join(
        f"  <object>\n    <trackid>{track}</trackid>\n    <name>{name}</name>\n    <bndbox><xmin>{x1}</xmin>"
        f"<ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox>\n  </object>\n"
        for at, track, name, x1, y1, x2, y2 in A_TRUTH
        if at == frame
    )
    return f"<annotation>\n  <size><width>640</width><height>480</height></size>\n{objects}</annotation>\n"


_CORNERS, _IDS = ("xmin", "ymin", "xmax", "ymax"), {"dog": 0, "car": 1}
_COCO = {
    "videos": [{"id": 3, "name": "walk", "fps": 15, "width": 640, "height": 480}],
    "images": [{"id": frame, "video_id": 3, "frame_id": frame} for frame in range(6)],
    "categories": [{"id": number, "name": name} for name, number in _IDS.items()],
    "annotations": [
        {"image_id": frame, "category_id": _IDS[name], "bbox": _xywh(box), "track_id": track, "area": 1600}
        for frame, track, name, *box in A_TRUTH
    ],
}
_RESULTS = [
    {"image_id": frame, "category_id": _IDS[name], "bbox": _xywh(box), "score": score}
    for frame, name, score, *box in A_FOUND
]
_POWER = {"static_w": 1.3, "ultrasonic_w": 0.015, "rgb": {"active_w": 3.3, "fps": 4, "wake_s": 0.2}}

FILES = {
    "walk/gt.csv": _table(("frame", "track", "class", *_CORNERS), *A_TRUTH),
    "walk/rgb.csv": _table(("frame", "class", "score", *_CORNERS), *A_FOUND),
    "walk/ranges.csv": _table(("time_s", "range_m"), *((at / 4, 1.25 + at / 2) for at in range(11))),
    "walk/frames.csv": _table(("frame", "time_s"), *((frame, frame / 2) for frame in range(6))),
    "walk/power.json": json.dumps(_POWER, indent=2),
    "bare.csv": _table(*A_TRUTH),
    "numbered.csv": _table(*((frame, _IDS[name], *rest) for frame, name, *rest in A_FOUND)),
    "names.txt": "dog\ncar\n",
    "mot/gt/gt.txt": _table(*((at + 1, track, *_xywh(box), 1, 1, 0.5) for at, track, _, *box in A_TRUTH)),
    "mot/seqinfo.ini": "[Sequence]\nname=mot\nframeRate=15\nseqLength=6\nimWidth=640\nimHeight=480\n",
    "det.txt": _table(*((at + 1, -1, *_xywh(box), score, -1, -1, -1) for at, _, score, *box in A_FOUND)),
    "trace.csv": "frame,latency_ms\n1,80.5\n2,120.25\n3,95.5\n",
    "devices.csv": "detector,desktop,jetson,pi\ndet,12.5,80 ms,2.5\nother,30,7.5,1.25\n",
    "coco.json": json.dumps(_COCO),
    "results.json": json.dumps(_RESULTS),
    **{f"vid/clip/{frame:06}.xml": _annotation(frame) for frame in range(6)},
    "vid.txt": _table(*((at + 11, *rest) for at, *rest in A_FOUND), separator=" "),
    "val.txt": "".join(f"clip/{frame:06} {frame + 11}\n" for frame in range(6)),
}

_VMAP, _REPLAY = "vmap walk/gt.csv walk/rgb.csv --coco", "trigger replay walk --no-sweep"
_NUMBERED, _MOT = "vmap bare.csv numbered.csv --class-names names.txt", "realtime mot det.txt"
_VID = "realtime vid vid.txt --frame-list val.txt --video-fps 15 --detector-fps 8"
COMMANDS = {
    **dict.fromkeys(("walk/gt.csv", "walk/rgb.csv"), _VMAP),
    **dict.fromkeys(("walk/ranges.csv", "walk/frames.csv", "walk/power.json"), _REPLAY),
    **dict.fromkeys(("bare.csv", "numbered.csv", "names.txt"), _NUMBERED),
    **dict.fromkeys(
        ("mot/gt/gt.txt", "mot/seqinfo.ini", "det.txt", "trace.csv"), f"{_MOT} --latency trace.csv"
    ),
    "devices.csv": f"{_MOT} other=det.txt --devices devices.csv",
    "coco.json": "realtime coco.json results.json --detector-fps 8",
    "results.json": "vmap coco.json results.json --coco --bias",
    **dict.fromkeys(("vid/clip/000002.xml", "vid.txt", "val.txt"), _VID),
}
