"""Ground truth and detections as columns of arrays, checked once on the way in.

A box is (left, top, right, bottom) in pixels, with width = right − left. Readers of formats whose pixels are
inclusive add 1 to right and bottom, so that no metric needs to know where a box came from.
"""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from jdepth.detection import classes as class_names
from jdepth.detection.tables import Words
from jdepth.errors import UserError

MAX_FRAME = 10_000_000  # 92 hours at 30 frames a second; above it, the column holds time stamps.
_MAX_PIXEL, _MAX_FPS = 1e9, 1e5
_Rows = TypeVar("_Rows", bound="_Boxes")


class Role(enum.IntEnum):
    """What a ground-truth box asks of a detector."""

    COUNTED = 0
    IGNORED = 1  # Need not be found, and excuses one detection.
    CROWD = 2  # Need not be found, and excuses any number.
    UNSCORED = 3  # Annotated, but as good as background: MOT's cars and occluders.


@dataclass(frozen=True)
class Video:
    """What is known of a video besides its boxes."""

    name: str = "video"
    first_frame: int = 0
    num_frames: int | None = None
    size_wh: tuple[int, int] | None = None
    fps: float | None = None
    image_files: Mapping[int, str] | None = None  # By frame, where the annotations list their images.

    def __post_init__(self) -> None:
        """Raises ValueError, which each reader words for its own file."""
        for what, values, limit in (
            ("length", [self.num_frames], MAX_FRAME),
            ("image size", self.size_wh or (), _MAX_PIXEL),
            ("frame rate", [self.fps], _MAX_FPS),
        ):
            if not all(value is None or 0 < value <= limit for value in values):
                raise ValueError(f"the {what} must be above 0 and at most {limit:,.0f}")


@dataclass(frozen=True, eq=False)
class _Boxes:
    video: np.ndarray  # [N] index into GroundTruth.videos
    frame: np.ndarray  # [N] as numbered in the ground truth
    label: np.ndarray  # [N] index into GroundTruth.classes
    xyxy: np.ndarray  # [N, 4]

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def image(self) -> np.ndarray:
        """[N] a number for each box's image that rises with video, then frame."""
        return self.video * MAX_FRAME + self.frame

    def take(self: _Rows, rows: np.ndarray) -> _Rows:
        """The same with only `rows`, given as indices or a mask."""
        columns: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return dataclasses.replace(self, **columns)


