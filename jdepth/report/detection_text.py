"""The detection commands' results as tables of text, which the terminal and the reports both show."""

from typing import Any

from jdepth.detection.policy import Settings, relevant_settings
from jdepth.report.section import Section

Results = dict[str, Any]


def vmap_sections(results: Results) -> list[Section]:
    names = {"vmap": "VmAP", "map": "Frame mAP", "keyframe_map": "Keyframe mAP", "lnmap": "LNmAP"}
    names |= {key: f"VmAP_{key[5:]}" for key in results if key.startswith("vmap_")}
    rows = [[name, _percent(results[key])] for key, name in names.items() if key in results]
    if "average_delay" in results:
        rows.append(["Average Delay", f"{results['average_delay']:.2f} frames"])
    counts = [key for key in ("videos", "objects", "sets", "boxes", "detections") if key in results]
    note = ", ".join(f"{key}: {results[key]:,}" for key in counts).capitalize() + "."
    if "vmap" in results:
        note += " LNmAP weighs each box by 1 / the length of its set. VmAP_N needs hits on N% of a set."
    sections = [Section(f"Scores (preset {results['preset']})", [], rows, note), _classes(results)]
    if "coco" in results:
        coco = results["coco"]
        header = [key[:2].upper() + key[2:].replace("_", " ") for key in coco]
        sections.append(
            Section("COCO", header, [[_percent(value) for value in coco.values()]], text_columns=0)
        )
    if "bias" in results:
        sections.append(_bias(results["bias"]))
    return sections


def realtime_sections(results: Results) -> list[Section]:
    sections = []
    order = "objects found, then false positives" if results["ranked_by"] == "objects" else "streaming AP"
    for device, runs in results["devices"].items():
        header = [
            "Detector",
            "fps",
            "Frames",
            "Objects",
            "Recall",
            "False pos.",
            "Streaming AP",
            "Offline AP",
        ]
        rows = [
            [
                run["detector"],
                f"{run['detector_fps']:.4g}",
                *(f"{run[key]:,}" for key in ("frames_examined", "objects_detected")),
                _percent(run["recall"]),
                f"{run['false_positives']:,}",
                _percent(run["streaming_ap"]),
                _percent(results["offline_ap"][run["detector"]]),
            ]
            for run in runs
        ]
        note = f"Best: {runs[0]['detector']}, by {order}." if len(runs) > 1 else ""
        sections.append(Section(f"On {device}", header, rows, note if runs else "No detector runs here."))

    limits = [f"{row:g}" for row in results["rows"][:-1]]
    by_row = [
        [device, run["detector"], *_pairs(run["objects_by_row"], run["false_positives_by_band"])]
        for device, runs in results["devices"].items()
        for run in runs
    ]
    if by_row:
        title = "By image row: objects first found at or above it / false positives in its band"
        note = "A row is the bottom of a box. Smaller rows are farther away."
        sections.append(Section(title, ["On", "Detector", *limits, "any"], by_row, note, 2))
    if results["sweep"]:
        rates = [f"{run['detector_fps']:.4g} fps" for run in next(iter(results["sweep"].values()))]
        rows = [
            [name, *_pairs(*([run[key] for run in runs] for key in ("objects_detected", "false_positives")))]
            for name, runs in results["sweep"].items()
        ]
        sections.append(
            Section("At equal rates: objects found / false positives", ["Detector", *rates], rows)
        )
    note = (
        f"{results['objects']:,} objects stay {results['mean_frames_present']:.2f} frames "
        f"({results['mean_persistence_s']:.2f} s) on average. "
        f"Entropy: {results['entropy_per_s']:.3f} per second."
    )
    return [*sections, Section("The video", note=note)]


