"""The box matcher behind every score: find the overlapping pairs, then hand out the ground truth greedily.

No step loops over frames or boxes. Images are independent, so the k-th ranked detection of every image
chooses in the same array operation.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from jdepth.detection.boxes import Detections, GroundTruth, Role, box_area
from jdepth.errors import UserError

# "best": highest IoU. "best-last": the same, with COCO's way of breaking ties. "first": the earliest track.
Choice = Literal["best", "best-last", "first"]

_PAIRS_AT_ONCE = 1 << 18
_MAX_PAIRS_COMPARED = 4_000_000_000
_MAX_PAIRS_KEPT = 50_000_000


@dataclass(frozen=True)
class Pairs:
    """Overlapping boxes of one group, such as one class in one image; ordered by `detection`."""

    detection: np.ndarray
    truth: np.ndarray
    overlap: np.ndarray

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.detection[rows], self.truth[rows], self.overlap[rows])


def iou(a: np.ndarray, b: np.ndarray, cover: np.ndarray | bool = False) -> np.ndarray:
    """Intersection over union of [..., 4] boxes; where `cover`, over the area of `a` instead."""
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    shared = np.maximum(width, 0.0) * np.maximum(height, 0.0)
    area = box_area(a)
    whole = np.where(cover, area, area + box_area(b) - shared)
    return np.divide(shared, whole, out=np.zeros_like(shared), where=shared > 0)


def expand(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Joins the ranges `starts[i]` to `starts[i] + counts[i]`. Returns each member's `i`, and the member."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(counts) + counts)[owner]


def run_starts(values: np.ndarray) -> np.ndarray:
    """[N] bool, true where a value differs from the one before."""
    starts = np.ones(len(values), bool)
    starts[1:] = values[1:] != values[:-1]
    return starts


def occurrence(keys: np.ndarray) -> np.ndarray:
    """[N] how many earlier entries have the same key."""
    order = np.argsort(keys, kind="stable")
    position = np.arange(len(keys))
    count = np.empty(len(keys), np.int64)
    count[order] = position - np.maximum.accumulate(position * run_starts(keys[order]))
    return count


def small_order(values: np.ndarray) -> np.ndarray:
    """A stable argsort of small counts. A narrow type makes NumPy's a radix sort."""
    return np.argsort(values.astype(np.min_scalar_type(values.max(initial=0))), kind="stable")


