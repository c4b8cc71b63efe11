"""Preparing a data set, and the training input pipeline alone. Frames are 1242×375."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.table import Job, Side


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    counts, batches = ((8,), 2) if options.tiny else ((100, 1000), 100)
    footage.write(scratch, *counts, *["--tiny"] * options.tiny)
    for count in counts:
        prepare = ["benchmarks.input_pipeline", "kitti", scratch / f"kitti{count}"]
        yield Job(f"Prepare KITTI, {count} frames", [Side("jdepth", prepare, python=options.python)])
    for count in counts:
        root = scratch / f"vkitti{count}"
        ours = ["benchmarks.input_pipeline", "vkitti", root, "--batches", batches]
        sides = [
            Side("jdepth, with preparation", ours, python=options.python),
            Side("PyTorch DataLoader", ["benchmarks.peers.loader", root, batches], peer=True),
        ]
        yield Job(f"Augmented input at 256×512, batch 8, from {count} Virtual KITTI frames", sides, "batch")
