"""One protocol's scores, added up frame by frame."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from jdepth.metrics import depth as metrics
from jdepth.metrics.protocols import Protocol

_BAND_EDGES = (0, 1 / 8, 1 / 4, 1 / 2, 1)  # Of the range: 10, 20, 40 and 80 m outdoors.


@dataclasses.dataclass
class Tally:
    """`sums` adds up over frames. `top` is where the highest scored pixel lies, from 0 at the image's top."""

    sums: collections.Counter[Any] = dataclasses.field(default_factory=collections.Counter)
    rows: tuple[str, ...] = ()
    top: float = 1.0

    def add(self, other: "Tally") -> None:
        self.sums.update(other.sums)
        self.rows, self.top = self.rows or other.rows, min(self.top, other.top)

    def result(self, max_depth_m: float) -> dict[str, Any]:
        """The metrics are means over frames. The bands of distance pool the pixels of all frames."""
        sums, frames, scored = self.sums, self.sums["frames"], self.sums["scored"]
        names = (*metrics.LABELS, "scale")
        tables = {
            scaling: {row: {name: sums[scaling, row, name] / frames for name in names} for row in self.rows}
            for scaling in metrics.SCALINGS
        }
        bands = [
            {
                "from_m": _BAND_EDGES[band] * max_depth_m,
                "to_m": _BAND_EDGES[band + 1] * max_depth_m,
                "share": sums[band] / scored,
                "abs_rel": {row: sums[band, row] / sums[band] for row in self.rows},
            }
            for band in range(len(_BAND_EDGES) - 1)
            if sums[band]
        ]
        return {
            "frames": frames,
            **tables,
            "by_distance": bands,
            "scored_share": scored / sums["pixels"],
            "unscored_top_share": self.top,
            "beyond_range_share": sums["beyond"] / (sums["beyond"] + scored),
        }


def of_frame(
    depths: Mapping[str, np.ndarray], truth: np.ndarray, protocol: Protocol, max_depth_m: float
) -> Tally:
    """`depths` has each row's [H, W] metres. A frame with nothing to score does not count as one."""
    readings = np.flatnonzero(protocol.scored(truth, np.inf))
    places = readings[truth.take(readings) < max_depth_m]
    measured, beyond = truth.take(places), len(readings) - len(places)
    sums: dict[Any, Any] = {"beyond": beyond, "scored": len(measured), "pixels": truth.size}
    if not len(measured):
        return Tally(collections.Counter(sums))
    nearer = [measured < edge * max_depth_m for edge in _BAND_EDGES]
    bands = [far & ~near for near, far in itertools.pairwise(nearer)]
    sums |= {"frames": 1} | {band: int(np.count_nonzero(inside)) for band, inside in enumerate(bands)}
    for row, depth in depths.items():
        predicted = depth.take(places)
        for scaling in metrics.SCALINGS:
            scores = metrics.score(predicted, measured, max_depth_m, scaling)
            sums |= {(scaling, row, name): value for name, value in scores.items()}
        errors = np.abs(predicted.clip(metrics.MIN_DEPTH_M, max_depth_m) - measured) / measured
        sums |= {(band, row): float((errors * inside).sum()) for band, inside in enumerate(bands)}
    return Tally(collections.Counter(sums), tuple(depths), int(places[0]) // truth.shape[1] / len(truth))
