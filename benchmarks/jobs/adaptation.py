"""Whole `jdepth adapt` commands, on a simulated drive in fog. No peer does this."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.table import Job, Side


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    counts = (12,) if options.tiny else (100, 1000)
    footage.write(scratch, *counts, "--drive", *(["--tiny"] if options.tiny else ["--fastdepth", "--resnet"]))

    def job(title: str, model: object, count: int, *settings: str, once: bool = True) -> Job:
        command = ["benchmarks.trained", "adapt", model, scratch / f"drive{count}", "--out", "run"]
        command += ["--camera", scratch / "camera.txt", "--camera-height", footage.CAMERA_HEIGHT_M]
        command += [f"--spec.adapt.{setting}" for setting in (f"num_samples={count}", *settings)]
        side = Side("jdepth", command, compiles=True, python=options.python, once=once)
        return Job(f"{title}, {count} frames", [side], "step")

    if options.tiny:
        yield job("Adapt street", "street", counts[0], "steps=1", "method=motion", "replay=0", "guard=false")
        return
    yield job("Adapt street, all defaults", "street", counts[0], once=False)
    # Steps take the same time and memory however many there are, so these stop after 24.
    short = ("batch_size=4", "steps=24")
    published = (*short, "method=adversarial", "guard=false")
    for title, settings in (("default method", short), ("adversarial", published)):
        for count in counts:
            yield job(f"Adapt FastDepth 256×512, batch 4, {title}", scratch / "fastdepth", count, *settings)
    settings = (*published, "steps=12", "accumulation=4")
    yield job(
        "Adapt ResNet 256×512, batch 4 in four parts, adversarial", scratch / "resnet", counts[0], *settings
    )
