"""The report of a run: what adaptation gained and cost."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jdepth.metrics.depth import LABELS
from jdepth.report import charts, costs, export, page, pictures, tables
from jdepth.report.charts import Gallery

_TRAINING_STAGES = ("pretrain", "adapt")


def render(
    results: dict[str, Any], comparisons: Mapping[str, Sequence[pictures.Comparison]], spec: dict[str, Any]
) -> str:
    max_depth_m, evaluations = results["model"]["max_depth_m"], results.get("evaluate", {})
    stages = {name: results[name] for name in _TRAINING_STAGES if name in results}
    return page.render(
        "run.html",
        results=results,
        labels=LABELS,
        changes=[text for side, scores in evaluations.items() if (text := _change(side, scores))],
        tables={side: list(tables.of(scores)) for side, scores in evaluations.items()},
        frames={
            side: [(one.name, len(one.depths) + 1, pictures.panels(one, max_depth_m)) for one in shown]
            for side, shown in comparisons.items()
        },
        legends={
            side: pictures.legends(max_depth_m, side in (*evaluations, "lidar")) for side in comparisons
        },
        stages=stages,
        costs=costs.table(metered := _metered(results)),
        power_notes=list(dict.fromkeys(map(costs.power_note, metered.values()))),
        compiling=[name for name, stage in stages.items() if stage.get("epoch_includes_compilation")],
        export="export" in results and export.section(results["export"], "Export, in export/"),
        training=_training(stages),
        spec=json.dumps(spec, indent=2, ensure_ascii=False),
    )


def _metered(results: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Every stage that has a cost, in the order in which they ran."""
    found: dict[str, dict[str, Any]] = {}
    for name, entry in results.items():
        parts = {f"{name} {side}": entry[side] for side in entry} if name == "evaluate" else {name: entry}
        found |= {
            key: part for key, part in parts.items() if isinstance(part, dict) and "power_source" in part
        }
    return found


def _change(side: str, evaluation: dict[str, Any]) -> str:
    protocol, scores = next(iter(evaluation["protocols"].items()))
    rows = scores["unscaled"]
    if "adapted" not in rows:
        return ""
    changes = (
        f"{LABELS[metric]} {before:.3f} → {after:.3f} ({after / before - 1:+.1%})"
        for metric in ("abs_rel", "rmse")
        for before, after in [(rows["source"][metric], rows["adapted"][metric])]
    )
    return f"On the {side}, unscaled, protocol {protocol}: {', '.join(changes)}."


def _training(stages: Mapping[str, dict[str, Any]]) -> Gallery:
    shown = []
    for name, stage in stages.items():
        for metric, points in stage.get("curves", {}).items():
            if points:
                axes, marker = charts.new_axes("Step"), "." if len(points) < 20 else None
                axes.plot(*np.transpose(points), color=charts.BLUE, linewidth=1, marker=marker)
                axes.locator_params("x", integer=True)
                shown.append(charts.finish(axes, f"{name}: {metric.replace('_', ' ')}"))
    return Gallery("Training", "What each stage logged as it ran.", shown)