@dataclass(frozen=True, eq=False)
class GroundTruth(_Boxes):
    """Annotated boxes, sorted by video and frame. Build it with `from_arrays` or a reader."""

    role: np.ndarray
    track: np.ndarray | None  # [N] numbered from 0 over all videos, in order of first appearance
    area: np.ndarray | None  # [N] COCO's segment area, which decides its size bands
    distance_m: np.ndarray | None
    track_names: tuple[str, ...]
    videos: tuple[Video, ...]
    classes: tuple[str, ...]
    source: str
    format: str = "arrays"
    class_ids: Mapping[str, int] = field(default_factory=dict)  # Numbers that detections may use as classes.
    image_ids: Mapping[Any, int] = field(default_factory=dict)  # COCO's image id to `image`.

    @classmethod
    def from_arrays(
        cls,
        frame: ArrayLike,
        track: ArrayLike | Words | None,
        xyxy: ArrayLike,
        label: ArrayLike | None = None,
        video: ArrayLike | None = None,
        *,
        role: ArrayLike | None = None,
        area: ArrayLike | None = None,
        distance_m: ArrayLike | None = None,
        videos: Sequence[Video] | None = None,
        classes: Sequence[str] | None = None,
        source: str = "ground truth",
    ) -> "GroundTruth":
        """Checks and sorts one row for each box.

        Args:
            frame: [N] whole numbers, from the video's `first_frame`.
            track: [N] numbers or names, distinct within a video and class. None allows frame scores only.
            xyxy: [N, 4].
            label: [N] class names or numbers; with `classes`, indices into it. None means one class.
            video: [N] names or numbers; with `videos`, indices into it. None means one video.
            role: [N] of `Role`; by default all are counted.
        """
        frames, boxes = _frames(frame, source), _boxes(xyxy, source)
        _same_length(
            source, frame=frames, xyxy=boxes, track=track, label=label, video=video, role=role, area=area
        )
        _same_length(source, frame=frames, distance_m=distance_m)
        if videos is None:
            names, video = _encode(video, "video", len(frames))
            videos = [Video(name) for name in names]
        if classes is None:
            names, label = _encode(label, "object", len(frames))
            classes, label = class_names.merge_spellings(names, label)
        track_names, track = _encode(track, "-1", len(frames))
        truth = cls(
            video=_indices(video, len(frames), len(videos), "video", source),
            frame=frames,
            label=_indices(label, len(frames), len(classes), "label", source),
            xyxy=boxes,
            role=_indices(role, len(frames), len(Role), "role", source),
            track=track,
            area=None if area is None else np.asarray(area, float),
            distance_m=None if distance_m is None else np.asarray(distance_m, float),
            track_names=tuple(track_names),
            videos=tuple(videos),
            classes=tuple(classes),
            source=source,
        )
        _check_boxes(truth, truth.videos, source)
        return _number_tracks(truth.take(np.argsort(truth.image, kind="stable")))

    @property
    def first_frame(self) -> np.ndarray:
        """[number of videos]"""
        return np.array([video.first_frame for video in self.videos], np.int64)

    def counted(self) -> "GroundTruth":
        counted = self.take(self.role == Role.COUNTED)
        if not len(counted):
            raise UserError(f"{self.source} has no boxes to score: it is empty, or all of them are ignored.")
        return counted

    def class_indices(
        self, names: Sequence[str], source: str, rename: Mapping[str, str] | None = None
    ) -> np.ndarray:
        """[len(names)] the index in `classes` of each class that a detector names, or −1 for none."""
        annotated = np.flatnonzero(np.bincount(self.label)).tolist()
        unnamed = annotated[0] if len(annotated) == 1 else None
        return class_names.resolve(names, self.classes, self.class_ids, unnamed, source, rename)

    def track_ids(self) -> np.ndarray:
        if self.track is None:
            raise UserError(
                f"{self.source} has no track ids, and this score follows each object through its video. "
                "Give every box a track id, or score single frames with `jdepth vmap --frames-only`."
            )
        return self.track

    def frame_counts(self, detections: "Detections") -> np.ndarray:
        """[number of videos] each one's length; where that is not stated, up to its last box."""
        last = self.first_frame + [(video.num_frames or 1) - 1 for video in self.videos]
        for boxes in (self, detections):
            np.maximum.at(last, boxes.video, boxes.frame)
        return last - self.first_frame + 1


