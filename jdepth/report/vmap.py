"""The page of `jdepth vmap`: scores, curves, the bias study, and each object's hits and misses."""

from typing import Any

import numpy as np

from jdepth.detection.curves import RECALL_STEPS
from jdepth.detection.matching import run_starts
from jdepth.detection.vmap import Evaluation
from jdepth.report import charts, detection_text, page
from jdepth.report.charts import Gallery

_MAX_CLASS_CHARTS = 30
_MAX_TIMELINES = 3000
_STATES = {"found at the class's threshold": charts.BLUE, "found only at a lower score": "#a9cbe6"}
_STATES["missed"] = charts.ORANGE


def render(results: dict[str, Any], evaluation: Evaluation) -> str:
    has_sets = "vmap" in results
    videos = _timelines(results, evaluation) if has_sets else []
    return page.render(
        "vmap.html",
        title="VmAP" if has_sets else "Frame mAP",
        inputs=f"{results['detector']['path']} against {results['ground_truth']['path']}",
        verdict=_verdict(results) if has_sets else "",
        sections=detection_text.vmap_sections(results),
        galleries=[_curves(results, evaluation), *([_bias(results["bias"])] if "bias" in results else [])],
        videos=videos,
        left_out=results.get("objects", 0) - sum(len(video["objects"]) for video in videos),
        states=_STATES,
    )


def _verdict(results: dict[str, Any]) -> str:
    return (
        f"VmAP is {results['vmap']:.1%}: it asks for one hit in each set of near-identical boxes. "
        f"Frame mAP, which asks for every box, is {results['map']:.1%}."
    )


def _curves(results: dict[str, Any], evaluation: Evaluation) -> Gallery:
    families = {"Sets (VmAP)": (charts.BLUE, evaluation.set_curves())} if "vmap" in results else {}
    families["Frames (mAP)"] = (charts.ORANGE, frame_curves := evaluation.frame_curves())
    names, labels = evaluation.objects.classes, list(frame_curves)
    largest = sorted(labels, key=lambda label: -results["classes"][names[label]]["boxes"])[:_MAX_CLASS_CHARTS]
    panels = [("Mean of all classes", labels)] * (len(labels) > 1)
    panels += [(names[label], [label]) for label in sorted(largest)]
    axes, shown = charts.new_axes("Recall", "Precision", xlim=(0, 1), ylim=(0, 1.03)), []
    lines = [axes.step(RECALL_STEPS, RECALL_STEPS, color=colour)[0] for colour, _ in families.values()]
    for title, members in panels:
        for line, (_, curves) in zip(lines, families.values(), strict=True):
            line.set_ydata(np.mean([curves[label].sampled() for label in members], axis=0))
        shown.append(charts.finish(axes, title))
    caption = "Precision against recall, interpolated. The area under a curve is its score."
    if len(largest) < len(labels):
        caption += f" Shown: the {_MAX_CLASS_CHARTS} classes with the most boxes."
    return Gallery("Curves", caption, shown, {name: colour for name, (colour, _) in families.items()})


def _bias(study: dict[str, Any]) -> Gallery:
    top, shown = max(max(entry["vmap"] + entry["map"]) for entry in study.values()), []
    for entry in study.values():
        axes = charts.new_axes("Bias", "Score", ylim=(0, 1.08 * top or 1))
        axes.plot(entry["levels"], entry["vmap"], "o-", color=charts.BLUE, markersize=4)
        axes.plot(entry["levels"], entry["map"], "s-", color=charts.ORANGE, markersize=4)
        shown.append(charts.finish(axes, f"Against {entry['group']} boxes ({entry['share']:.0%} of all)"))
    caption = "Simulated detectors that find equally many boxes, but ever fewer of them in one group."
    return Gallery("Scores under bias", caption, shown, {"VmAP": charts.BLUE, "mAP": charts.ORANGE})


def _timelines(results: dict[str, Any], evaluation: Evaluation) -> list[dict[str, Any]]:
    objects, set_of = evaluation.objects, evaluation.set_of
    points = [results["classes"].get(name, {}).get("operating_point") for name in objects.classes]
    threshold = np.array([point["score"] if point else np.inf for point in points])[objects.label]
    score = evaluation.hit_scores()
    state = np.where(score >= threshold, 0, np.where(np.isfinite(score), 1, 2))
    set_found = np.bincount(set_of, state == 0) > 0
    track, lengths = objects.track_ids(), objects.frame_counts(evaluation.detections)
    order = np.argsort(track, kind="stable")
    tracks = np.split(order, np.flatnonzero(run_starts(track[order]))[1:])
    missed = np.bincount(objects.video, ~set_found[set_of] / evaluation.set_length[set_of]).round()

    videos: dict[int, dict[str, Any]] = {}
    for rows in sorted(tracks, key=lambda rows: -missed[objects.video[rows[0]]])[:_MAX_TIMELINES]:
        index = objects.video[rows[0]]
        video = objects.videos[index]
        about = {"name": video.name, "first": video.first_frame, "length": lengths[index], "objects": []}
        x, anchors = objects.frame[rows] - video.first_frame, run_starts(set_of[rows])
        videos.setdefault(index, about | {"missed": int(missed[index])})["objects"].append(
            {
                "name": f"{objects.classes[objects.label[rows[0]]]} {objects.track_names[track[rows[0]]]}",
                "sets": f"{set_found[set_of[rows[anchors]]].sum()} of {anchors.sum()}",
                "boxes": f"{np.sum(state[rows] == 0)} of {len(rows)}",
                "paths": {
                    colour: _strokes(x[state[rows] == at]) for at, colour in enumerate(_STATES.values())
                },
                "ticks": "".join(f"M{at} -8v16" for at in x[anchors].tolist()),
            }
        )
    return list(videos.values())


def _strokes(frames: np.ndarray) -> str:
    """An SVG path with one stroke for each run of consecutive frames."""
    starts = np.flatnonzero(run_starts(frames - np.arange(len(frames))))
    lengths = np.diff(starts, append=len(frames))
    return "".join(
        f"M{x} 0h{length}" for x, length in zip(frames[starts].tolist(), lengths.tolist(), strict=True)
    )
