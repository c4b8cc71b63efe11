"""LiDAR at test time: one tuning, and `jdepth predict` in each mode, on 1242×375 frames with full scans."""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.jobs.training import on_huge_pages, peer, precisions
from benchmarks.table import Job, Side


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    def ours(name: str, *arguments: object, once: bool = False) -> Side:
        return Side(name, arguments, compiles=True, python=options.python, once=once)

    shapes = {"street": (0.5, 128, 320)} | ({} if options.tiny else {"FastDepth 256×512": (1, 256, 512)})
    for name, shape in shapes.items():
        for method in ("fusion",) if options.tiny else ("thesis", "fusion"):
            arguments, rounds = [method, "fastdepth", *shape, 1], ("--rounds", 1 if options.tiny else 5)
            sides = [
                on_huge_pages(peer(arguments, precision, "channels-last", *rounds))
                for precision in precisions()
            ]
            sides.append(
                ours("jdepth, float32", "benchmarks.steps", *arguments, "float32", *rounds, once=True)
            )
            if (name, method) == ("street", "thesis"):
                xla = {"name": "jdepth, JDEPTH_KERNELS=xla", "environment": {"JDEPTH_KERNELS": "xla"}}
                sides.append(dataclasses.replace(sides[-1], **xla))
            yield Job(
                f"Ten steps of LiDAR tuning, {method}, {name}",
                sides[-2:] if options.tiny else sides,
                "tuning",
            )

    counts = (3,) if options.tiny else (50, 500)
    footage.write(scratch, *counts, *["--tiny"] * options.tiny)
    for count in counts:
        drive = scratch / f"kitti{count}" / footage.DRIVE
        plain = ["jdepth", "predict", "street", drive / "image_02/data", "--out", "depth"]
        plain += ["--camera", drive.parent / "calib_cam_to_cam.txt"]
        scans = [
            "--lidar",
            drive / "velodyne_points/data",
            "--lidar-to-camera",
            drive.parent / "calib_velo_to_cam.txt",
        ]
        modes = (
            ("frozen",)
            if options.tiny
            else ("frozen", "fast", "streaming", "sample")[: 4 if count < 100 else 3]
        )
        sides = [ours(f"jdepth, {mode}", *plain, *scans, "--mode", mode) for mode in modes]
        yield Job(
            f"Predict {count} frames with LiDAR, street",
            [ours("jdepth, no LiDAR", *plain)] * (not options.tiny) + sides,
        )
    side = ours("jdepth", "benchmarks.streaming", drive, 3 if options.tiny else 300, once=True)
    yield Job("Streaming LiDAR from Python at 30 Hz, median latency", [side], "frame")
