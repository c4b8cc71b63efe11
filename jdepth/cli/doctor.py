"""`jdepth doctor`: what this machine can run, and what to do where it cannot."""

import argparse
import contextlib
import importlib.metadata
import json
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from jdepth import board as boards
from jdepth.board import Board
from jdepth.onboard import cuda, sources
from jdepth.onboard.errors import RunnerError, one_line
from jdepth.power import discovery
from jdepth.power.sensor import Unreadable
from jdepth.runtime import jax_check

FORMAT_VERSION = 1
ROOT = Path("/")

_CAMERA = ", so for a CSI camera start run.py with /usr/bin/python3, which has JetPack's"


class Finding(NamedTuple):
    """With a `remedy`, it is a fault."""

    name: str
    found: str
    remedy: str = ""


def main(parser: argparse.ArgumentParser, argv: Sequence[str]) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.epilog = "The exit status is 1 if anything needs fixing."
    args = parser.parse_args(argv)
    findings = _examine()
    healthy = not any(finding.remedy for finding in findings)
    if args.json:
        listed = {name: {"found": found, "remedy": remedy or None} for name, found, remedy in findings}
        print(
            json.dumps({"format_version": FORMAT_VERSION, "healthy": healthy, "findings": listed}, indent=2)
        )
    else:
        for name, found, remedy in findings:
            print(f"{name:<14}{found}" + f"\n{'':<14}FIX: {remedy}" * bool(remedy))
        print("\nNothing needs fixing." if healthy else "\nSee the lines marked FIX.")
    if not healthy:
        sys.exit(1)


def _examine() -> list[Finding]:
    board, memory = boards.identify(ROOT), psutil.virtual_memory()
    try:
        gpu = cuda.Driver().text("cuDeviceGetName", 0)
    except RunnerError:
        gpu = ""
    jax = jax_check.diagnose(board, bool(gpu or board))
    shared = "; the GPU shares it, so JAX takes it as needed and leaves some free" * bool(board)
    return [
        Finding("Board", _describe(board)),
        Finding("GPU", gpu or "none that the CUDA driver shows"),
        Finding("Memory", f"{memory.available / 1e9:.1f} of {memory.total / 1e9:.1f} GB free{shared}"),
        Finding("Python", f"{platform.python_version()}, {_versions('jdepth', 'jax', 'jaxlib', 'flax')}"),
        Finding("JAX", jax.found, jax.remedy),
        _tensorrt(board),
        Finding("ONNX Runtime", _versions("onnxruntime", "onnxruntime-gpu") or "not installed"),
        Finding(
            "GStreamer",
            "in OpenCV" if sources.has_gstreamer() else "not in this OpenCV" + _CAMERA * bool(board),
        ),
        _power(bool(gpu)),
    ]


def _describe(board: Board | None) -> str:
    if board is None:
        return f"not a Jetson ({platform.system()}, {platform.machine()})"
    release = f"L4T {'.'.join(map(str, board.l4t))}" if board.l4t else "no /etc/nv_tegra_release"
    return f"{board.name or 'a Jetson'}, JetPack {board.jetpack or 'unknown'} ({release})"


def _versions(*packages: str) -> str:
    found = []
    for package in packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            found.append(f"{package} {importlib.metadata.version(package)}")
    return ", ".join(found)


def _tensorrt(board: Board | None) -> Finding:
    try:
        import tensorrt
    except (ImportError, OSError) as error:
        remedy = "Run `sudo apt install nvidia-jetpack`, and make the venv with --system-site-packages."
        return Finding("TensorRT", f"not available ({one_line(error)})", remedy * bool(board))
    return Finding("TensorRT", tensorrt.__version__)


def _power(on_gpu: bool) -> Finding:
    try:
        sensor = discovery.find(on_gpu, ROOT)
    except Unreadable as error:
        return Finding("Power", f"unavailable. {error}")
    sensor.close()
    return Finding("Power", f"{sensor.name}; it covers the {sensor.covers}")
