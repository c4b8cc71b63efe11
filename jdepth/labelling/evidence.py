"""Weighing motion, the teacher and the model's own depth into one label for each keyframe."""

import dataclasses
import logging
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from jdepth.geometry import ground, spreading
from jdepth.geometry.framing import resize_smooth
from jdepth.inference import Predictor
from jdepth.labelling import motion
from jdepth.labelling.dino import DinoTeacher
from jdepth.labelling.keyframes import Keyframe
from jdepth.labelling.teachers import Teacher
from jdepth.pipeline import batches
from jdepth.pipeline.dataset import spread
from jdepth.pipeline.spool import Mapped, Spool
from jdepth.runtime.model_folder import Card
from jdepth.types import Sample

_MIN_MOVING_SHARE = 0.2  # Of the keyframes.
_PLAUSIBLE_RATIOS = (0.35, 2.5)  # Of a point to the guess. Beyond them it lies on something that moves.
_SHARES, _FAIR_SHARE = (0.0, 0.25, 0.5, 0.75, 1.0), 0.5
_MIN_TRUST, _MAX_TRUST = 0.35, 0.75
_ERROR_PER_WAVERING = 1.4
_REFERENCE_STEP = 10
_MOUNT_FRAMES, _REFERENCE_FRAMES = 20, 24

log = logging.getLogger(__name__)


class Mount(NamedTuple):
    """The camera over the ground."""

    height_m: float
    dip_rad: float


@dataclasses.dataclass(frozen=True)
class Evidence:
    """A dense guess and the triangulated points of each keyframe, in metres.

    Attributes:
        lack: Why there is nothing to learn from, if that is so.
    """

    keys: Sequence[Keyframe]
    guesses: Sequence[np.ndarray]
    points: list[np.ndarray]
    teacher_share: float
    scale_from: str
    mount: Mount | None = None
    lack: str = ""

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "keyframes": len(self.keys),
            "frames_with_points": sum(len(points) > 0 for points in self.points),
            "points": sum(map(len, self.points)),
            "teacher_share": self.teacher_share,
            "scale_from": self.scale_from,
            "mount": self.mount._asdict() if self.mount else None,
        }

    @property
    def description(self) -> str:
        signals = {"motion": self.facts["points"], "the teacher": self.teacher_share}
        names = " and ".join(name for name, used in signals.items() if used)
        return names + ("" if self.scale_from == "guess" else f", with metres from the {self.scale_from}")

    def depth(self, number: int) -> np.ndarray:
        return spreading.corrected(self.guesses[number], self.keys[number].whole, self.points[number])

    def labelled(self, number: int, card: Card) -> Sample:
        key = self.keys[number]
        whole = dataclasses.replace(
            key.whole, depth=resize_smooth(self.depth(number), key.whole.image.shape[:2])
        )
        return dataclasses.replace(key.framed, depth=batches.framed(whole, card).depth)

    def references(self, numbers: Sequence[int]) -> list[Sample]:
        """What the guard compares with: triangulated points, or failing those the teacher's depth."""
        numbers = [numbers[index] for index in spread(len(numbers), _REFERENCE_FRAMES)]
        if any(len(self.points[number]) for number in numbers) or self.lack:
            return [dataclasses.replace(self.keys[n].whole, points=self.points[n]) for n in numbers]
        samples = [self.keys[number].whole for number in numbers]
        return [
            dataclasses.replace(sample, points=_on_grid(self.guesses[number], sample))
            for number, sample in zip(numbers, samples, strict=True)
        ]


