"""The page of `jdepth trigger replay`: the energy-accuracy front, where the energy goes, and a timeline."""

from typing import Any

import numpy as np

from jdepth.detection.policy import POLICIES, Settings
from jdepth.detection.replay import Replay
from jdepth.report import charts, detection_text, page
from jdepth.report.charts import Gallery

_PART_COLOURS = {"static": "#b8c0cc", "ultrasonic": charts.INK, "rgb": charts.BLUE, "infrared": charts.ORANGE}
_TIMELINE_S = 1800


def render(results: dict[str, Any], replay: Replay) -> str:
    return page.render(
        "detection.html",
        title="Ultrasonic triggering" + (" (simulated walk)" if results["simulated"] else ""),
        inputs="Replayed: " + ", ".join(results["walks"]),
        verdict=detection_text.trigger_verdict(results),
        sections=detection_text.trigger_sections(results),
        galleries=[
            _front(results),
            _parts(results["policies"]),
            _timeline(results["cheapest"] or results["front"][-1], replay),
        ],
    )


def _front(results: dict[str, Any]) -> Gallery:
    def points(designs: list[dict[str, Any]]) -> list[list[float]]:
        return [[design[key] for design in designs] for key in ("energy_j", "recall")]

    everything, colours = results["designs"], charts.colours(list(POLICIES))
    colours = {design["policy"]: colours[design["policy"]] for design in results["policies"]}
    shown = []
    for title, close in (("All designs", False), ("Around the front", True)):
        axes = charts.new_axes("Energy (J)", "Share of obstacles found", ylim=(-0.03, 1.07))
        for name, colour in colours.items():
            designs = [design for design in everything if design["policy"] == name]
            axes.plot(*points(designs), "o", color=colour, markersize=3, alpha=0.7)
        axes.step(*points(results["front"]), where="post", color=charts.INK, linewidth=1)
        axes.axhline(results["min_recall"], color=charts.GREY, linestyle=":")
        if results["cheapest"]:
            axes.plot(*points([results["cheapest"]]), "ko", fillstyle="none", markersize=11)
        if close:
            (least_j, *_, most_j), (least, *_) = points(results["front"])
            axes.set_xlim(least_j - (most_j - least_j) / 20, most_j + (most_j - least_j) / 20)
            axes.set_ylim(min(least, results["min_recall"]) - 0.03, 1.03)
        shown.append(charts.finish(axes, title))
        if len(results["front"]) < 2:
            break
    caption = (
        "A dot is a design, and the line joins those that none beats. "
        "The dotted line is the required recall, and the ring marks the cheapest design that meets it."
    )
    return Gallery("Energy against accuracy", caption, shown, colours)


def _parts(designs: list[dict[str, Any]]) -> Gallery:
    axes, left = charts.new_axes("Energy (J)"), np.zeros(len(designs))
    colours = {part: _PART_COLOURS[part] for part in designs[0]["energy_parts_j"]}
    for part, colour in colours.items():
        energy_j = [design["energy_parts_j"][part] for design in designs]
        axes.barh([design["policy"] for design in designs], energy_j, left=left, color=colour)
        left += energy_j
    axes.invert_yaxis()
    place = axes.get_position()
    axes.set_position((0.35, place.y0, place.x1 - 0.35, place.height))  # Room for the policies' names.
    return Gallery(
        "Where the energy goes", "Each policy at the given settings.", [charts.finish(axes)], colours
    )


def _timeline(design: dict[str, Any], replay: Replay) -> Gallery:
    walk, settings = replay.walks[0], Settings(**design["settings"])
    timeline = replay.timelines(design["policy"], settings)[0]
    length_s = min(walk.end_s - walk.start_s, _TIMELINE_S)
    axes = charts.new_axes("Time (s)", "Range (m)", width=11.6, xlim=(0, length_s))
    time_s = walk.time_s - walk.start_s
    shown = time_s <= length_s
    axes.plot(time_s[shown], walk.range_m[shown], ".", color=charts.INK, markersize=2)
    axes.axhline(settings.trigger_m, color=charts.GREY, linestyle=":")
    legend = {"echo": charts.INK}
    for camera in POLICIES[design["policy"]]:
        spells = np.stack(timeline.spells(camera), axis=1) - walk.start_s
        bars = [(start, end - start) for start, end in spells.tolist() if start < length_s]
        legend[f"{camera} on"] = colour = _PART_COLOURS[camera] + "66"
        axes.broken_barh(bars, (0, 1), transform=axes.get_xaxis_transform(), facecolor=colour)
    axes.set_ylim(bottom=0)
    caption = (
        f"The first walk, up to {_TIMELINE_S // 60} minutes, with {detection_text.as_options(design)}. "
        "The dotted line is the trigger range."
    )
    return Gallery("Timeline", caption, [charts.finish(axes)], legend, wide=True)
