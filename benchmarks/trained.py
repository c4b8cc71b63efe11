"""Runs a `jdepth` command that trains into `run`, and reports the time of a step from its results."""

import sys
from pathlib import Path

from benchmarks.table import report
from jdepth import files
from jdepth.cli.main import main

if __name__ == "__main__":
    if status := main(sys.argv[1:]):
        sys.exit(status)
    results = files.read_json(Path("run/results.json"))
    stage = results.get("adapt") or results["pretrain"]
    if stage.get("skipped_steps", True):
        sys.exit(f"Steps were skipped or none was taken, so the time means nothing. {stage.get('summary')}")
    report(steady_s=stage["epoch_s"] * stage["epochs"] / stage["steps"])