@dataclass(frozen=True, eq=False)
class Detections(_Boxes):
    """A detector's boxes, in the videos and classes of one `GroundTruth`."""

    score: np.ndarray
    format: str = "arrays"

    @classmethod
    def from_arrays(
        cls,
        truth: GroundTruth,
        frame: ArrayLike,
        xyxy: ArrayLike,
        score: ArrayLike | None = None,
        label: ArrayLike | None = None,
        video: ArrayLike | None = None,
        *,
        source: str = "detections",
    ) -> "Detections":
        """Checks one row for each box. `label` and `video` hold the names or numbers that `truth` uses.

        Boxes of classes that `truth` does not know are dropped with a warning.
        """
        frames = _frames(frame, source)
        _same_length(source, frame=frames, label=label, video=video)
        if video is not None:
            names, codes = _encode(video)
            video = video_indices(truth, names, source)[codes]
        elif len(truth.videos) > 1 and len(frames):
            raise UserError(f"{source}: the ground truth has several videos, so give each box's video.")
        names, codes = _encode(label, class_names.UNNAMED, len(frames))
        labels = truth.class_indices(names, source)[codes]
        return cls.from_indices(truth, frames, xyxy, score, labels, video, source)

    @classmethod
    def from_indices(
        cls,
        truth: GroundTruth,
        frame: ArrayLike,
        xyxy: ArrayLike,
        score: ArrayLike | None,
        label: np.ndarray,
        video: ArrayLike | None,
        source: str,
    ) -> "Detections":
        """As `from_arrays`, with indices into `truth`'s classes (−1 drops a box) and videos."""
        frames, boxes = _frames(frame, source), _boxes(xyxy, source)
        scores = np.ones(len(frames)) if score is None else np.asarray(score, float)
        _same_length(source, frame=frames, xyxy=boxes, score=scores)
        videos = _indices(video, len(frames), len(truth.videos), "video", source)
        detections = cls(videos, frames, label.astype(np.int64, copy=False), boxes, scores)
        _refuse(~np.isfinite(scores), detections, truth.videos, source, "has a score that is not a number.")
        _check_boxes(detections, truth.videos, source)
        return detections if label.min(initial=0) >= 0 else detections.take(label >= 0)

    def ranking(self) -> np.ndarray:
        """[N] rows by falling score. Equal scores keep video, frame and file order."""
        image = self.image
        if np.all(image[1:] >= image[:-1]):
            return np.argsort(-self.score, kind="stable")
        return np.lexsort((image, -self.score))


def xywh_to_xyxy(xywh: ArrayLike) -> np.ndarray:
    boxes = np.array(xywh, float).reshape(-1, 4)
    with np.errstate(invalid="ignore", over="ignore"):  # `from_arrays` refuses such a box by name.
        boxes[:, 2:] += boxes[:, :2]
    return boxes


def inclusive_to_xyxy(corners: ArrayLike) -> np.ndarray:
    """Converts boxes whose last row and column are part of them, as in PASCAL VOC and ImageNet VID."""
    return np.asarray(corners, float).reshape(-1, 4) + np.array([0, 0, 1, 1])