def gather(
    keys: Sequence[Keyframe],
    fitted: Sequence[int],
    predictor: Predictor,
    wavering: float,
    teacher: Teacher | None,
    camera_height_m: float | None,
) -> Evidence:
    """Only the keyframes numbered in `fitted` move the teacher or decide how far it is trusted."""
    max_depth_m, wholes = predictor.card.max_depth_m, Mapped(lambda key: key.whole, keys)
    own = Spool(predictor.predict_small(whole.image, whole.camera) for whole in wholes)
    progress = tqdm(wholes, "teacher", leave=False, unit="frame", disable=None if teacher else True)
    looks = Spool((teacher.look(whole.image) for whole in progress) if teacher else ())

    def teach() -> Sequence[np.ndarray]:
        if not teacher:
            return own
        frames = zip(looks, wholes, own, strict=True)
        return Spool(
            teacher.depth(look, whole.camera, depth).clip(0.1, max_depth_m) for look, whole, depth in frames
        )

    def scaled(depths: Sequence[np.ndarray], scale: float) -> Sequence[np.ndarray]:
        return Mapped(lambda depth: _scaled(depth, scale, max_depth_m), depths)

    taught = teach()
    trust = float(bool(teacher))  # The user chose an ONNX teacher, and only motion can speak against it.
    if isinstance(teacher, DinoTeacher):
        own_error = _ERROR_PER_WAVERING * wavering
        trust = _trust(own_error, float(np.mean([np.abs(np.log(taught[n] / own[n])).mean() for n in fitted])))
    guesses, scale_from = _blend(own, taught, trust), "guess"
    mount = _mount(wholes, guesses.__getitem__)
    # A plain floor has no points, so this scale may have to serve for them too.
    if mount and camera_height_m:
        guesses = scaled(guesses, camera_height_m / mount.height_m)
        scale_from = "camera height"
    measured = motion.measure(keys, guesses, camera_height_m)
    moving = [number for number in fitted if len(measured.points[number])]
    if len(moving) < _MIN_MOVING_SHARE * len(fitted):
        found = Evidence(keys, guesses, [np.empty((0, 3), np.float32)] * len(keys), trust, scale_from)
        if trust:
            return _mounted(found, mount, camera_height_m)
        why = "the teacher is no better than the model here" if teacher else "there is no teacher"
        return dataclasses.replace(found, lack=f"no depth comes from motion, and {why}")

    points = [
        _plausible(found, guess * measured.scale, whole, max_depth_m)
        for whole, found, guess in zip(wholes, measured.points, guesses, strict=True)
    ]
    pointed = Mapped(lambda whole, found: dataclasses.replace(whole, points=found), wholes, points)
    if isinstance(teacher, DinoTeacher):
        teacher.refit((looks[n], taught[n], pointed[n]) for n in moving)
        taught = teach()

    def residuals(depths: Sequence[np.ndarray]) -> np.ndarray:
        return np.concatenate([_log_ratios(pointed[n], depths[n]) for n in moving])

    of_own, of_taught = residuals(own), residuals(taught)
    # A refitted teacher has seen these points, which flatters it where there are none.
    shares = [share for share in _SHARES if share <= max(trust, _FAIR_SHARE)]
    blended = [(1 - share) * of_own + share * of_taught for share in shares]
    best = int(np.argmin([np.abs(errors - np.median(errors)).mean() for errors in blended])) if teacher else 0
    scale = float(np.exp(np.median(blended[best])))
    fitting = scaled(_blend(own, taught, shares[best]), scale)
    if measured.scale_from == "guess":
        # Tracked points lie on edges, where a guess is too far. Its scale holds only for whole frames.
        ratios = [np.median((guesses[n] / fitting[n])[guesses[n] < max_depth_m / 2]) for n in moving]
        scale = float(np.nan_to_num(np.nanmedian(ratios), nan=1))
        fitting = scaled(fitting, scale)
        points = [np.column_stack([p[:, :2], _scaled(p[:, 2], scale, max_depth_m)]) for p in points]
    else:
        scale_from = measured.scale_from
    found = Evidence(keys, fitting, points, shares[best], scale_from)
    return _mounted(found, _mount(wholes, found.depth) or mount, camera_height_m)


def _trust(own_error: float, disagreement: float) -> float:
    """The teacher's share of a blend: the part of their disagreement that is the model's own error."""
    trust = min(_MAX_TRUST, (own_error / (disagreement + 1e-6)) ** 2)
    return round(trust, 2) if trust >= _MIN_TRUST else 0.0


def _mounted(found: Evidence, mount: Mount | None, camera_height_m: float | None) -> Evidence:
    if found.scale_from == "guess":
        cause = "No ground was found" if camera_height_m else "There is no speed and no camera height"
        log.warning("%s, so the scale of all depths is the model's own guess.", cause)
    if mount and camera_height_m:
        mount = mount._replace(height_m=camera_height_m)
    return dataclasses.replace(found, mount=mount)


def _mount(wholes: Sequence[Sample], depth_of: Callable[[int], np.ndarray]) -> Mount | None:
    numbers, planes = spread(len(wholes), _MOUNT_FRAMES), []
    for number in numbers:
        grid = _on_grid(depth_of(number), wholes[number])
        if (plane := ground.find_plane(wholes[number].camera.rays(grid[:, :2]), 1 / grid[:, 2])) is not None:
            planes.append((1 / np.linalg.norm(plane), np.arctan2(plane[2], plane[1])))
    return Mount(*np.median(planes, axis=0).tolist()) if len(planes) > len(numbers) / 3 else None


def _blend(own: Sequence[np.ndarray], taught: Sequence[np.ndarray], share: float) -> Sequence[np.ndarray]:
    return Mapped(lambda mine, other: mine * (other / mine) ** np.float32(share), own, taught)


def _scaled(depth: np.ndarray, scale: float, max_depth_m: float) -> np.ndarray:
    return np.where(depth > 0.99 * max_depth_m, depth, depth * scale)  # The sky stays out of range.


def _plausible(points: np.ndarray, guess: np.ndarray, sample: Sample, max_depth_m: float) -> np.ndarray:
    ratios = points[:, 2] / spreading.interpolate_at(guess, points, sample.camera)
    low, high = _PLAUSIBLE_RATIOS
    points = points[(ratios > low) & (ratios < high)]
    return np.minimum(points, np.array([np.inf, np.inf, max_depth_m], np.float32))


def _log_ratios(sample: Sample, depth: np.ndarray) -> np.ndarray:
    assert sample.points is not None
    return np.log(sample.points[:, 2] / spreading.interpolate_at(depth, sample.points, sample.camera))


def _on_grid(depth: np.ndarray, sample: Sample) -> np.ndarray:
    """A dense map as [N, 3] points of the sample's image."""
    rows, columns = np.indices(sample.image.shape[:2])[:, ::_REFERENCE_STEP, ::_REFERENCE_STEP].reshape(2, -1)
    pixels = np.column_stack([columns, rows])
    return np.column_stack([pixels, spreading.interpolate_at(depth, pixels, sample.camera)])
