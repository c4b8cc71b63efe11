"""COCO's average precision and recall for boxes, with the same results as pycocotools."""

from collections.abc import Iterator, Sequence

import numpy as np

from jdepth.detection import matching
from jdepth.detection.boxes import Detections, GroundTruth, Role, box_area
from jdepth.detection.curves import Curve

IOU_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
_MAX_PER_IMAGE = 100
_SIZE_BANDS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}


def coco_ap(
    truth: GroundTruth, detections: Detections, thresholds: Sequence[float] = IOU_THRESHOLDS
) -> np.ndarray:
    """[len(thresholds)] AP over objects of all sizes. Its mean is COCO's headline figure."""
    return _Evaluation(truth, detections, min(thresholds)).scores(thresholds)[:, :, 0].mean(axis=1)


def coco_summary(truth: GroundTruth, detections: Detections) -> dict[str, float | None]:
    """The twelve figures that pycocotools prints, in its order. A size band without objects gives None."""
    evaluation = _Evaluation(truth, detections, IOU_THRESHOLDS[0])
    overall = evaluation.scores(IOU_THRESHOLDS)
    bands = {name: evaluation.scores(IOU_THRESHOLDS, band) for name, band in _SIZE_BANDS.items()}
    figures = {
        "ap": overall[..., 0],
        "ap50": overall[0, :, 0],
        "ap75": overall[5, :, 0],
        **{f"ap_{name}": scores[..., 0] for name, scores in bands.items()},
        **{f"ar{most}": overall[..., column] for column, most in enumerate((1, 10, 100), 1)},
        **{f"ar_{name}": scores[..., 3] for name, scores in bands.items()},
    }
    return {name: float(values.mean()) if values.size else None for name, values in figures.items()}


def by_class(order: np.ndarray, label: np.ndarray, wanted: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Yields each class that has something to find, with its rows in the sequence of `order`."""
    rows = order[matching.small_order(label[order])]
    ends = np.cumsum(np.bincount(label[order], minlength=len(wanted)))
    for index in np.flatnonzero(wanted).tolist():
        yield index, rows[ends[index - 1] if index else 0 : ends[index]]


class _Evaluation:
    def __init__(self, truth: GroundTruth, detections: Detections, min_iou: float) -> None:
        truth, detections = matching.without_ignored(truth, detections)
        truth.counted()
        order = _ranking(truth, detections)
        # Ranked group by group, the pairs need no sorting into groups in each of the forty assignments.
        group = matching.group_of(detections, truth)
        grouped = order[np.argsort(group[order], kind="stable")]
        self.rank = matching.ranks(grouped)
        self.place = matching.occurrence(group[grouped])[self.rank]
        self.order = order[self.place[order] < _MAX_PER_IMAGE]
        pairs = matching.find_pairs(truth, detections, min_iou)
        self.pairs = pairs.take(self.place[pairs.detection] < _MAX_PER_IMAGE)
        self.truth, self.detections = truth, detections

    def scores(self, thresholds: Sequence[float], band: tuple[float, float] = (0, np.inf)) -> np.ndarray:
        """[thresholds, classes with objects, 4] AP, and recall with 1, 10 and 100 detections an image."""
        truth, pairs = self.truth, self.pairs
        area = box_area(truth.xyxy) if truth.area is None else truth.area
        ignored = (truth.role != Role.COUNTED) | (area < band[0]) | (area > band[1])
        own_area = box_area(self.detections.xyxy)
        in_band = (own_area >= band[0]) & (own_area <= band[1])
        wanted = np.bincount(truth.label[~ignored], minlength=len(truth.classes))
        classes = list(by_class(self.order, self.detections.label, wanted))
        scores = np.zeros((len(thresholds), len(classes), 4))
        for step, threshold in enumerate(thresholds):
            close = pairs.take(pairs.overlap >= threshold)
            taken = matching.assign(truth, close, self.rank, "best-last", ignored=ignored)
            hit, false = (taken >= 0) & ~ignored[taken], (taken < 0) & in_band
            for column, (label, rows) in enumerate(classes):
                hits = hit[rows]
                curve = Curve.from_hits(np.cumsum(false[rows])[hits], wanted[label])
                place = self.place[rows[hits]]
                recalls = [np.count_nonzero(place < most) / wanted[label] for most in (1, 10, 100)]
                scores[step, column] = [curve.sampled().mean(), *recalls]
        return scores


def _ranking(truth: GroundTruth, detections: Detections) -> np.ndarray:
    """COCO breaks ties by image id, which need not follow video and frame."""
    if not truth.image_ids:
        return detections.ranking()
    images = np.array(list(truth.image_ids.values()))  # In order of id.
    by_image = np.argsort(images)
    position = np.searchsorted(images[by_image], detections.image).clip(max=len(images) - 1)
    return np.lexsort((by_image[position], -detections.score))