def overlapping(
    groups: np.ndarray,
    boxes: np.ndarray,
    other_groups: np.ndarray,
    other_boxes: np.ndarray,
    at_least: float,
    cover: np.ndarray,
) -> Pairs:
    """Pairs each box with the other boxes of its group that it overlaps by `at_least`.

    Args:
        cover: [number of other boxes] bool; see `iou`.
    """
    order = np.argsort(other_groups, kind="stable")
    sorted_groups = other_groups[order]
    starts = np.searchsorted(sorted_groups, groups, "left")
    counts = np.searchsorted(sorted_groups, groups, "right") - starts
    total = np.cumsum(counts)
    compared, kept = int(counts.sum()), 0
    _check_size(compared, _MAX_PAIRS_COMPARED)
    left, right = other_boxes[order, 0], other_boxes[order, 2]
    cuts = np.searchsorted(total, np.arange(_PAIRS_AT_ONCE, compared, _PAIRS_AT_ONCE))
    parts = []
    for begin, end in itertools.pairwise([0, *cuts.tolist(), len(groups)]):
        own, other = expand(starts[begin:end], counts[begin:end])
        chunk = boxes[begin:end]
        # In a crowded image most pairs are side by side, which two comparisons show.
        near = np.flatnonzero((chunk[:, 0][own] < right[other]) & (chunk[:, 2][own] > left[other]))
        own, other = own[near] + begin, order[other[near]]
        overlap = iou(boxes[own], other_boxes[other], cover[other])
        keep = (overlap >= at_least) & (overlap > 0)
        parts.append((own[keep], other[keep], overlap[keep]))
        kept += int(keep.sum())
        _check_size(kept, _MAX_PAIRS_KEPT)
    return Pairs(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def group_of(boxes: GroundTruth | Detections, truth: GroundTruth) -> np.ndarray:
    """[N] one number for each class in each image."""
    return boxes.image * len(truth.classes) + boxes.label


def find_pairs(truth: GroundTruth, detections: Detections, at_least: float) -> Pairs:
    """The same-class, same-image pairs with an IoU of `at_least`. A crowd counts by how much it covers."""
    pairs = overlapping(
        group_of(detections, truth),
        detections.xyxy,
        group_of(truth, truth),
        truth.xyxy,
        at_least,
        cover=truth.role == Role.CROWD,
    )
    return pairs.take(truth.role[pairs.truth] != Role.UNSCORED)


def turns(owner: np.ndarray, group: np.ndarray) -> Iterator[np.ndarray]:
    """Splits pairs, sorted by their owner's rank, into turns that hold one owner of each group."""
    new_owner = run_starts(owner)
    turn = occurrence(group[new_owner])[np.cumsum(new_owner) - 1]
    order = small_order(turn)
    for begin, end in itertools.pairwise([0, *np.cumsum(np.bincount(turn)).tolist()]):
        yield order[begin:end]


def assign(
    truth: GroundTruth,
    pairs: Pairs,
    rank: np.ndarray,
    choice: Choice = "best",
    *,
    exclusive: bool = True,
    ignored: np.ndarray | None = None,
) -> np.ndarray:
    """Lets each detection, in order of rank, take a box among those it is paired with.

    Args:
        rank: [number of detections], lowest first. Only the order within a class and image counts.
        exclusive: whether a box, crowds aside, can be taken only once.
        ignored: [len(truth)] boxes to take only when no other is free; by default those not counted.

    Returns:
        [number of detections] the row of `truth` taken, or −1.
    """
    ignored = truth.role != Role.COUNTED if ignored is None else ignored
    key = rank[pairs.detection] * 2 + ignored[pairs.truth]
    order = np.argsort(key)
    # Most detections have one candidate, so only the others pay for a sort on several keys.
    starts = run_starts(key[order])
    contested = np.flatnonzero(~(starts & np.roll(starts, -1)))
    rivals = pairs.take(order[contested])
    if choice == "first":
        preference = [rivals.truth if truth.track is None else truth.track[rivals.truth]]
    else:
        preference = [rivals.truth if choice == "best" else -rivals.truth, -rivals.overlap]
    order[contested] = order[contested][np.lexsort((*preference, key[order[contested]]))]
    pairs = pairs.take(order)

    taken_by = np.full(len(rank), -1)
    free = np.ones(len(truth), bool)
    reusable = truth.role == Role.CROWD
    group = group_of(truth, truth)[pairs.truth]
    for rows in turns(pairs.detection, group) if exclusive else [np.arange(len(group))]:
        rows = rows[free[pairs.truth[rows]]]
        rows = rows[run_starts(pairs.detection[rows])]
        boxes = pairs.truth[rows]
        taken_by[pairs.detection[rows]] = boxes
        free[boxes] = reusable[boxes]
    return taken_by


def ranks(order: np.ndarray) -> np.ndarray:
    """Inverts a permutation: each row's place in `order`."""
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order))
    return rank


def without_ignored(truth: GroundTruth, detections: Detections) -> tuple[GroundTruth, Detections]:
    """MOTChallenge's rule: removes ignored boxes, each with the detection that is assigned to it.

    The assignment maximises the total IoU over all annotated boxes, among pairs that reach 0.5.
    """
    ignored = truth.role == Role.IGNORED
    scored = truth.take(~ignored & (truth.role != Role.UNSCORED))
    if not ignored.any():
        return scored, detections
    from scipy.optimize import linear_sum_assignment

    truth_groups, groups = group_of(truth, truth), group_of(detections, truth)
    rows = np.flatnonzero(np.isin(groups, truth_groups[ignored]))
    cover = np.zeros(len(truth), bool)
    pairs = overlapping(groups[rows], detections.xyxy[rows], truth_groups, truth.xyxy, 0.5, cover)
    group = truth_groups[pairs.truth]
    pairs = pairs.take(np.isin(group, group[ignored[pairs.truth]]))
    order = np.argsort(truth_groups[pairs.truth], kind="stable")
    keep = np.ones(len(detections), bool)
    for members in np.split(order, np.flatnonzero(run_starts(truth_groups[pairs.truth[order]]))[1:]):
        found, found_index = np.unique(pairs.detection[members], return_inverse=True)
        boxes, box_index = np.unique(pairs.truth[members], return_inverse=True)
        overlap = np.zeros((len(boxes), len(found)))
        overlap[box_index, found_index] = pairs.overlap[members]
        box, detection = linear_sum_assignment(overlap, maximize=True)
        keep[rows[found[detection[(overlap[box, detection] > 0) & ignored[boxes[box]]]]]] = False
    return scored, detections.take(keep)


def _check_size(pairs: int, limit: int) -> None:
    if pairs > limit:
        raise UserError(
            f"The boxes form more than {limit:,} pairs within their frames. Check the frame numbers, "
            "and apply non-maximum suppression or --min-score first."
        )
