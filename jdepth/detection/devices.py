"""Detectors' speeds on devices: reading them, and ranking the detectors for each device."""

import logging
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from jdepth.detection import classes, tables
from jdepth.detection.realtime import Evaluation
from jdepth.detection.schedules import Rate, Speed
from jdepth.errors import UserError

# By device, then by detector. A detector that cannot run on a device is left out.
Devices = Mapping[str, Mapping[str, Speed]]

RANKINGS = ("objects", "streaming-ap")
_SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6}
_LATENCY_WORDS = ("", "latency", "runtime", "duration", "inference", "inferencetime", "time")
_DETECTOR_HEADINGS = ("detector", "model", "name")
_OTHER_HEADINGS = (*_DETECTOR_HEADINGS, "", "note", "notes", "comment", "comments", "remarks")
_MAX_RUNS = 10_000
_log = logging.getLogger(__name__)


def compare(
    evaluations: Mapping[str, Evaluation],
    devices: Devices | None = None,
    sweep: Sequence[Rate] = (),
    rank_by: str = "objects",
) -> dict[str, Any]:
    """Scores detectors in both of the paper's settings.

    Args:
        evaluations: by detector, all of one ground truth.
        devices: the resource-constrained setting, in which each detector runs at its own speed.
        sweep: the infinite-resource setting, in which all run at each of these rates.
        rank_by: "objects" found, then fewest false positives; or "streaming-ap".
    """
    if rank_by not in RANKINGS:
        raise UserError(f"Cannot rank by {rank_by!r}. Choose {' or '.join(RANKINGS)}.")

    def merit(run: dict[str, Any]) -> tuple[float, ...]:
        counts = (-run["objects_detected"], run["false_positives"])
        return counts if rank_by == "objects" else (-run["streaming_ap"], *counts)

    rankings = {
        device: sorted(
            ({"detector": name, **evaluations[name].score(speed)} for name, speed in speeds.items()),
            key=merit,
        )
        for device, speeds in (devices or {}).items()
    }
    first = next(iter(evaluations.values()))
    return {
        "video_fps": sorted({float(rate) for rate in first.video_fps}),
        "rows": first.rows,
        **first.activity(),
        "ranked_by": rank_by,
        "devices": rankings,
        "offline_ap": {name: evaluation.offline_ap() for name, evaluation in evaluations.items()},
        "sweep": {
            name: [evaluation.score(rate, streaming=False) for rate in sweep]
            for name, evaluation in evaluations.items()
            if sweep
        },
    }


def read_latencies(path: Path, unit: str | None = None) -> Speed:
    """Reads the time that each frame took. The unit is in the column's heading, or else is `unit`."""
    table = tables.Table(path)
    found: dict[str, int] = {}
    for word in _LATENCY_WORDS[::-1]:  # `time_s` beside `latency_ms` is a time stamp.
        found = table.find({name: {word + name} for name in _SECONDS}) or found
    if len(found) == 1:
        ((stated, position),) = found.items()
        if unit not in (None, stated):
            raise UserError(f"{path} says that its times are in {stated}, not {unit}. Drop --latency-unit.")
        unit = stated
    elif unit and len(table.first) == 1:
        position = 0
    else:
        raise UserError(
            f"Cannot tell the unit of the times in {path}. Head their column latency_ms or latency_s, "
            "or for a single column pass --latency-unit."
        )
    return Speed.recorded(table.read({"latency": position})["latency"] * _SECONDS[unit], str(path))


def read_devices(path: Path, detectors: Collection[str], latency_unit: str | None = None) -> Devices:
    """Reads a row for each detector and a column for each device; or rows of detector, device and fps.

    A cell holds frames a second, a time such as `80 ms`, the name of a latency trace, or nothing.
    """
    known = {classes.canonical(name): name for name in detectors}
    devices: dict[str, dict[str, Speed]] = {}
    listed = set()
    for number, detector, device, cell in _cells(path):
        speeds = devices.setdefault(device, {})
        name = known.get(classes.canonical(detector), detector)
        if not name:
            raise UserError(f"{path}, line {number}: the detector's name is missing. Fill it in.")
        if (name, device) in listed:
            raise UserError(f"{path}, line {number}: {name} on {device} is listed twice. Keep one.")
        listed.add((name, device))
        if name in detectors and cell.casefold() not in ("", "-", "none", "n/a", "na", "nan"):
            try:
                speeds[name] = _speed(cell, path.parent, latency_unit)
            except UserError as error:
                raise UserError(f"{path}, line {number}: {error}") from None
    names = {name for name, _ in listed}
    if missing := sorted(set(detectors) - names):
        raise UserError(
            f"{path} has no row for {classes.listing(missing)}, only for {classes.listing(sorted(names))}. "
            "Add one, or name the detections as NAME=PATH."
        )
    if unused := sorted(names - set(detectors)):
        _log.warning("%s: no detections were given for %s.", path, classes.listing(unused))
    return devices


def _cells(path: Path) -> list[tuple[int, str, str, str]]:
    """(line number, detector, device, speed) for every cell below the header."""
    header: list[str] = []
    cells: list[tuple[int, str, str, str]] = []
    for number, line in tables.content_lines(path):
        if not header:
            separator = tables.separator_of(line)
            row = tables.split(line, separator)
            keys = [tables.column_name(cell) for cell in row]
            detector = next((at for at, key in enumerate(keys) if key in _DETECTOR_HEADINGS), None)
            header = row if detector is not None and len(row) > 1 else []
            continue
        row = tables.split(line, separator)
        if len(row) > len(header) or len(cells) > _MAX_RUNS:
            raise UserError(
                f"{path}, line {number}: more cells than the header has, or over {_MAX_RUNS:,} in all."
            )
        row += [""] * (len(header) - len(row))
        name = row[detector or 0]
        if "device" in keys and "fps" in keys:
            cells.append((number, name, row[keys.index("device")], row[keys.index("fps")]))
        elif "device" in keys:
            raise UserError(f"{path} has a `device` column, so it needs one headed `fps` too.")
        else:
            cells += [
                (number, name, title, row[at])
                for at, title in enumerate(header)
                if keys[at] not in _OTHER_HEADINGS
            ]
    if not cells:
        raise UserError(f"{path} needs a header such as `detector,jetson,pi`, then a row for each detector.")
    return cells


def _speed(cell: str, folder: Path, latency_unit: str | None) -> Speed:
    match = re.fullmatch(r"([-+]?[\d.,/]+(?:e[-+]?\d+)?)\s*(fps|hz|s|ms)?", cell.casefold())
    if match is None:
        if not os.path.isfile(folder / cell):  # noqa: PTH113 (Path raises for a name that is too long)
            raise UserError(f"{cell[:80]!r} is neither a rate, a time such as `80 ms`, nor a trace's file.")
        return read_latencies(folder / cell, latency_unit)
    number = match[1].replace(",", ".")
    if match[2] in _SECONDS:
        return Speed(round(1 / _SECONDS[match[2]]) / Speed.steady(number).fps)
    return Speed.steady(number)
