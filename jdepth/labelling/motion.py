"""Metres for the tracked points of keyframes."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from jdepth.geometry import ground, triangulation
from jdepth.geometry.spreading import interpolate_at
from jdepth.labelling.keyframes import Keyframe

_MAX_DEVIATION = 0.3  # Relative; points that motion pins down less well are left to the guess.
_MIN_POINTS = 100
_MIN_SHARE = 0.15  # Of the tracked points. Fewer could all lie on one passing vehicle.
_MAX_UNEVENNESS = 1.5  # Between the paces towards each neighbour; more means frames out of order.
_MAX_SCALE_SURPRISE = 1.35
_SMOOTHING_STRIDES = 5
_BENEATH_GROUND = 1.3
_THREADS = 2


class Measurement(NamedTuple):
    """Each keyframe's [N, 3] points (column, row, metres), and where the metres came from."""

    points: list[np.ndarray]
    scale_from: str  # "speed", "camera height" or "guess".
    scale: float  # Metres over the guess, typically.


class _Local(NamedTuple):
    """One keyframe's points in the unit of its guess, and the factors to metres that it suggests."""

    points: np.ndarray
    number: int  # In the footage.
    stride: int
    pace: float  # Per frame.
    by_speed: float
    by_height: float


def measure(
    keyframes: Sequence[Keyframe], guesses: Sequence[np.ndarray], camera_height_m: float | None
) -> Measurement:
    """`guesses` are rough depth maps of the whole frames. A frame that gives no depth has no points."""
    # The products are small, so BLAS's own threads would mostly spin.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(_THREADS) as pool:
        found = pool.map(lambda n: _solve(keyframes[n], guesses[n], camera_height_m), range(len(keyframes)))
        solved = {number: local for number, local in enumerate(found) if local}
    points = [np.empty((0, 3), np.float32)] * len(keyframes)
    suggestions = {
        "speed": np.array([local.by_speed for local in solved.values()]),
        "camera height": np.array([local.by_height for local in solved.values()]),
        "guess": np.ones(len(solved)),
    }
    usable = [name for name, values in suggestions.items() if np.isfinite(values).sum() > len(solved) / 3]
    if not usable:
        return Measurement(points, "guess", 1.0)

    scale_from, suggested = usable[0], suggestions[usable[0]]
    typical = float(np.nanmedian(suggested))
    with np.errstate(invalid="ignore"):
        trusted = np.abs(np.log(suggested / typical)) < np.log(_MAX_SCALE_SURPRISE)
    scales = suggested if scale_from == "speed" else np.where(trusted, suggested, typical)
    if scale_from != "speed":
        scales = _smoothed(scales, list(solved.values()))
    for (number, local), scale in zip(solved.items(), scales, strict=True):
        if abs(np.log(scale / typical)) < 2 * np.log(_MAX_SCALE_SURPRISE):  # Else the motion was misread.
            points[number] = (local.points * (1, 1, scale)).astype(np.float32)
    return Measurement(points, scale_from, typical)


def _solve(keyframe: Keyframe, guess: np.ndarray, camera_height_m: float | None) -> _Local | None:
    tracks, camera = keyframe.tracks, keyframe.whole.camera
    if tracks is None:
        return None
    guessed = interpolate_at(guess, tracks.points, camera)
    structure = triangulation.triangulate(tracks.points, tracks.places, guessed, camera)
    sure = structure.deviation < _MAX_DEVIATION * structure.inverse_depth
    tracked = np.isfinite(tracks.places[..., 0]).any(axis=0).sum()
    if sure.sum() < max(_MIN_POINTS, _MIN_SHARE * tracked):
        return None
    pixels, depth = tracks.points[sure], 1 / structure.inverse_depth[sure]
    unit = np.median(guessed[sure] / depth)
    depth, travel = depth * unit, structure.travel * unit
    velocities = travel / tracks.offsets[:, None]
    velocity = velocities.mean(axis=0)
    pace = float(np.linalg.norm(velocity))
    if np.linalg.norm(velocities - velocity, axis=1).max() > (_MAX_UNEVENNESS - 1) * pace:
        return None

    by_speed = (
        np.nan
        if tracks.distances_m is None
        else tracks.distances_m.sum() / np.linalg.norm(travel, axis=1).sum()
    )
    rays, by_height = camera.rays(pixels), np.nan
    plane = ground.find_plane(rays, 1 / depth, velocity / pace) if camera_height_m else None
    if camera_height_m and plane is not None:
        by_height = camera_height_m * float(np.linalg.norm(plane))
        # What travels along with the camera seems far away, which puts much of it underground.
        above = depth * (rays @ plane) < _BENEATH_GROUND
        pixels, depth = pixels[above], depth[above]
    points, stride = np.column_stack([pixels, depth]).astype(np.float32), np.abs(tracks.offsets).min()
    return _Local(points, keyframe.number, stride, pace, by_speed, by_height)


def _smoothed(scales: np.ndarray, solved: Sequence[_Local]) -> np.ndarray:
    """The camera's speed changes more slowly than these estimates do, so frames close in time pool theirs."""
    paces, times = np.array([(local.pace, local.number) for local in solved]).T
    reach = _SMOOTHING_STRIDES * min(local.stride for local in solved)
    return np.array([np.median((scales * paces)[np.abs(times - time) <= reach]) for time in times]) / paces
