"""Predicting a whole recording into a folder, while other threads decode and write."""

import contextlib
import dataclasses
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from tqdm import tqdm

import jdepth
from jdepth import files, memory
from jdepth.data import parallel
from jdepth.data.layout import PREDICTION_MANIFEST
from jdepth.data.recording import Frame, Recording
from jdepth.errors import UserError
from jdepth.geometry import point_cloud
from jdepth.geometry.framing import resize_smooth
from jdepth.geometry.lens import Lens
from jdepth.geometry.smoothing import Smoother
from jdepth.runtime import output_folder
from jdepth.runtime.model_folder import Card
from jdepth.runtime.outputs import Writer
from jdepth.runtime.predictor import BasePredictor
from jdepth.types import Camera

FORMAT_VERSION = 1
_SMOOTHED_GAP_S = 1.0
_SATURATED = 0.5  # Of all pixels. Sky seldom fills as many.

Item = TypeVar("Item")

log = logging.getLogger(__name__)


class Estimate(NamedTuple):
    """The depth of `frame.image` at any size, whether LiDAR went into it, and facts for the manifest."""

    frame: Frame
    depth: np.ndarray
    measured: bool = False
    facts: Mapping[str, Any] = {}


def estimates_of(
    predictor: BasePredictor, recording: Recording, smoother: Smoother | None
) -> Iterator[Estimate]:
    """Only the network runs on the caller's thread."""
    previous: Frame | None = None
    for frame, small in read_ahead((frame, predictor.shrunk(frame.image)) for frame in recording.frames()):
        depth = predictor.predict_small(small, predictor.camera_for(frame.image, frame.camera))
        if smoother:
            if previous and not _follows(frame, previous):
                smoother.reset()
            depth, previous = smoother(small, depth), frame
        yield Estimate(frame, depth)


def _follows(frame: Frame, previous: Frame) -> bool:
    gap_s = (frame.time_s or 0) - (previous.time_s or 0)
    return (frame.input_hw, frame.camera) == (
        previous.input_hw,
        previous.camera,
    ) and 0 <= gap_s <= _SMOOTHED_GAP_S


def write_estimates(
    estimates: Iterator[Estimate],
    card: Card,
    model_name: str,
    recording: Recording,
    out: Path,
    formats: Sequence[str],
    about: dict[str, Any],
) -> None:
    """`estimates` has one for each frame of `recording`. `about` goes into the manifest."""
    cameras: dict[tuple[Any, ...], int] = {}
    entries: list[dict[str, Any]] = []
    memory.keep_scratch()
    with output_folder.filling(out, recording.path) as stage:
        writer = Writer(stage, tuple(formats), card.max_depth_m)

        def write(estimate: Estimate) -> tuple[tuple[Camera, Lens | None, float], dict[str, Any]]:
            frame, depth, measured, facts = estimate
            height, width = frame.image.shape[:2]
            if frame.index == 0 and "npy" in formats and recording.kind != "folder":  # Folders mix sizes.
                _check_space(out, 4 * height * width * len(recording))
            camera = frame.camera or card.assumed_camera(height, width)
            # On its own, a wide lens sees less far.
            limit_m = card.max_depth_m * (1.0 if measured else min(1.0, card.metres_per_unit(camera)))
            writer.write(frame, resize_smooth(depth, (height, width)), camera, limit_m)
            at_limit = round(float(np.mean(depth >= point_cloud.RANGE_LIMIT * limit_m)), 4)
            entry = {"name": frame.name, "time_s": frame.time_s, "at_limit": at_limit, **facts}
            return (camera, frame.undistortion.lens if frame.undistortion else None, limit_m), entry

        # The writers' threads must have ended before the video is closed and the stage removed.
        with writer, contextlib.closing(parallel.in_order(write, estimates)) as written:
            for view, entry in tqdm(written, "predict", len(recording), unit="frame", disable=None):
                entries.append(entry | {"camera": cameras.setdefault(view, len(cameras))})
        manifest = {
            "format": output_folder.FORMAT,
            "format_version": FORMAT_VERSION,
            "jdepth": jdepth.__version__,
            "model": model_name,
            "input": str(recording.path.resolve()),
            "depth": "metric z-depth: distance along the optical axis",
            "max_depth_m": card.max_depth_m,
            "outputs": writer.describe(),
            "camera_origin": recording.camera_origin,
            "cameras": [_describe_camera(*key) for key in cameras],
            "start_s": recording.start_s,
            **about,
            "frames": entries,
        }
        files.write_json(stage / PREDICTION_MANIFEST, manifest)
    if (share := np.mean([entry["at_limit"] for entry in entries])) > _SATURATED:
        log.warning(
            f"{share:.0%} of the pixels are at the end of the model's range, and may be much farther. "
            f"This model reaches {card.max_depth_m:g} m, or less with a wide lens."
        )


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Another thread makes each item while the caller works on the one before."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, items, None)
        while item := coming.result():
            coming = reader.submit(next, items, None)
            yield item


def _check_space(out: Path, needed_bytes: int) -> None:
    if needed_bytes > (free := shutil.disk_usage(out).free):
        raise UserError(
            f"The .npy files need {needed_bytes / 1e9:,.1f} GB, and {out} has {free / 1e9:,.1f} GB free. "
            "Use --format png16, a shorter recording or another disk."
        )


def _describe_camera(pinhole: Camera, lens: Lens | None, limit_m: float) -> dict[str, Any]:
    """The camera of the depth files, which keep the input's distortion."""
    described = dataclasses.asdict(lens.camera if lens else pinhole) | {
        "assumed": not lens,
        "limit_m": limit_m,
    }
    if lens and lens.distorts:
        polynomial = "plumb_bob" if len(lens.distortion) < 6 else "rational_polynomial"
        model = "equidistant" if lens.fisheye else polynomial
        described |= {"distortion_model": model, "distortion": lens.distortion}
    return described
