"""`jdepth predict` with its default outputs, and `jdepth evaluate`. Frames are 1242×375."""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks import footage
from benchmarks.table import Job, Side

_SHAPES = {"street": (0.5, 128, 320), "FastDepth 256×512": (1.0, 256, 512)}  # Width, and the input's size.


def jobs(scratch: Path, options: argparse.Namespace) -> Iterator[Job]:
    counts = (5,) if options.tiny else (50, 500)
    models = (
        {"street": "street"}
        if options.tiny
        else dict(zip(_SHAPES, ("street", scratch / "fastdepth"), strict=True))
    )
    footage.write(scratch, *counts, "--tiny" if options.tiny else "--fastdepth")
    exports = {name: scratch / f"export{number}" for number, name in enumerate(models)}
    for name, model in models.items():
        _run("jdepth", "export", model, "--out", exports[name])

    def job(title: str, name: str, command: str, source: Path, jax: bool = not options.tiny) -> Job:
        more = ["--out", "depth"] if command == "predict" else ["--all", "--protocol", "eigen_garg"]
        through_jax = ["jdepth", command, models[name], source, *more]
        sides = [
            *[Side("jdepth, JAX", through_jax, compiles=not options.tiny, python=options.python)] * jax,
            Side("jdepth, ONNX Runtime", ["jdepth", command, exports[name], source, *more]),
            Side("PyTorch", [f"benchmarks.peers.{command}", *_SHAPES[name], source], peer=True),
        ]
        return Job(f"{title}, {name}", sides)

    drives = {count: scratch / f"kitti{count}" / footage.DRIVE for count in counts}
    for name in models:
        yield job("Predict an image", name, "predict", min(drives[counts[0]].rglob("*.jpg")), jax=True)
        for count in counts if name == "street" else counts[:1]:
            if not options.tiny:
                yield job(f"Predict a folder of {count}", name, "predict", drives[count] / "image_02/data")
    for count in counts:
        yield job(f"Predict a video of {count} frames", "street", "predict", scratch / f"video{count}.mp4")
    for count in counts:
        yield job(f"Evaluate on {count} KITTI frames", "street", "evaluate", drives[count])


def _run(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True, capture_output=True)
