"""Writes the benchmarks' inputs.

For each count there is a KITTI drive, a Virtual KITTI scene and a video, or else a drive to adapt on.
Their frames repeat a few simulated ones, which saves time here and none for a reader.
"""

import argparse
import dataclasses
import subprocess
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

from jdepth.data import parallel
from jdepth.data.streets.simulator import Streets
from jdepth.runtime import model_folder
from jdepth.types import Sample

DRIVE = "2011_09_26/2011_09_26_drive_0001_sync"
CAMERA_HEIGHT_M = 1.5
_DISTINCT, _LAP = 5, 50
_SCAN_POINTS, _POINTS_IN_VIEW = 120_000, 19_000  # As in KITTI.


def write_kitti(root: Path, samples: Sequence[Sample], count: int) -> None:
    """The LiDAR sits in the camera."""
    camera, rng = samples[0].camera, np.random.default_rng(0)
    projection = " ".join(map(str, np.column_stack([camera.matrix, np.zeros(3)]).ravel()))

    def write_scan(sample: Sample, path: Path) -> None:
        assert sample.depth is not None
        rows, columns = rng.choice(np.argwhere(sample.depth < 100), _POINTS_IN_VIEW).T
        scan = rng.uniform(-80, 0, (_SCAN_POINTS, 4)).astype(np.float32)
        scan[: len(rows), :3] = (
            camera.rays(np.column_stack([columns, rows])) * sample.depth[rows, columns, None]
        )
        scan[:, 3] = rng.random(len(scan))
        scan.tofile(path)

    _repeat(root / DRIVE, "image_02/data/{:010d}.jpg", samples, count, _write_image)
    _repeat(root / DRIVE, "velodyne_points/data/{:010d}.bin", samples, count, write_scan)
    identity, date = "1 0 0 0 1 0 0 0 1", (root / DRIVE).parent
    (date / "calib_velo_to_cam.txt").write_text(f"R: {identity}\nT: 0 0 0\n")
    (date / "calib_cam_to_cam.txt").write_text(
        f"R_rect_00: {identity}\nS_rect_02: {camera.width} {camera.height}\nP_rect_02: {projection}\n"
    )


def write_vkitti(root: Path, samples: Sequence[Sample], count: int) -> None:
    def write_depth(sample: Sample, path: Path) -> None:
        assert sample.depth is not None
        Image.fromarray(np.rint(sample.depth * 100).clip(0, 65535).astype(np.uint16)).save(path)

    frames = root / "Scene01/clone/frames"
    _repeat(frames, "rgb/Camera_0/rgb_{:05d}.jpg", samples, count, _write_image)
    _repeat(frames, "depth/Camera_0/depth_{:05d}.png", samples, count, write_depth)


def write_video(path: Path, samples: Sequence[Sample], count: int) -> None:
    """H.264. One group of pictures is encoded, and stored again and again."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, options={"bf": "0", "preset": "veryfast"})
        stream.codec_context.height, stream.codec_context.width = height, width = [
            side // 2 * 2 for side in samples[0].image.shape[:2]
        ]
        pictures = [av.VideoFrame.from_ndarray(one.image[:height, :width].copy(), "rgb24") for one in samples]
        encoded = [packet for picture in [*pictures, None] for packet in stream.encode(picture)]
        for number in range(count):
            original = encoded[number % len(encoded)]
            packet = av.Packet(bytes(original))
            packet.stream, packet.time_base, packet.is_keyframe = (
                stream,
                Fraction(1, 10),
                original.is_keyframe,
            )
            packet.pts, packet.dts, packet.duration = number, number, 1
            container.mux(packet)


def write_drive(folder: Path, samples: Sequence[Sample], count: int) -> None:
    """Each lap is a little darker, because adaptation leaves out copies."""
    folder.mkdir()
    for number in range(count):
        lap, place = divmod(number, len(samples))
        image = (samples[place].image * 0.98**lap).astype(np.uint8)
        Image.fromarray(image).save(folder / f"{number:04d}.jpg", quality=92)


def widened(width: float, size_hw: tuple[int, int], architecture: str = "fastdepth") -> model_folder.Model:
    """`street` with channels added that nothing reads, so that it still sees depth. A ResNet is random."""
    from jdepth.models import functions, hardware

    street = model_folder.load("street")
    shape = {"architecture": architecture, "width": width, "image_hw": size_hw}
    card = dataclasses.replace(
        street.card, **shape, focal_px=street.card.focal_px * size_hw[0] / street.card.image_hw[0]
    )
    variables = functions.initialise(functions.build(card, hardware.choose()), 0, (1, 32, 32, 3))
    weights = {name: array.copy() for name, array in functions.to_weights(variables).items()}
    for name, array in street.weights.items() if architecture == "fastdepth" else ():
        weights[name][..., : array.shape[-1]] = 0
        weights[name][tuple(map(slice, array.shape))] = array
    return model_folder.Model(card, weights, np.full(size_hw, 20, np.float32), street.teacher_head)


def write(folder: Path, *arguments: object) -> None:
    """`main`, in a process of its own, which takes its memory and threads with it."""
    subprocess.run([sys.executable, "-m", __name__, folder, *map(str, arguments)], check=True)


def _write_image(sample: Sample, path: Path) -> None:
    Image.fromarray(sample.image).save(path, quality=92)


def _repeat(
    folder: Path, pattern: str, samples: Sequence[Sample], count: int, write: Callable[[Sample, Path], None]
) -> None:
    paths = [folder / pattern.format(number) for number in range(count)]
    paths[0].parent.mkdir(parents=True)
    for number, path in enumerate(paths):
        if number < len(samples):
            write(samples[number], path)
        else:
            path.hardlink_to(paths[number % len(samples)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("counts", type=int, nargs="+")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--fastdepth", action="store_true", help="write that model too")
    parser.add_argument("--resnet", action="store_true", help="and that one")
    parser.add_argument("--drive", action="store_true")
    args = parser.parse_args()
    if args.drive:
        streets = Streets(min(_LAP, *args.counts), (8,), "fog", drive=True, camera_height_m=CAMERA_HEIGHT_M)
    else:
        streets = Streets(_DISTINCT, (8,), drive=True)
    if args.tiny:
        streets = dataclasses.replace(streets, size_hw=(128, 424) if args.drive else (60, 200))
    samples = list(parallel.in_order(streets.__getitem__, range(len(streets))))
    np.savetxt(args.folder / "camera.txt", samples[0].camera.matrix)
    for count in args.counts:
        if args.drive:
            write_drive(args.folder / f"drive{count}", samples, count)
            continue
        write_kitti(args.folder / f"kitti{count}", samples, count)
        write_vkitti(args.folder / f"vkitti{count}", samples, count)
        write_video(args.folder / f"video{count}.mp4", samples, count)
    for name, architecture in (("fastdepth", "fastdepth"), ("resnet", "resnet_upproj")):
        if getattr(args, name):
            model_folder.save(widened(1.0, (256, 512), architecture), args.folder / name)


if __name__ == "__main__":
    main()
