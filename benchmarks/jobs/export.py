"""The export command, and the speed of what it writes. The weights are seeded, since no cost depends on them.

Both sides check their files. jdepth also writes float16, int8 for TensorRT and a `jax.export` artifact.
"""

import argparse
import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import table
from benchmarks.table import Job, Side
from jdepth.data.streets.simulator import Streets
from jdepth.export import frames
from jdepth.models import functions
from jdepth.models.hardware import Compute
from jdepth.runtime import model_folder

_PEERS = {"fastdepth": "FastDepth", "resnet_upproj": "ResNetUpProj"}


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    width, size_hw = (0.125, (32, 64)) if options.tiny else (1.0, (256, 512))
    _write_frames(scratch / "frames", frames.LEAST_FOR_INT8 if options.tiny else frames.WANTED)

    def sides(architecture: str, size_hw: tuple[int, int], int8: bool) -> list[Side]:
        model, more = scratch / architecture, ("--frames", scratch / "frames") if int8 else ()
        if not model.exists():
            _write_model(model, width, size_hw)
        ours, theirs = (f"{model}.{side}" if int8 else "out" for side in ("ours", "theirs"))
        peer = ["benchmarks.peers.onnx_export", _PEERS[architecture], width, *size_hw, "--out", theirs, *more]
        found = [
            Side(
                "jdepth",
                ["jdepth", "export", model, "--out", ours, *more],
                compiles=True,
                python=options.python,
            ),
            Side("torch.onnx.export, TorchScript" + ", quantize_static" * int8, peer, peer=True),
        ]
        return found if int8 else [*found, Side("torch.onnx.export, default", [*peer, "--dynamo"], peer=True)]

    usual = "FastDepth {}×{}".format(*size_hw)
    if not options.tiny:
        yield Job(f"export, {usual}", sides("fastdepth", size_hw, int8=False))
    yield (with_int8 := Job(f"export with int8, {usual}", sides("fastdepth", size_hw, int8=True)))
    large = "export with int8, ResNet-UpProj 224×224, 16 times the weights"
    if not options.tiny and re.search(options.only, large):
        yield Job(large, sides("resnet_upproj", (224, 224), int8=True))

    name = f"exported {usual} in ONNX Runtime"
    if re.search(options.only, name):
        if not re.search(options.only, with_int8.name):
            for side in with_int8.sides:
                table.measure(side, scratch / "cache")
        timed = [
            Side(label, ["benchmarks.peers.onnx_latency", scratch / f"fastdepth.{side}" / file], peer=peer)
            for label, side, file, peer in (
                ("jdepth, float32", "ours", "model.onnx", False),
                ("jdepth, int8", "ours", "model.int8.onnx", False),
                ("PyTorch, float32", "theirs", "model.onnx", True),
                ("PyTorch, quantize_static", "theirs", "model.int8.onnx", True),
            )
        ]
        yield Job(f"{name}, float32", timed[::2], unit="frame")
        yield Job(f"{name}, int8", timed[1::2], unit="frame")


def _write_frames(folder: Path, count: int) -> None:
    folder.mkdir()
    for index, sample in enumerate(Streets(count, (8,), size_hw=(64, 128))):
        Image.fromarray(sample.image).resize((1242, 375)).save(folder / f"{index:02}.jpg")


def _write_model(folder: Path, width: float, size_hw: tuple[int, int]) -> None:
    """The folder's name is the architecture."""
    card = dataclasses.replace(
        model_folder.load("street").card, architecture=folder.name, width=width, image_hw=size_hw, teacher=""
    )
    weights = functions.to_weights(functions.initialise(functions.build(card, Compute()), 0, (1, 32, 32, 3)))
    # Untrained, the head would spread depth over many orders of magnitude, and int8 would be left out.
    weights["params/head/norm/scale"] = weights["params/head/norm/scale"] / 50
    model_folder.save(model_folder.Model(card, weights, np.ones(size_hw, np.float32)), folder)
