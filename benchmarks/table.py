"""What a benchmark is, how it is measured, and how it is printed."""

import dataclasses
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

HEADER = (
    "| Job | Implementation | Wall s | First run s | Compiling s | Peak GB | Steady | Speed |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|"
)


@dataclasses.dataclass(frozen=True)
class Side:
    """One way to do a job: `python -m` and these arguments, run in an empty folder.

    Attributes:
        peer: Not jdepth. Speeds are relative to the job's fastest peer.
        compiles: Uses JAX. It then runs twice, first with an empty compilation cache.
        once: Leaves out the second of those runs.
        python: Another environment's interpreter.
    """

    name: str
    arguments: Sequence[object]
    peer: bool = False
    compiles: bool = False
    once: bool = False
    python: str = sys.executable
    environment: Mapping[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Job:
    """`unit` names what the sides pass to `report`. Speeds then compare that, and otherwise wall time."""

    name: str
    sides: Sequence[Side]
    unit: str = ""


@dataclasses.dataclass(frozen=True)
class Cost:
    wall_s: float
    peak_gb: float
    compile_s: float | None = None
    steady_s: float | None = None


def report(**seconds: float) -> None:
    """For a side to call: `steady_s` is the time of one unit once warm, and `compile_s` is its own count."""
    if path := os.environ.get("BENCHMARK_REPORT"):
        with Path(path).open("a") as file:
            print(json.dumps(seconds), file=file)


def measure(side: Side, cache: Path) -> Cost:
    wrapper = ["benchmarks.compile_clock"] if side.compiles else []
    command = [
        sys.executable,
        "-m",
        "benchmarks.launcher",
        side.python,
        "-m",
        *wrapper,
        *map(str, side.arguments),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        folder, reported, output = (Path(scratch, name) for name in ("work", "report", "output"))
        folder.mkdir()
        reported.touch()
        environment = {
            "PYTHONPATH": str(Path(__file__).parents[1]),
            "BENCHMARK_REPORT": str(reported),
            "JDEPTH_CACHE": str(cache),
            "TORCHINDUCTOR_CACHE_DIR": str(cache / "inductor"),
        }
        with output.open("w") as log:
            failed = subprocess.call(
                command,
                cwd=folder,
                env={**os.environ, **environment, **side.environment},
                stdout=log,
                stderr=log,
            )
        if failed:
            raise RuntimeError(f"{side.name} failed:\n{output.read_text()[-3000:]}")
        own = {
            key: value
            for line in reported.read_text().splitlines()
            for key, value in json.loads(line).items()
        }
    return Cost(**own)


def rows(job: Job) -> list[str]:
    """Runs every side of a job. The last of a side's runs gives its figures, but memory is the larger."""
    runs = []
    for side in job.sides:
        with tempfile.TemporaryDirectory() as cache:
            runs.append([measure(side, Path(cache)) for _ in range(1 + (side.compiles and not side.once))])
    compared = [costs[-1].steady_s if job.unit else costs[-1].wall_s for costs in runs]
    best = min(
        (seconds for side, seconds in zip(job.sides, compared, strict=True) if side.peer), default=None
    )
    lines = []
    for side, costs, seconds in zip(job.sides, runs, compared, strict=True):
        cells = (
            "" if lines else job.name,
            side.name,
            f"{costs[-1].wall_s:.2f}",
            f"{costs[0].wall_s:.1f}" if len(costs) > 1 else "",
            ", then ".join(f"{cost.compile_s:.1f}" for cost in costs if cost.compile_s is not None),
            f"{max(cost.peak_gb for cost in costs):.2f}",
            f"{1000 * seconds:.0f} ms a {job.unit}" if job.unit else "",
            f"{best / seconds:.2f}×" if best else "",
        )
        lines.append(f"| {' | '.join(cells)} |")
    return lines
