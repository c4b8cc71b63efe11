"""Options that say how to read a user's recording or labelled folder."""

import argparse
from pathlib import Path

from jdepth.data.calibration import NO_CALIBRATION
from jdepth.data.recording import Recording, open_recording
from jdepth.runtime import exported


def add_model_and_input(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a model, run or export folder, or a bundled name")
    parser.add_argument("input", metavar="INPUT", type=Path, help="an image, a folder, a video or a ROS bag")
    add_camera(parser)
    add_topic(parser)


def recording(args: argparse.Namespace) -> Recording:
    camera = args.camera or fallback_camera(args.model, args.input, args.camera, args.topic)
    return open_recording(args.input, camera, args.topic)


def fallback_camera(
    model: str, path: str | Path, camera: Path | None, topic: str | None = None
) -> Path | None:
    """If nothing else calibrates a recording, it is from the camera that the model was exported for."""
    own = exported.camera_file(model)
    return (
        own if own and open_recording(path, camera, topic).camera_origin.startswith(NO_CALIBRATION) else None
    )


def add_camera(parser: argparse.ArgumentParser) -> None:
    formats = "ROS camera_info YAML, OpenCV YAML, KITTI calibration or a 3x3 matrix as text"
    parser.add_argument("--camera", type=Path, metavar="FILE", help=formats)


def add_topic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--topic", help="the image topic, if a bag has several")


def add_depth_scale(parser: argparse.ArgumentParser) -> None:
    meaning = "units per metre in 16-bit depth images: 1000 (millimetres), 256 (KITTI), 5000 (TUM RGB-D)"
    parser.add_argument("--depth-scale", type=float, metavar="N", help=meaning)