def trigger_sections(results: Results) -> list[Section]:
    walk = (
        f"{results['duration_s']:,.0f} s with {results['obstacles']:,} obstacles, which stay "
        f"{results['median_persistence_s']:.1f} s (median; shortest {results['min_persistence_s']:.1f} s). "
        f"Something is in range {_percent(results['occupancy'])} of the time, "
        f"and the sensor is silent {_percent(results['silent_share'])} of it."
    )
    notes = ["First at: the median range at which an obstacle is first found."]
    if results["baseline"]:
        notes.append(
            f"Savings are against {results['baseline']} always on, with and without the static power."
        )
    notes += [f"{name} needs {missing}." for name, missing in results["skipped"].items()]
    header = ["Energy J", "Battery h", "Saving", "w/o static", "Found", "Recall", "False pos.", "First at m"]
    policies = [[design["policy"], *_design_cells(design)] for design in results["policies"]]
    front = [
        [design["policy"], _changed_settings(design) or "defaults", *_design_cells(design)]
        for design in results["front"]
    ]
    return [
        Section("The walk" + (" (simulated)" if results["simulated"] else ""), note=walk),
        Section("Policies", ["Policy", *header], policies, " ".join(notes)),
        Section(
            f"Energy-accuracy front, of {len(results['designs']):,} designs",
            ["Policy", "Settings", *header],
            front,
            text_columns=2,
        ),
    ]


def trigger_verdict(results: Results) -> str:
    wanted, design = f"{100 * results['min_recall']:g}% of the obstacles", results["cheapest"]
    if design is None:
        best = results["front"][-1]
        return f"No design finds {wanted}. The most is {_percent(best['recall'])}, with {as_options(best)}."
    note = " The sensor alone cannot say what an obstacle is." if design["policy"] == "ultrasonic" else ""
    return (
        f"Cheapest design that finds {wanted}: {as_options(design)} "
        f"({_percent(design['recall'])} for {design['energy_j']:,.1f} J).{note}"
    )


def _changed_settings(design: Results) -> str:
    """A design's settings that are not the defaults, as options of `jdepth trigger`."""
    defaults, settings = vars(Settings()), design["settings"]
    changed = [key for key in relevant_settings(design["policy"]) if settings[key] != defaults[key]]
    return " ".join(f"--{key.replace('_', '-')} {settings[key]:g}" for key in changed)


def as_options(design: Results) -> str:
    return f"--policy {design['policy']} {_changed_settings(design)}".strip()


def _design_cells(design: Results) -> list[str]:
    return [
        _number(design["energy_j"], ",.1f"),
        _number(design["battery_life_h"], ".1f"),
        _percent(design["saving"]),
        _percent(design["saving_without_static"]),
        _number(design["obstacles_found"], ","),
        _percent(design["recall"]),
        _number(design["false_positives"], ","),
        _number(design["median_first_range_m"], ".2f"),
    ]


def _classes(results: Results) -> Section:
    sets = "vmap" in results
    header = ["Class", *(["VmAP", "Sets found"] if sets else []), "AP", "Boxes found", "False pos."]
    rows = []
    for name, row in results["classes"].items():
        point = row["operating_point" if sets else "frame_operating_point"] or {}
        rows.append(
            [
                name,
                *([_percent(row["vmap"]), f"{row['sets_found']:,} of {row['sets']:,}"] if sets else []),
                _percent(row["map"]),
                f"{row['boxes_found']:,} of {row['boxes']:,}",
                f"{row['false_positives']:,}",
                _number(point.get("score"), "g"),
                _percent(point.get("precision")),
                _percent(point.get("recall")),
            ]
        )
    target = results["target_precision"]
    goal = "the score of best F1" if target is None else f"the lowest score with a precision above {target:g}"
    note = f"The threshold is {goal}; precision and recall are over {'sets' if sets else 'boxes'}, at it."
    return Section("By class", [*header, "Threshold", "Precision", "Recall"], rows, note)


def _bias(study: Results) -> Section:
    rows = [
        [
            f"{name} ({entry['group']})",
            *(_percent(entry[key]) for key in ("share", "recall_in_group", "recall_elsewhere")),
            *(f"{_percent(entry[key][0])} to {_percent(entry[key][-1])}" for key in ("vmap", "map")),
        ]
        for name, entry in study.items()
    ]
    header = ["Group", "Boxes", "Your recall in it", "Elsewhere", "Simulated VmAP", "Simulated mAP"]
    note = "The simulated detector goes from no bias to overlooking the group."
    if "brightness" not in study:
        note += " More groups need --frames" + ("." if "size" in study else " or --image-size.")
    return Section("Bias study", header, rows, note)


def _pairs(first: list[int], second: list[int]) -> list[str]:
    return [f"{a:,} / {b:,}" for a, b in zip(first, second, strict=True)]


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _percent(share: float | None) -> str:
    return _number(share, ".1%")
