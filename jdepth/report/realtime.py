"""The page of `jdepth realtime`: the ranking on each device, and how rate and distance bear on it."""

from typing import Any

from jdepth.report import charts, detection_text, page
from jdepth.report.charts import Chart, Gallery

_MAX_DEVICE_CHARTS = 12


def render(results: dict[str, Any]) -> str:
    colours = charts.colours(list(results["offline_ap"]))
    devices = {device: runs for device, runs in results["devices"].items() if runs}
    galleries = []
    if devices:
        shown = [_by_distance(results, device, colours) for device in list(devices)[:_MAX_DEVICE_CHARTS]]
        caption = "Objects first found with the bottom of their box at or above each row."
        galleries.append(Gallery("Objects found by distance", caption, shown, colours))
    if results["sweep"]:
        quantities = {"objects_detected": "Objects found", "false_positives": "False positives"}
        shown = [_by_rate(results["sweep"], key, label, colours) for key, label in quantities.items()]
        galleries.append(Gallery("Scores by rate", "Every detector at the same rates.", shown, colours))
    caption = "Objects that stay briefly need a fast detector."
    galleries.append(Gallery("Persistence", caption, [_persistence(results["persistence_histogram"])]))
    best: dict[str, list[str]] = {}
    for device, runs in devices.items():
        best.setdefault(runs[0]["detector"], []).append(device)
    verdict = "; ".join(f"{name} on {', '.join(places)}" for name, places in best.items())
    return page.render(
        "detection.html",
        title="Real-time scores",
        inputs=f"Ground truth {results['ground_truth']['path']}, preset {results['preset']}",
        verdict=f"Best: {verdict}." if verdict and len(colours) > 1 else "",
        sections=detection_text.realtime_sections(results),
        galleries=galleries,
    )


def _by_distance(results: dict[str, Any], device: str, colours: dict[str, str]) -> Chart:
    axes = charts.new_axes(
        "Image row, from far to near", "Objects found", ylim=(0, 1.03 * results["objects"])
    )
    for run in results["devices"][device]:
        axes.plot(run["objects_by_row"], "o-", color=colours[run["detector"]], markersize=4)
    ticks = [f"{row:g}" for row in results["rows"][:-1]] + ["any"]
    places = range(len(ticks) - 1, -1, -(1 + len(ticks) // 9))
    axes.set_xticks(places, [ticks[place] for place in places])
    return charts.finish(axes, f"On {device}")


def _by_rate(sweep: dict[str, Any], key: str, label: str, colours: dict[str, str]) -> Chart:
    axes = charts.new_axes("Frames processed a second", label)
    for name, runs in sweep.items():
        points = sorted((run["detector_fps"], run[key]) for run in runs)
        axes.plot(*zip(*points, strict=True), "o-", color=colours[name], markersize=4)
    axes.update_datalim([(points[0][0], 0)])
    axes.set_ylim(bottom=0)
    return charts.finish(axes)


def _persistence(histogram: dict[str, list[int]]) -> Chart:
    axes, frames = charts.new_axes("Frames that an object stays", "Objects"), histogram["frames"]
    axes.hist(frames, bins=40, weights=histogram["objects"], range=(0, frames[-1]), color=charts.BLUE)
    axes.locator_params(integer=True)
    return charts.finish(axes)
