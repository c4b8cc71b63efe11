"""Whether JAX works on this machine, and the remedy if not. A wrong build aborts, so a child tries it."""

import functools
import importlib.metadata
import json
import os
import re
import subprocess
import sys
from typing import NamedTuple

from jdepth import files
from jdepth.board import Board
from jdepth.errors import UserError

PROBE, PROBE_LIMIT_S = (sys.executable, "-m", "jdepth.cli.probe"), 180

_IN_PROBE = "JDEPTH_IN_PROBE"
_ORIN_BUILD = (
    "PyPI's JAX has no kernels for Orin (sm_87). Use the `jax` image of jetson-containers, or a jaxlib built "
    "with --cuda_compute_capabilities=sm_87; see docs/jetson.md."
)
_ON_THE_CPU = "Until then, JAX_PLATFORMS=cpu runs everything on the CPU."


class Diagnosis(NamedTuple):
    works: bool
    found: str
    remedy: str = ""


def diagnose(board: Board | None, has_gpu: bool) -> Diagnosis:
    try:
        child = subprocess.run(
            PROBE,
            capture_output=True,
            errors="replace",
            timeout=PROBE_LIMIT_S,
            env=os.environ | {_IN_PROBE: "1"},
        )
    except subprocess.TimeoutExpired:
        remedy = f"Stop other users of the GPU and try again, or reboot. {_ON_THE_CPU}"
        return Diagnosis(False, f"a convolution gradient did not finish in {PROBE_LIMIT_S} s", remedy)
    said: dict[str, str] = next(
        (json.loads(line) for line in child.stdout.splitlines() if line.startswith('{"backend"')), {}
    )
    device = said.get("device", "its device")
    if child.returncode:
        ending = f"signal {-child.returncode}" if child.returncode < 0 else f"exit status {child.returncode}"
        last_line = (child.stderr.strip().splitlines() or [""])[-1][:300]
        found = f"a convolution gradient on {device} failed with {ending}. {last_line}"
        return Diagnosis(False, found.strip(), _remedy(board, has_gpu, child.stderr))
    found = f"a convolution gradient on {device} is right"
    if said.get("backend") == "cpu" and has_gpu:
        return Diagnosis(True, f"{found}, but the GPU is not used", _install(board))
    return Diagnosis(True, found)


@functools.cache
def require_working(board: Board) -> None:
    """Tries each GPU build of JAX once on a Jetson, where the wrong one would abort the user's command."""
    plugins = [
        (point.dist.name, point.dist.version, str(point.dist.locate_file("")))
        for point in importlib.metadata.entry_points(group="jax_plugins")
        if point.dist
    ]
    if not plugins or os.environ.get("JAX_PLATFORMS") == "cpu" or _IN_PROBE in os.environ:
        return
    passed = files.cache_dir() / "jax-works" / files.digest([board, *sorted(plugins)])
    if not passed.exists():
        works, found, remedy = diagnose(board, has_gpu=True)
        if not works:
            raise UserError(f"JAX does not work on this board: {found}\n{remedy}")
        files.write_text(passed, found)


def _remedy(board: Board | None, has_gpu: bool, messages: str) -> str:
    if not has_gpu:
        return (
            "Unset JAX_PLATFORMS and XLA_FLAGS, or reinstall with `pip install --force-reinstall jax jaxlib`."
        )
    if re.search("out.of.memory|RESOURCE_EXHAUSTED", messages, re.IGNORECASE):
        return "Free some memory: close the desktop and other users of the GPU."
    if "no kernel image" not in messages and re.search("DNN library|Loaded runtime CuDNN", messages):
        return f"JAX needs cuDNN 9.8 or later, and JetPack 6.2 has 9.3. Install a newer one. {_ON_THE_CPU}"
    return f"{_install(board)} {_ON_THE_CPU}"


def _install(board: Board | None) -> str:
    if board is None:
        return "In a clone of jdepth, run `pip install '.[cuda13]'`, or '.[cuda12]' for a driver before 580."
    if () < board.l4t < (36,):
        upgrade = "Upgrade to JetPack 6, or adapt" if "Orin" in board.name else "Adapt"
        return (
            f"No current JAX runs on this JetPack's GPU. {upgrade} elsewhere and copy an export folder here."
        )
    if "Thor" in board.name or board.l4t[:1] == (38,):
        return "In a clone of jdepth, run `pip install '.[cuda13]' 'jax>=0.10.2'`."
    return _ORIN_BUILD
