"""The adversarial step, and pretraining with its input."""

import argparse
import dataclasses
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import jax

from benchmarks import footage
from benchmarks.table import Job, Side
from jdepth.models import hardware

_SIZES = ((256, 512), (288, 704), (224, 224))


def peer(arguments: Sequence[object], precision: str, style: str, *more: object) -> Side:
    words = ["benchmarks.peers.steps", *arguments, precision, "--style", style, *more]
    return Side(f"PyTorch, {precision}, {style}", words, peer=True)


def on_huge_pages(side: Side) -> Side:
    """PyTorch asks the system for fresh memory at every step. This setting of its own makes that cheaper."""
    return dataclasses.replace(
        side, name=f"{side.name}, huge pages", environment={"THP_MEM_ALLOC_ENABLE": "1"}
    )


def precisions() -> list[str]:
    """The fastest first."""
    return ["bfloat16"] * hardware.has_fast_bfloat16() + ["float32"]


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    fastest, width = precisions()[0], 0.125 if options.tiny else 1
    cases = [(model, size) for model in ("fastdepth", "resnet_upproj") for size in _SIZES]
    for model, size in [("fastdepth", (64, 128))] if options.tiny else cases:
        is_main, arguments = (model, size) == cases[0], ["adversarial", model, width, *size, 4]
        # Compiling takes minutes for ResNet, whose time is in convolutions that it leaves as they are.
        style = "compiled" if model == "fastdepth" and not options.tiny else "channels-last"
        sides = [peer(arguments, "float32", "plain")] * is_main
        for precision in precisions() if is_main else [fastest]:
            ours = ["benchmarks.steps", *arguments, precision, "--rounds", 3 if is_main else 1]
            best = peer(arguments, precision, style, "--rounds", 7 if is_main else 3)
            sides.append(on_huge_pages(best))
            sides.append(
                Side(f"jdepth, {precision}", ours, compiles=True, python=options.python, once=not is_main)
            )
        if is_main and options.python != sys.executable:
            ours = ["benchmarks.steps", *arguments, fastest]
            sides.append(Side(f"jdepth, {fastest}, JAX {jax.__version__}", ours, compiles=True, once=True))
        yield Job(f"Adversarial step, {model} {size[0]}×{size[1]}, batch 4", sides, "step")

    footage.write(scratch, 8 if options.tiny else 100, *["--tiny"] * options.tiny)
    root = next(scratch.glob("vkitti*"))
    for width, size, steps in (
        [(0.125, (32, 64), 9)] if options.tiny else [(1, _SIZES[0], 24), (0.5, (128, 320), 96)]
    ):
        settings = {
            "stages": "pretrain",
            "source.root": root,
            "model.width": width,
            "model.image_hw": f"{size[0]},{size[1]}",
            "pretrain.encoder": "",
            "pretrain.steps": steps,
        }
        command = ["benchmarks.trained", "run", "--spec", "vkitti2kitti_256", "--workdir", "run"]
        command += [f"--spec.{key}={value}" for key, value in settings.items()]
        arguments, sides = ["pretrain", "fastdepth", width, *size, 8], []
        for precision in precisions()[: 1 if options.tiny else 2]:
            ours = [*command, f"--spec.precision={precision}"]
            best = peer(arguments, precision, "channels-last", "--root", root, "--rounds", steps // 8)
            sides.append(on_huge_pages(best))
            sides.append(
                Side(
                    f"jdepth, {precision}",
                    ours,
                    compiles=True,
                    python=options.python,
                    once=precision != fastest,
                )
            )
        yield Job(
            f"Pretraining with input, FastDepth × {width:g} at {size[0]}×{size[1]}, batch 8", sides, "step"
        )