def box_area(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def video_indices(truth: GroundTruth, names: Sequence[str], source: str) -> np.ndarray:
    known = {video.name: index for index, video in enumerate(truth.videos)}
    for name in names:
        if name not in known:
            raise UserError(
                f"{source} names the video {name!r}, which is not in {truth.source} "
                f"({class_names.listing(list(known))})."
            )
    return np.array([known[name] for name in names], np.int64)


def _encode(
    values: ArrayLike | Words | None, default: str = "", length: int = 0
) -> tuple[list[str], np.ndarray]:
    """Returns the distinct values as text, and each one's index. None is `length` times `default`."""
    if values is None:
        return [default][:length], np.zeros(length, np.int64)
    if isinstance(values, Words):
        merged = Words.of(map(class_names.spell, values.names))
        return merged.names, merged.codes[values.codes]
    distinct, codes = np.unique(np.asarray(values), return_inverse=True)
    return [class_names.spell(value) for value in distinct.tolist()], codes


def _frames(frame: ArrayLike, source: str) -> np.ndarray:
    frames = np.asarray(frame, float).reshape(-1)
    wrong = (frames != np.floor(frames)) | (frames < 0) | (frames >= MAX_FRAME)
    if wrong.any():
        raise UserError(
            f"{source} has the frame number {frames[wrong][0]:g}. "
            f"Number frames with whole numbers from 0 to {MAX_FRAME - 1:,}."
        )
    return frames.astype(np.int64)


def _boxes(xyxy: ArrayLike, source: str) -> np.ndarray:
    boxes = np.asarray(xyxy, float)
    if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
        raise UserError(f"{source}: boxes must have the shape [N, 4], not {list(boxes.shape)}.")
    return boxes.reshape(-1, 4)


def _same_length(source: str, **columns: Any) -> None:
    lengths = {
        name: len(column if isinstance(column, Words) else np.atleast_1d(column))
        for name, column in columns.items()
        if column is not None
    }
    if len(set(lengths.values())) > 1:
        raise UserError(f"{source}: every array needs one entry for each box, but the lengths are {lengths}.")


def _indices(values: ArrayLike | None, length: int, limit: int, name: str, source: str) -> np.ndarray:
    if values is None or not length:
        return np.zeros(length, np.int64)
    indices = np.asarray(values)
    if indices.dtype.kind not in "iub" or indices.min() < 0 or indices.max() >= limit:
        raise UserError(f"{source}: `{name}` must hold whole numbers from 0 to {limit - 1}.")
    return indices.astype(np.int64, copy=False)


def _refuse(wrong: np.ndarray, boxes: _Boxes, videos: Sequence[Video], source: str, cause: str) -> None:
    if wrong.any():
        row = int(wrong.argmax())
        where = f" of {videos[boxes.video[row]].name}" if len(videos) > 1 else ""
        raise UserError(f"{source}: a box in frame {boxes.frame[row]}{where} {cause}")


def _check_boxes(boxes: _Boxes, videos: Sequence[Video], source: str) -> None:
    xyxy = boxes.xyxy
    if not -_MAX_PIXEL < xyxy.min(initial=0) <= xyxy.max(initial=0) < _MAX_PIXEL:
        wrong = ~(np.abs(xyxy) < _MAX_PIXEL).all(axis=1)
        _refuse(wrong, boxes, videos, source, "has a coordinate that is not a number of pixels.")
    inverted = (xyxy[:, 2] < xyxy[:, 0]) | (xyxy[:, 3] < xyxy[:, 1])
    cause = "has a negative width or height. Check whether the file holds corners or sizes."
    _refuse(inverted, boxes, videos, source, cause)
    first = np.array([video.first_frame for video in videos], np.int64)
    end = first + [video.num_frames or MAX_FRAME for video in videos]
    remedy = "Number frames as the ground truth does" + (
        ", or pass --frame-offset." if isinstance(boxes, Detections) else " elsewhere."
    )
    _refuse(
        boxes.frame < first[boxes.video], boxes, videos, source, f"comes before the video starts. {remedy}"
    )
    _refuse(boxes.frame >= end[boxes.video], boxes, videos, source, f"comes after the video ends. {remedy}")


def _number_tracks(truth: GroundTruth) -> GroundTruth:
    """From indices into `track_names`, which videos and classes may share, to a number for each object."""
    names, codes = truth.track_names, truth.track_ids()
    # Crowds and ignored regions often share one placeholder id, so only counted boxes need a proper one.
    counted = truth.role == Role.COUNTED
    placeholders = [code for code, name in enumerate(names) if name in ("-1", "", "nan")]
    missing = np.isin(codes, placeholders) & counted
    if missing.any() and missing.sum() == counted.sum():
        return dataclasses.replace(truth, track=None, track_names=())
    _refuse(missing, truth, truth.videos, truth.source, "has no track id, though others do. Give it one.")

    key = (truth.video * len(truth.classes) + truth.label) * len(names) + codes
    _, first_row, inverse = np.unique(key, return_index=True, return_inverse=True)
    track = np.argsort(np.argsort(first_row))[inverse]
    rows = np.flatnonzero(counted)
    rows = rows[np.argsort(track[rows], kind="stable")]
    repeated = np.zeros(len(truth), bool)
    repeated[rows[1:]] = (np.diff(track[rows]) == 0) & (np.diff(truth.frame[rows]) == 0)
    cause = "repeats the track id of another in that frame. Give each object its own id."
    _refuse(repeated, truth, truth.videos, truth.source, cause)
    track_names = tuple(names[code] for code in codes[np.sort(first_row)])
    return dataclasses.replace(truth, track=track, track_names=track_names)
