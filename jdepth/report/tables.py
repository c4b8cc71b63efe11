"""Depth scores as tables, for the terminal and for the page."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from jdepth.metrics.depth import LABELS, SCALINGS, higher_is_better
from jdepth.metrics.protocols import PROTOCOLS

_BANDS = "AbsRel at"


class Cell(NamedTuple):
    text: str
    best: bool


class Table(NamedTuple):
    """One protocol. `groups` maps each group to its rows, and a row to its cells under `headings[group]`."""

    protocol: str
    caption: str
    headings: dict[str, list[str]]
    groups: dict[str, dict[str, list[Cell]]]


def of(evaluation: dict[str, Any]) -> Iterator[Table]:
    for name, scores in evaluation["protocols"].items():
        frames = f"{scores['frames']} frame{'s' * (scores['frames'] != 1)}"
        caption = f"{frames}, depth to {evaluation['max_depth_m']:g} m. {PROTOCOLS[name].summary}"
        groups = {scaling: _rows(scores[scaling]) for scaling in SCALINGS}
        headings = {scaling: list(LABELS.values()) for scaling in SCALINGS}
        if bands := scores.get("by_distance"):
            caption += _coverage(evaluation["truth"], scores)
            headings[_BANDS] = ["{from_m:g}-{to_m:g} m".format(**band) for band in bands]
            groups[_BANDS] = _band_rows(bands)
        yield Table(name, caption, headings, groups)


def _coverage(truth: str, scores: dict[str, Any]) -> str:
    text = f" Truth: {truth}, on {scores['scored_share']:.1%} of the pixels."
    if scores["unscored_top_share"] >= 0.05:
        text += f" The top {scores['unscored_top_share']:.0%} of the image is never scored."
    if scores["beyond_range_share"] >= 0.01:
        text += f" {scores['beyond_range_share']:.0%} of the readings are out of range, and not scored."
    factors = (f"{name} ×{row['scale']:.2f}" for name, row in scores["median"].items())
    return f"{text} Median scaling: {', '.join(factors)}."


def _band_rows(bands: list[dict[str, Any]]) -> dict[str, list[Cell]]:
    errors = [band["abs_rel"] for band in bands]
    rows = {
        name: [Cell(f"{at[name]:.3f}", at[name] == min(at.values())) for at in errors] for name in errors[0]
    }
    return rows | {"of readings": [Cell(f"{band['share']:.0%}", False) for band in bands]}


def _rows(rows: dict[str, dict[str, float]]) -> dict[str, list[Cell]]:
    best = {
        metric: (max if higher_is_better(metric) else min)(row[metric] for row in rows.values())
        for metric in LABELS
    }
    return {
        name: [Cell(f"{row[metric]:.3f}", row[metric] == best[metric]) for metric in LABELS]
        for name, row in rows.items()
    }


def as_text(evaluation: dict[str, Any]) -> str:
    lines = [f"{evaluation['data']}. Split: {evaluation['split']}."]
    for table in of(evaluation):
        lines += ["", f"Protocol {table.protocol}: {table.caption}"]
        for scaling, rows in table.groups.items():
            lines.append(f"{scaling:<14}" + "".join(f"{heading:>9}" for heading in table.headings[scaling]))
            lines += [
                f"  {name:<12}" + "".join(f"{cell.text:>9}" for cell in cells) for name, cells in rows.items()
            ]
    return "\n".join(lines)
