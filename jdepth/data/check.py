"""What a recording or a data set holds, and what is wrong with it."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from jdepth.data import depth_images, faults, folder, kitti, layout, parallel, public, ranging
from jdepth.data.extrinsics import KITTI_FILE
from jdepth.data.recording import open_recording
from jdepth.data.stills import Stills
from jdepth.data.survey import Survey
from jdepth.errors import UserError
from jdepth.types import Camera, Sample

MAX_FRAMES_READ = 1000
_LIKELY_MEDIAN_M = (0.3, 60)


@dataclasses.dataclass(frozen=True)
class Options:
    camera_file: Path | None = None
    topic: str | None = None
    depth_scale: float | None = None
    read_all: bool = False
    returns: ranging.Options | None = None


@dataclasses.dataclass(frozen=True)
class Findings:
    """`report` is plain data. Its problems would stop another command, and its warnings would not."""

    report: dict[str, Any]
    example: Sample | None


def check(path: Path, options: Options) -> Findings:
    depth_images.check_scale(options.depth_scale)
    survey = Survey()
    warnings: list[str] = []
    name = public.name_of(path)
    # A drive without KITTI's calibration files, or with the user's own, is still a recording.
    if kitti.find_drives(path) == [path] and (
        options.camera_file or not (path.parent / KITTI_FILE).is_file()
    ):
        name = None
    if options.returns:
        facts = _with_lidar(path, options, options.returns, survey)
    elif name:
        facts = _public(path, public.SETS[name], options, survey)
    elif not options.topic and folder.has_depth_images(path):
        facts = _labelled(path, options, survey, warnings)
    else:
        facts = _recording(path, options, survey)
        if options.depth_scale:
            warnings.append(f"No depth images were found, so the depth scale was not used. {folder.HELP}")
    if not facts["calibrated"]:
        warnings.append("The camera is unknown, so metres may be off by a constant factor. Give --camera.")
    found = {"warnings": warnings + survey.warnings(), "problems": list(dict.fromkeys(survey.problems))}
    return Findings({"path": str(path), **facts, **survey.facts(), **found}, survey.example)


def _recording(path: Path, options: Options, survey: Survey) -> dict[str, Any]:
    recording = open_recording(path, options.camera_file, options.topic)
    survey.notes += recording.notes
    if isinstance(recording, Stills):
        _read_each(recording.frame, len(recording), options, survey, survey.add_frame)
    else:  # A video or a bag is read once, as far as it goes.
        chosen = _spread_out(len(recording), options)
        with _noting(survey):
            for frame in _progress(recording.frames(chosen), len(chosen)):
                survey.add_frame(frame)
    topics = {name: value for name in ("topic", "speed_topic") if (value := getattr(recording, name, None))}
    return _basics(recording.kind, len(recording), recording.camera_origin, recording.calibrated) | topics


def _with_lidar(path: Path, options: Options, returns: ranging.Options, survey: Survey) -> dict[str, Any]:
    recording = open_recording(path, options.camera_file, options.topic)
    source = ranging.open_ranging(recording, returns)
    chosen = _spread_out(len(recording), options)
    with _noting(survey):
        for frame, points in _progress(source.paired(recording.frames(chosen)), len(chosen)):
            camera = frame.camera or Camera(1, 1, 0, 0, *frame.input_hw)
            survey.add_sample(Sample(frame.name, frame.image, camera, points=points), bool(frame.camera))
    facts = _basics(recording.kind, len(recording), recording.camera_origin, recording.calibrated)
    return facts | {"lidar_origin": source.origin}


def _public(root: Path, known: public.PublicSet, options: Options, survey: Survey) -> dict[str, Any]:
    if options.camera_file or options.topic or options.depth_scale:
        raise UserError(
            f"{root} is {known.title}, whose camera and unit are known. Leave out the options for them."
        )
    cameras = {"cameras": ("all",)} if "cameras" in known.options else {}
    whole, split = (known.split(root, hold_out=hold_out, **cameras) for hold_out in (False, True))
    frames = whole.train + whole.test
    _read_each(lambda index: known.read(frames[index]), len(frames), options, survey, survey.add_sample)
    return _basics(known.title, len(frames), known.camera_origin, True) | {
        "recordings": len({frame.recording for frame in frames}),
        "labelled_frames": sum(frame.labelled for frame in frames),
        "split": {"train": len(split.train), "test": len(split.test), "rule": split.rule},
    }


def _labelled(path: Path, options: Options, survey: Survey, warnings: list[str]) -> dict[str, Any]:
    try:
        samples = folder.open_labelled(path, options.camera_file, options.depth_scale)
    except depth_images.UnknownUnitError as error:
        # Without a unit the colour images are still a recording, and the values hint at the unit.
        codes = depth_images.read_depth(next(iter(layout.scan(path).pairs().values())), 1)[0]
        hint = (
            f" Its median would be {_under_each_scale(float(np.median(codes[codes > 0])))}."
            if codes.any()
            else ""
        )
        warnings.append(f"{error}{hint}")
        return _recording(path, options, survey)
    except UserError as error:
        survey.problems.append(str(error))
        return _recording(path, options, survey)

    add = functools.partial(survey.add_sample, calibrated=samples.calibrated)
    _read_each(samples.__getitem__, len(samples), options, survey, add)
    warnings += samples.notes
    if survey.example and (
        doubt := _unit_doubt(survey.facts()["depth_m"], survey.example, options.depth_scale)
    ):
        warnings.append(doubt)
    return _basics("labelled folder", len(samples), samples.camera_origin, samples.calibrated)


def _unit_doubt(depth_m: dict[str, float], example: Sample, scale: float | None) -> str | None:
    median, is_sparse = depth_m["median"], example.depth is None
    if not _LIKELY_MEDIAN_M[0] <= median <= _LIKELY_MEDIAN_M[1]:
        reason = f"the median depth is {median:.3g} m"
    elif is_sparse and scale and scale > 256 and depth_m["max"] * scale / 256 > 50 and depth_m["max"] < 25:
        reason = f"these sparse readings end at {depth_m['max']:.3g} m, which is short for a LiDAR"
    elif not is_sparse and scale == 256 and depth_m["max"] < 45:
        reason = "256 is KITTI's unit for LiDAR, and this dense depth looks like a depth camera's"
    else:
        return None
    remedy = (
        f"The median would be {_under_each_scale(median * scale)}." if scale else "Floats must be metres."
    )
    return f"The depth unit may be wrong: {reason}. {remedy}"


def _under_each_scale(code: float) -> str:
    return ", ".join(f"{code / scale:.3g} m at {scale}" for scale in depth_images.COMMON_SCALES)


def _read_each(
    read: Callable[[int], Any], count: int, options: Options, survey: Survey, add: Callable[[Any], None]
) -> None:
    """For frames in files of their own, which fail one by one."""
    reads = [functools.partial(read, index) for index in _spread_out(count, options)]
    for frame, problems in _progress(parallel.in_order(faults.attempt, reads), len(reads)):
        survey.problems += problems
        if not problems:
            add(frame)


def _basics(kind: str, frames: int, camera_origin: str, calibrated: bool) -> dict[str, Any]:
    return {"kind": kind, "frames": frames, "calibrated": calibrated, "camera_origin": camera_origin}


def _spread_out(count: int, options: Options) -> list[int]:
    most = count if options.read_all else min(count, MAX_FRAMES_READ)
    return np.linspace(0, count - 1, most).round().astype(int).tolist()


def _progress(frames: Iterable[Any], total: int) -> Any:
    return tqdm(frames, desc="check", total=total, unit="frame", disable=None, leave=False)


@contextlib.contextmanager
def _noting(survey: Survey) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError) as error:
        survey.problems.append(str(error))
